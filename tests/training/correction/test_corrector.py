import json
import re
import shutil
from dataclasses import replace

import pytest

from mc2f import Defender
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.training.correction.learner import Lesson, learn, with_head
from mc2f.training.correction.texts import OtherTexts
from mc2f.training.data.corrections import Correction, read_reviews, sample_beside
from tests import toy
from tests.audits import record, write
from tests.running import run

pytestmark = pytest.mark.slow

TORCH = ("--runtime", "torch")


def review(path, rows):
    records = ({"text": text, "label": label, "served_label": None, "reviewed": "2026-12-27"} for text, label in rows)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def features(defender, text):
    return defender.runtime.encode(defender.row_maker.raw(text).rows)[POOLED]


def labels(bundle, texts, **options):
    return [sorted(verdict.labels) for verdict in Defender.load(bundle, **options).classify(texts)]


def test_corrections_stick_on_every_runtime_and_the_rest_is_held(toy_bundle, unlikely, tmp_path, capsys):
    texts = ["a good camera", "the awful summer", " ".join(["lovely night", *toy.NEUTRAL * 4]), unlikely[0]]
    wanted = [toy.LABELS[old == ["negative"]] for old in labels(toy_bundle, texts)]
    corrections = review(tmp_path / "audit.reviewed.jsonl", zip(texts, wanted, strict=True))
    sample = [*texts, *(text for text, _ in toy.reviews(400, seed=5))]
    write(tmp_path / "audit.jsonl", *(record(text, kept=["sampled"]) for text in sample))
    validation = toy.write_tsv(tmp_path / "validation.tsv", toy.reviews(400, seed=6))
    assert run("correct", toy_bundle, corrections, "--validation", validation, "--out", tmp_path / "new") == 0
    said = capsys.readouterr().out
    assert "corrections that come out right: 4 of 4 (before: 0)" in said
    assert re.search(r"held: the answers on (3\d\d|400) other texts", said)
    assert "kept narrow" not in said
    for runtime in ("auto", "torch"):
        assert labels(tmp_path / "new", texts, runtime=runtime) == [[label] for label in wanted]

    others = list(dict.fromkeys(text for text, _ in toy.reviews(400, seed=6)))
    before, after = (Defender.load(bundle).classify(others) for bundle in (toy_bundle, tmp_path / "new"))
    changed = sum(old.label != new.label for old, new in zip(before, after, strict=True))
    assert changed <= 8
    assert f"({changed} of {len(others)})" in said
    assert sum(old.detection.flagged != new.detection.flagged for old, new in zip(before, after, strict=True)) <= 8

    again = review(tmp_path / "later.reviewed.jsonl", [("a good camera", "positive"), ("dull river", "positive")])
    assert run("correct", tmp_path / "new", again, "--out", tmp_path / "newer") == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("not checked", "on 0 other texts", "kept narrow"))
    assert labels(tmp_path / "newer", ["a good camera", "dull river", texts[1]]) == [["positive"]] * 3


@pytest.mark.parametrize("task", ["multi-label", "one-logit"])
def test_a_label_is_given_or_taken_away_even_if_a_passage_gave_it(task, toy_heads, tmp_path, capsys):
    data = toy.write_tsv(tmp_path / "traffic.tsv", [(text, "") for text, _ in toy.comments(400)])
    options = "--flow-steps", 5, "--pair-count", 0, "--threshold", "negative=0.6", *TORCH
    assert run("defend", toy_heads(task), data, "--out", tmp_path / "old", *options) == 0
    rows = {" ".join([*toy.NEUTRAL[:10], "awful bad", *toy.NEUTRAL[20:]]): [], "the night train": ["negative"]}
    assert labels(tmp_path / "old", rows, runtime="torch") == [["negative"], []]
    corrections = review(tmp_path / "audit.reviewed.jsonl", rows.items())
    assert run("correct", tmp_path / "old", corrections, "--data", data, "--out", tmp_path / "new", *TORCH) == 0
    assert labels(tmp_path / "new", [*rows, "an awful film"], runtime="torch") == [*rows.values(), ["negative"]]
    assert Defender.load(tmp_path / "new", runtime="torch").policy.thresholds == {"negative": 0.6}


@pytest.mark.parametrize("spelling", [("ok", "negative"), ("0", "1")])
def test_labels_are_read_as_evaluate_reads_them(spelling, toy_heads, tmp_path, capsys):
    """The files speak of one of the head's two labels, and give the other texts a word for none."""
    rows = {text: spelling["negative" in found] for text, found in toy.comments(80, seed=4)}
    validation, fixes = toy.write_tsv(tmp_path / "check.tsv", rows.items()), tmp_path / "fixes.tsv"
    toy.write_tsv(fixes, [("an awful house by the river", "ok")])
    assert run("pack", "--classifier", toy_heads("multi-label"), "--out", tmp_path / "old") == 0
    options = "--validation", validation, "--out", tmp_path / "new", *TORCH
    assert run("correct", tmp_path / "old", fixes, *options, *["--label-map", "1=negative"] * ("1" in spelling)) == 0
    given = labels(tmp_path / "new", [*rows, "an awful house by the river"], runtime="torch")
    assert given.pop() == []
    right = sum(spelling["negative" in found] == label for found, label in zip(given, rows.values(), strict=True))
    assert right > 70
    assert re.search(rf"right: [\d.]+% \({right} of {len(rows)}\)", capsys.readouterr().out)


