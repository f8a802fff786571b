"""The columns that depend on the model's task, or come on request."""

from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from mc2f.models.bundle import storage
from mc2f.models.options import ModelSpec
from mc2f.server.rescore.scoring import self_contained
from tests import toy
from tests.running import run, serving
from tests.server.rescore.test_rescore import ADDED, read_back, write_csv

TEXTS = [text for text, _ in toy.reviews(40, seed=9)]


@pytest.fixture(scope="module", params=[("rude", "spam", "=odd"), ("rude",)], ids=["multi-label", "one-logit"])
def model(request, tmp_path_factory):
    """A classifier's folder, and transformers' own probabilities for each label."""
    folder, config = tmp_path_factory.mktemp("model"), {"problem_type": "multi_label_classification"}
    toy.save_model(folder, labels=request.param, initializer_range=0.2, **config)
    tokens = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForSequenceClassification.from_pretrained(folder)(**tokens).logits
    return folder, dict(zip(request.param, logits.sigmoid().T.tolist(), strict=True))


def rescore(model, out, share, *options):
    """Score with thresholds that give each label to this share of the texts. Gives each text's labels, best first."""
    folder, probs = model
    limits = {label: np.quantile(each, 1 - share) if label[0] != "=" else 0.5 for label, each in probs.items()}
    options += tuple(f"--threshold={label}={limit}" for label, limit in limits.items() if label[0] != "=")
    source = write_csv(out.with_name("in.csv"), enumerate([*TEXTS, " "]))
    assert (
        run("rescore", source, "--out", out, "--classifier", folder, "--no-defence", "--runtime=torch", *options) == 0
    )
    given = ([label for label in probs if probs[label][row] >= limits[label]] for row in range(len(TEXTS)))
    return [sorted(labels, key=lambda label: -probs[label][row]) for row, labels in enumerate(given)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [".parquet", ".jsonl"])
def test_each_label_gets_its_score_and_no_label_is_no_error(model, ending, tmp_path, capsys):
    expected = rescore(model, out := tmp_path / f"out{ending}", 0.25)
    *rows, blank = read_back(out)
    assert list(blank) == [
        "id",
        "text",
        *ADDED,
        "action",
        "predicted_labels",
        *(f"score_{label}" for label in model[1]),
    ]
    assert [row["predicted_labels"] for row in rows] == [";".join(labels) for labels in expected]
    assert [row["predicted_label"] for row in rows] == [labels[0] if labels else None for labels in expected]
    for label, probs in model[1].items():
        assert [row[f"score_{label}"] for row in rows] == pytest.approx(probs, abs=1e-4)
    assert all(row["confidence"] == row.get(f"score_{row['predicted_label']}") for row in rows)
    assert ({row["error"] for row in rows}, bool(blank["error"]), blank["score_rude"]) == ({None}, True, None)
    printed = capsys.readouterr().out
    assert ("errors: 1\n" in printed, "'rude' 10" in printed) == (True, True)
    assert (f"no label {expected.count([])}" in printed) == ([] in expected)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_labels_gained_and_lost_are_changes(model, ending, tmp_path, capsys):
    before = rescore(model, old := tmp_path / f"old{ending}", 0.25)
    after = rescore(model, tmp_path / "new.jsonl", 0.5, "--previous", old)
    listed = [(int(row["id"]), row["previous_labels"]) for row in read_back(tmp_path / "new.changes.jsonl")]
    assert listed == [(row, ";".join(labels)) for row, labels in enumerate(before) if labels != after[row]]
    assert "of 40 rows; 0 more" in (printed := capsys.readouterr().out)
    assert "'rude' newly given: 10" in printed
    rescore(model, tmp_path / "new.jsonl", 0.5, "--previous", old, "--overwrite")
    rescore(model, tmp_path / "last.csv", 0.25, "--previous", tmp_path / "new.jsonl")
    assert "'rude' no longer given: 10" in capsys.readouterr().out


