"""From a real server's audit file, through a real review, to each command that reads the answers."""

import json

import pytest

from mc2f import Defender
from tests import toy
from tests.audits import labels_in, reviewing
from tests.running import run, serving

pytestmark = pytest.mark.slow

TORCH = ("--runtime", "torch")
CORRECTED, DISGUISED = "a good camera", "the story was w o n d e r f u l"


@pytest.fixture(scope="module")
def answers(toy_bundle, tmp_path_factory):
    """Every served label is confirmed, but for that of `CORRECTED`."""
    audit = tmp_path_factory.mktemp("loop") / "audit.jsonl"
    texts = [CORRECTED, DISGUISED, *(text for text, _ in toy.reviews(240, seed=7))]
    with serving(toy_bundle, *TORCH, "--audit-file", audit, "--audit-sample", 1) as server:
        server.classify(texts).raise_for_status()
    with reviewing(audit) as review:
        group = review.get("/api/group").json()["group"]
        while group:
            first = group["members"][0]
            labels = ["negative"] if first["text"] == CORRECTED else first["served"]
            body = {"model": 0, "group": group["index"], "labels": labels, "chosen": [first["place"]]}
            group = review.post("/api/answer", json=body).json()["group"]
    path = audit.with_name("audit.reviewed.jsonl")
    assert labels_in(path).keys() == set(texts)
    return path


def test_correct_learns_them(answers, toy_bundle, defender, tmp_path):
    assert run("correct", toy_bundle, answers, "--out", tmp_path / "new", *TORCH) == 0
    for model, label in [(defender, "positive"), (Defender.load(tmp_path / "new", runtime="torch"), "negative")]:
        assert [verdict.label for verdict in model.classify([CORRECTED, DISGUISED])] == [label, "positive"]


def test_calibrate_reads_them(answers, toy_bundle, tmp_path):
    assert run("calibrate", toy_bundle, answers, "--fpr", 0.1, "--out", tmp_path / "new", *TORCH) == 0
    assert Defender.load(tmp_path / "new", runtime="torch").trained_on(CORRECTED)


def test_train_reads_them(answers, toy_classifier, tmp_path, capsys):
    data = toy.write_tsv(tmp_path / "data.tsv", toy.reviews(300, seed=8))
    quick = "--recipe", "fgm", "--epochs", 1, "--preset", "paper", "--pair-count", 0, "--flow-steps", 3
    assert run("train", data, answers, "--classifier", toy_classifier, *quick, "--out", tmp_path / "new", *TORCH) == 0
    assert f"{len(labels_in(answers))} corrections are trained on" in capsys.readouterr().err


def test_evaluate_reads_them_as_pairs(answers, toy_bundle, tmp_path):
    data = toy.write_tsv(tmp_path / "data.tsv", toy.reviews(10, seed=9))
    options = "--pairs", answers, "--limit", 2, "--attack", "unicode", "--out", tmp_path / "report"
    assert run("evaluate", data, "--bundle", toy_bundle, *options, *TORCH) == 0
    report = json.loads((tmp_path / "report/report.json").read_text())
    (pairs,) = report["pairs"].values()
    assert (pairs["texts"], pairs["left_out"]) == (len(labels_in(answers)), 0)