def test_a_bundle_that_refers_to_its_base_stores_only_the_patches(toy_bundle, toy_classifier, tmp_path):
    bundle, base = Bundle.open(toy_bundle), shutil.copytree(toy_classifier, tmp_path / "base")
    classifier = bundle.manifest.classifier.model_copy(update={"base": str(base)})
    (tmp_path / "0").mkdir()
    write_bundle(tmp_path / "0", bundle.manifest.model_copy(update={"classifier": classifier}), bundle.defence, None)
    texts = ["a good camera", "the lovely river"]
    for step, text in enumerate(texts):
        fixes = review(tmp_path / "audit.reviewed.jsonl", [(text, "negative")])
        assert run("correct", tmp_path / f"{step}", fixes, "--out", tmp_path / f"{step + 1}", *TORCH) == 0
    data = toy.write_tsv(tmp_path / "data.tsv", toy.reviews(500, seed=3))
    assert run("calibrate", tmp_path / "2", data, "--out", tmp_path / "3", *TORCH) == 0
    assert run("pack", tmp_path / "3", "--out", tmp_path / "4") == 0
    for name in "234":
        assert (tmp_path / name / "model.safetensors").exists() == (name == "4")
        assert labels(tmp_path / name, texts, runtime="torch") == [["negative"]] * 2


def test_a_campaigns_other_variants_in_the_sample_do_not_stop_a_patch(tmp_path):
    words = ["the", "lovely", "summer", "night", "with", "a", "good", "story", "of", "the", "river", "city", "road"]
    text, *variants = [" ".join(words[:at] + words[at + 1 :]) for at in (99, 0, 3, 4, 7, 10, 12)]
    sample = [*variants, *(text for text, _ in toy.reviews(400, seed=5))]
    write(tmp_path / "audit.jsonl", *(record(each, kept=["sampled"]) for each in sample))
    fixes = review(tmp_path / "audit.reviewed.jsonl", [(text, "negative")])
    held, checked = OtherTexts(sample_beside([fixes], [Correction(text, ("negative",))])).split([text], [text])
    assert {*variants}.isdisjoint([*held, *checked])
    assert (len(held), len(checked)) == (pytest.approx(320, abs=10), pytest.approx(80, abs=3))


@pytest.mark.parametrize(("label", "keeps_screen"), [(["negative"], False), ([], True)])
def test_the_screen_goes_only_if_it_would_miss_a_correction(label, keeps_screen, screened_bundle, tmp_path, capsys):
    texts = list(dict.fromkeys(text for text, _ in toy.comments(100, seed=12)))
    verdicts = Defender.load(screened_bundle, runtime="torch").classify(texts)
    early = next(text for text, verdict in zip(texts, verdicts, strict=True) if verdict.depth == 0)
    caught = next(text for text, verdict in zip(texts, verdicts, strict=True) if verdict.labels)
    fixes = review(tmp_path / "audit.reviewed.jsonl", [(early if label else caught, label)])
    assert run("correct", screened_bundle, fixes, "--out", tmp_path / "new", *TORCH) == 0
    assert ("early verdicts are off" not in capsys.readouterr().out) == keeps_screen
    after = Defender.load(tmp_path / "new", runtime="torch").classify([early, caught])
    assert [list(verdict.labels) for verdict in after] == [label, label]
    assert after[0].depth == (0 if keeps_screen else 2)


def test_a_correction_wins_over_the_word_mover(toy_bundle):
    bundle = Bundle.open(toy_bundle)
    (awful,), classifier = bundle.defence.row_maker.tokenizer.ids(["awful"]), bundle.load_classifier()
    moves = Moves.of({"wonderful": Move("awful", awful, [1.0], 1.0)}, classifier.word_embeddings.num_embeddings)
    defender = Defender.load(toy_bundle, runtime="torch")
    runtime = TorchRuntime(bundle.weights.with_moves(moves).load(), "cpu")
    defender = replace(defender, row_maker=replace(defender.row_maker, moves=moves), runtime=runtime)
    assert defender.classify(["a wonderful film"])[0].label == "negative"
    others = features(defender, "a film")[:0]
    head = learn(
        defender, defender.signals.manifold.space, [Lesson(defender.tokenize("a wonderful film"), (1,))], others
    )
    verdicts = with_head(defender, head).classify(["a wonderful film", "the plot is dull and bad"])
    assert [verdict.label for verdict in verdicts] == ["positive", "negative"]


def test_what_cannot_be_learnt_is_said_and_mistakes_are_named(toy_bundle, tmp_path, capsys):
    same_tokens = toy.write_tsv(tmp_path / "fix.tsv", [("good film !", "positive"), ("good film!", "negative")])
    assert run("correct", toy_bundle, same_tokens, "--out", tmp_path / "new") == 0
    assert "1 could not be learnt" in capsys.readouterr().out
    unknown = review(tmp_path / "audit.reviewed.jsonl", [("good film", "spam")])
    assert "matches none of the classes" in run("correct", toy_bundle, unknown, "--out", tmp_path / "other")
    assert "no corrections" in run("correct", toy_bundle, review(unknown, [("a", None)]), "--out", tmp_path / "other")
    assert not list(tmp_path.glob("other*"))


@pytest.mark.parametrize("name", ["audit.reviewed.jsonl", "audit.org%2Fspam.v2.reviewed.jsonl"])
def test_a_review_finds_its_own_models_sample_in_both_halves_of_the_audit_file(name, tmp_path):
    own = {"kept": ["sampled"], "model_name": "org/spam.v2", "model": "beef"}
    write(tmp_path / "audit.jsonl", record("new", **own), record("other", kept=["sampled"]))
    write(tmp_path / "audit.1.jsonl", record("old", **own), record("flagged", **own | {"kept": ["flagged"]}))
    path = write(tmp_path / name, {"text": "a", "label": "ham", "reviewed": "1", "model_name": "org/spam.v2"})
    assert [each.text for each in sample_beside([path], read_reviews([path], None, multi_label=False))] == [
        "old",
        "new",
    ]
