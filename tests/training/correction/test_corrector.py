import json
import re
from dataclasses import replace

import pytest

from mc2f import Defender
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.classifier.network import POOLED
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.training.correction.learner import learn, with_head
from mc2f.training.data.splits import Labelled
from tests import toy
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
    (tmp_path / "audit.jsonl").write_text(
        "\n".join(json.dumps({"text": text, "reasons": [], "kept": ["sampled"]}) for text in sample)
    )
    validation = toy.write_tsv(tmp_path / "validation.tsv", toy.reviews(400, seed=6))
    assert run("correct", toy_bundle, corrections, "--validation", validation, "--out", tmp_path / "new") == 0
    said = capsys.readouterr().out
    assert "corrections that come out right: 4 of 4 (before: 0)" in said
    assert re.search(r"held: the answers on (39\d|400) other texts", said)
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
    assert "not checked" in capsys.readouterr().out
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


def test_a_correction_wins_over_the_word_purifier(toy_bundle):
    bundle = Bundle.open(toy_bundle)
    (awful,), classifier = bundle.defence.row_maker.tokenizer.ids(["awful"]), bundle.load_classifier()
    moves = Moves.of({"wonderful": Move("awful", awful, [1.0], 1.0)}, classifier.word_embeddings.num_embeddings)
    defender = Defender.load(toy_bundle, runtime="torch")
    runtime = TorchRuntime(bundle.weights.with_moves(moves).load(), "cpu")
    defender = replace(defender, row_maker=replace(defender.row_maker, moves=moves), runtime=runtime)
    assert defender.classify(["a wonderful film"])[0].label == "negative"
    others = features(defender, "a film")[:0]
    head = learn(defender, defender.signals.manifold, [Labelled("a wonderful film", (1,))], others)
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
