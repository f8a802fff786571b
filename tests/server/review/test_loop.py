"""From a real server's audit file, through a real review, to each command that reads the answers."""

import json
import shlex
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from mc2f import Defender
from tests import toy
from tests.audits import answer, labels_in, lines, reviewing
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
            group = answer(review, group["index"], labels, [first["place"]]).json()["group"]
    path = audit.with_name("audit.reviewed.jsonl")
    assert labels_in(path).keys() == set(texts)
    return path


def test_from_a_classifier_in_shadow_to_a_corrected_bundle_that_is_served(toy_heads, page, tmp_path):
    """All settings of the audit file are the defaults, and its folder's name needs quoting."""
    audit, missed = tmp_path / "the forum's/audit.jsonl", "a lovely night train with the summer music"
    audit.parent.mkdir()
    classifier = toy_heads("one-logit")
    posts = list(dict.fromkeys(text for text, _ in toy.comments(300, seed=11)))
    evasions = [f"the {thing} was {' '.join(word)}" for thing in ("film", "plot") for word in toy.NEGATIVE]
    shadow = "--classifier", classifier, "--on-flag", "observe", *TORCH
    with serving(*shadow, "--audit-file", audit) as server:
        for batch in (posts[:200], posts[200:], [missed]):
            server.classify(batch).raise_for_status()
        observed = dict(zip(evasions, server.classify(evasions).json()["data"], strict=True))
        server.post("/classify", json={"input": "a private remark", "authors": ["ann"]}).raise_for_status()
        assert run("erase", audit, "--author", "ann") == 0
    passed = {
        text for text, item in observed.items() if (item["action"], item["would_be"]["action"]) == ("allow", "block")
    }
    assert len(passed) >= 6
    assert {line["text"] for line in lines(audit) if "disagreed" in line["kept"]} >= passed
    assert {line["text"] for line in lines(audit) if "sampled" in line["kept"]} == {*posts, missed, *evasions}

    def report(name):
        flags = "--classifier", classifier, "--out", tmp_path / name, *TORCH
        assert run("evaluate", audit, *flags) == 0
        return json.loads((tmp_path / name / "report.json").read_text())

    first = report("first")
    assert (first["verdict"], first["gained"]["count"] >= len(passed), first["lost"]["count"]) == (
        "cannot_tell",
        True,
        0,
    )

    with reviewing(audit, stderr=subprocess.PIPE) as review:
        for index in range(review.get("/api/group").json()["models"][0]["groups"]):
            members = review.get("/api/group", params={"index": index}).json()["group"]["members"]
            if chosen := [member["place"] for member in members if member["text"] in {*passed, missed}]:
                answer(review, index, ["negative"], chosen).raise_for_status()
        page.goto(review.address)
        expect(page.locator("#next")).to_be_visible()
        commands = [page.text_content(name) for name in ("#correct", "#serve")]
        review.process.send_signal(signal.SIGINT)
        assert [line.strip() for line in review.process.stderr.read().splitlines()[-2:]] == commands
    assert report("second")["verdict"] == "better"

    correct, serve = map(shlex.split, commands)
    assert (correct[:2], serve[:2]) == (["mc2f", "correct"], ["mc2f", "serve"])
    assert run(*correct[1:]) == 0
    with serving(*serve[2:]) as server:
        items = server.classify([missed, *passed, "a wonderful film"]).json()["data"]
    assert [item["action"] for item in items] == ["block"] * (1 + len(passed)) + ["allow"]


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