def test_reasons_and_readings_on_request_with_the_environments_bundle(toy_bundle, defender, tmp_path, monkeypatch):
    checksum, checked = storage._checksum, []
    monkeypatch.setattr(storage, "_checksum", lambda path: checked.append(path) or checksum(path))
    monkeypatch.setenv("MC2F_BUNDLE", str(toy_bundle))
    texts = ["a g\u043e\u043ed film", *TEXTS]
    source = write_csv(tmp_path / "in.csv", enumerate(texts))
    assert run("rescore", source, "--out", tmp_path / "out.jsonl", "--reasons", "--readings", "--prefix", "x_") == 0
    rows = read_back(tmp_path / "out.jsonl")
    assert (rows[0]["x_reading"], "obfuscation" in rows[0]["x_reasons"].split(";")) == ("a good film", True)
    assert all(bool(row["x_reasons"]) == row["x_flagged"] for row in rows)
    assert rows[0]["x_bundle"] == f"{defender.name}@{defender.fingerprint}"
    assert 0 < len(checked) == len(set(checked))


def test_the_confidence_is_that_of_the_label_which_a_threshold_gave(toy_bundle, tmp_path):
    source, out = write_csv(tmp_path / "in.csv", [(1, "a good film")]), tmp_path / "out.jsonl"
    assert run("rescore", source, "--out", out, "--bundle", toy_bundle, "--threshold", "negative=1e-9") == 0
    assert [(row["predicted_label"], row["confidence"] < 0.5) for row in read_back(out)] == [("negative", True)]


def test_a_model_with_a_harmful_label_gives_each_row_an_action(toy_bundle, tmp_path):
    (terms := tmp_path / "terms.csv").write_text("term,action\nriver,watch\n")
    texts, out = ["an awful film", "a good film", "a good river", " "], tmp_path / "out.csv"
    options = "--out", out, "--bundle", toy_bundle, "--protect", "negative", "--terms", terms, "--overwrite"
    for header, column in (("id", "action"), ("Action", "predicted_action"), ("id", "action")):
        assert run("rescore", write_csv(tmp_path / "in.csv", enumerate(texts), (header, "text")), *options) == 0
        rows = read_back(out)
        assert list(rows[0]) == [header, "text", *ADDED, column]
        assert [row[column] for row in rows] == ["block", "allow", "hold", "hold"]


def test_markup_is_read_as_the_text_format_says(toy_bundle, tmp_path):
    source, out = write_csv(tmp_path / "in.csv", [(1, "<p>an <b>aw</b>ful film</p>")]), tmp_path / "out.jsonl"
    assert run("rescore", source, "--out", out, "--bundle", toy_bundle, "--text-format", "html", "--readings") == 0
    assert [(row["predicted_label"], row["reading"].strip()) for row in read_back(out)] == [
        ("negative", "an awful film")
    ]


@pytest.mark.slow
def test_our_own_audit_file_is_rescored_beside_what_was_served(toy_bundle, tmp_path):
    with serving(toy_bundle, "--audit-file", audit := tmp_path / "audit.jsonl", "--audit-sample", 1) as server:
        assert server.classify(["a good film", "a b o r i n g film"]).is_success
    records = read_back(audit)
    for name in ("out.jsonl", "out.csv", "out.parquet", "out.xlsx"):
        assert run("rescore", audit, "--out", tmp_path / name, "--bundle", toy_bundle, "--reasons") == 0
        rows = read_back(tmp_path / name)
        assert [(row["served_label"], row["new_predicted_label"]) for row in rows] == [
            ("positive", "positive"),
            ("negative", "negative"),
        ]
    assert all(
        record.items() <= row.items() for record, row in zip(records, read_back(tmp_path / "out.jsonl"), strict=True)
    )


@pytest.mark.parametrize("name", ["builtin:sentiment", "builtin:abuse"])
def test_the_name_of_a_shipped_bundle_reaches_every_worker_as_it_is(name):
    assert self_contained(ModelSpec(bundle=Path(name))) == ModelSpec(bundle=Path(name))
