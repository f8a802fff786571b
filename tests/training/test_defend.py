"""`mc2f defend`, and the thresholds that it, `train` and `calibrate` store."""

import json

import pytest

from mc2f import Defender
from mc2f.common import checkpoints
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.training.attacks.pairs import Budget, PairAttack
from mc2f.training.data.splits import distinct_texts
from mc2f.training.defence import steps
from tests import toy
from tests.rates import assert_flags_its_share
from tests.running import run

pytestmark = pytest.mark.slow

QUICK = ("--flow-steps", 10, "--runtime", "torch")


def traffic(count, seed, task="single-label"):
    return [text for text, _ in (toy.reviews if task == "single-label" else toy.comments)(count, seed)]


def write(path, texts):
    path.write_text("\n".join(["text", *texts]) + "\n", "utf-8")
    return path


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


@pytest.fixture
def swaps(tmp_path):
    return toy.write_tsv(tmp_path / "swaps.tsv", [(word, " ".join(near)) for word, near in toy.SWAPS.items()])


@pytest.mark.parametrize("task", ["single-label", "multi-label", "one-logit"])
def test_dirty_traffic_gives_a_bundle_that_keeps_the_answers_and_the_rate(task, toy_heads, swaps, tmp_path):
    texts = traffic(1600, 1, task)
    dirt = [*texts[:200], "", " ", *(f"{text} terr\u200bible" for text in texts[:160])]
    data, out = write(tmp_path / "traffic.csv", texts + dirt), tmp_path / "out"
    assert run("defend", toy_heads(task), data, "--out", out, "--synonyms", swaps, "--fpr", 0.1, *QUICK) == 0
    stored = manifest(out)
    assert (stored["task"], stored["training"]["recipe"], stored["classifier"]["revision"]) == (task, "none", None)
    assert "suspect_wording" in stored["calibration"]["signals"]
    assert stored["training"]["counterparts"] >= 20
    assert stored["classifier"]["fingerprint"] == load_classifier(str(toy_heads(task))).classifier.fingerprint()
    assert "model.safetensors" in stored["checksums"]

    others = traffic(1000, 2, task)
    verdicts, deep = (Defender.load(out, runtime="torch").classify(others, full_depth=each) for each in (False, True))
    plain = Defender.from_classifier(toy_heads(task), runtime="torch").classify(others)
    assert_flags_its_share(deep, 0.1, stored["calibration"]["texts"])
    assert all(one.detection.flagged <= other.detection.flagged for one, other in zip(verdicts, deep, strict=True))
    assert sum(set(ours.labels) == set(theirs.labels) for ours, theirs in zip(verdicts, plain, strict=True)) > 970


@pytest.mark.parametrize("task", ["single-label", "multi-label"])
def test_hardening_from_traffic_holds_the_classifier_to_its_own_answers(task, toy_heads, tmp_path, capsys, monkeypatch):
    # On a toy, which blend the trials prefer is a matter of rounding. They have tests of their own.
    monkeypatch.setattr("mc2f.training.hardening.selection.choice._faults", lambda *_: iter(()))
    swaps = toy.write_tsv(tmp_path / "swaps.tsv", [(word, "qq") for word in toy.POSITIVE])
    data, out = write(tmp_path / "traffic.csv", traffic(800, 1, task)), tmp_path / "out"
    assert run("defend", toy_heads(task), data, "--out", out, "--harden", "--synonyms", swaps, *QUICK) == 0
    assert "% of the hardening" in capsys.readouterr().out
    plain, hardened = (
        Defender.from_classifier(toy_heads(task), runtime="torch"),
        Defender.load(out, runtime="torch", defence=False),
    )
    others, rewritten = traffic(300, 2, task), [f"the {word} is qq" for word in toy.NEUTRAL[10:]]
    assert (
        sum(a.labels == b.labels for a, b in zip(plain.classify(others), hardened.classify(others), strict=True)) > 290
    )
    before, after = (sum(verdict.probs[1] for verdict in each.classify(rewritten)) for each in (plain, hardened))
    if task == "single-label":  # the multi-label toy is too sure of a text with no telling word to move at this rate
        assert after > before


def test_harder_attacks_are_tried_before_going_without_a_probe(toy_classifier, swaps, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(steps._DEFEND_BUDGET, "cpu", Budget(successes=3))
    data = write(tmp_path / "traffic.csv", traffic(200, 1))
    assert run("defend", toy_classifier, data, "--out", tmp_path / "out", "--synonyms", swaps, *QUICK) == 0
    assert "Only 3 attacks succeeded; trying again" in capsys.readouterr().err
    assert "suspect_wording" in manifest(tmp_path / "out")["calibration"]["signals"]
    assert manifest(tmp_path / "out")["training"]["counterparts"] >= 20


def test_traffic_in_which_no_text_has_a_label_gives_a_bundle_without_a_probe(toy_heads, tmp_path, capsys):
    data = write(tmp_path / "traffic.csv", [text for text, labels in toy.comments(400) if not labels])
    assert run("defend", toy_heads("multi-label"), data, "--out", tmp_path / "out", *QUICK) == 0
    assert "too few attacked texts for the signal 'suspect_wording'" in capsys.readouterr().err
    assert Defender.load(tmp_path / "out", runtime="torch").classify(["a bad film"])[0].labels == ("negative",)


def test_an_interrupted_run_resumes_to_the_same_bundle(toy_classifier, swaps, tmp_path, monkeypatch):
    command = "defend", toy_classifier, write(tmp_path / "traffic.csv", traffic(200, 1)), "--synonyms", swaps, *QUICK
    attack, calls = PairAttack.__call__, []

    def counted(self, examples):
        calls.append(len(examples))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return attack(self, examples)

    assert run(*command, "--out", tmp_path / "whole") == 0
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(PairAttack, "__call__", counted)
    assert run(*command, "--out", tmp_path / "cut") != 0
    assert not (tmp_path / "cut").exists()
    assert "other data or settings" in run(*command, "--out", tmp_path / "cut", "--seed", 1)
    assert run(*command, "--out", tmp_path / "cut") == 0
    assert sum(calls) - calls[2] == manifest(tmp_path / "cut")["training"]["texts"]
    assert manifest(tmp_path / "cut")["training"] == manifest(tmp_path / "whole")["training"]
    texts = traffic(100, 2)
    whole, cut = (Defender.load(tmp_path / name, runtime="torch").classify(texts) for name in ("whole", "cut"))
    assert [each.detection.p_value for each in cut] == pytest.approx(
        [each.detection.p_value for each in whole], abs=0.03
    )


def test_mistakes_get_their_cause_and_cure(toy_classifier, tmp_path):
    def refusal(texts, *options):
        return run("defend", toy_classifier, write(tmp_path / "in.csv", texts), "--out", tmp_path / "out", *options)

    texts = traffic(300, 1)
    assert "20 distinct ordinary texts are too little traffic" in refusal(texts[:20] * 50)
    assert "raise --fpr" in refusal(texts, "--fpr", 0.001)
    assert "between 0 and 1" in refusal(texts, "--fpr", 0)
    assert "between 0 and 1" in refusal(texts, "--label-rate", "negative=2")
    assert "keep one of them" in refusal(texts, "--label-rate", "negative=0.1", "--threshold", "Negative=0.5")
    assert "no class 'negative'" in refusal(texts, "--label-map", "negative=bad", "--threshold", "negative=0.5")
    assert "no lexicon for the language" in refusal(texts, "--language", "xx")
    assert "no revisions" in refusal(texts, "--revision", "v1")
    assert not list(tmp_path.glob("out*"))
    assert run("pack", "--classifier", toy_classifier, "--out", tmp_path / "plain") == 0
    assert "mc2f defend" in run(
        "calibrate", tmp_path / "plain", tmp_path / "in.csv", "--out", tmp_path / "out", *QUICK[2:]
    )


@pytest.mark.parametrize(("task", "protect"), [("multi-label", ()), ("single-label", ("negative",))])
def test_a_label_rate_holds_on_the_final_verdicts(task, protect, toy_heads, tmp_path):
    """Long texts, whose passages score higher than they do as a whole."""
    padding = " ".join(toy.NEUTRAL)
    texts = distinct_texts(f"{text} {padding[: at % 150]}" for at, text in enumerate(traffic(300, 1, task)))
    data, flags = write(tmp_path / "traffic.csv", texts), [word for label in protect for word in ("--protect", label)]

    def given(bundle):
        verdicts = Defender.load(bundle, runtime="torch", protect=protect).classify(texts)
        return sum("negative" in verdict.labels for verdict in verdicts)

    options = *flags, "--label-rate", "Negative=0.6", "--pair-count", 0, *QUICK
    assert run("defend", toy_heads(task), data, "--out", tmp_path / "out", *options) == 0
    assert int(0.6 * len(texts)) - 8 <= given(tmp_path / "out") <= 0.6 * len(texts)

    texts = [f"{text} train" for text in texts]
    options = *flags, "--label-rate", "negative=0.1", *QUICK[2:]
    assert run("calibrate", tmp_path / "out", write(data, texts), "--out", tmp_path / "new", *options) == 0
    assert int(0.1 * len(texts)) - 8 <= given(tmp_path / "new") <= 0.1 * len(texts)


def test_thresholds_names_and_language_are_stored_and_survive_calibration(toy_heads, tmp_path):
    data = write(tmp_path / "traffic.csv", traffic(200, 1, "multi-label"))
    options = "--label-map", "negative=rude", "--threshold", "rude=0.9", "--language", "de", "--pair-count", 0, *QUICK
    assert run("defend", toy_heads("multi-label"), data, "--out", tmp_path / "out", *options) == 0
    options = "--threshold", "positive=0.2", *QUICK[2:]
    assert run("calibrate", tmp_path / "out", data, "--out", tmp_path / "new", *options) == 0
    defender = Defender.load(tmp_path / "new", runtime="torch")
    assert (defender.policy.thresholds, defender.row_maker.reader.language) == ({"rude": 0.9, "positive": 0.2}, "de")


def test_a_bundle_keeps_the_labels_and_terms_that_it_was_fitted_with(toy_classifier, tmp_path):
    data, terms = write(tmp_path / "traffic.csv", traffic(200, 1)), tmp_path / "terms.csv"
    terms.write_text("term,action\npillbarn,watch\n")
    options = "--protect", "negative", "--terms", terms, "--pair-count", 0, *QUICK
    assert run("defend", toy_classifier, data, "--out", tmp_path / "out", *options) == 0
    assert run("calibrate", tmp_path / "out", write(data, traffic(200, 2)), "--out", tmp_path / "new", *QUICK[2:]) == 0
    assert run("pack", tmp_path / "new", "--out", tmp_path / "packed") == 0
    texts = ["a bad film", "a good film at pillbarn", "a good film"]
    terms.write_text("term,action\nfilm,keep\n")
    for bundle in "out", "packed":
        stored, other = (Defender.load(tmp_path / bundle, runtime="torch", terms=given) for given in (None, terms))
        assert [each.action for each in stored.classify(texts)] == ["block", "hold", "allow"]
        assert [each.action for each in other.classify(texts)] == ["block", "allow", "allow"]
    assert Defender.load(tmp_path / "out", runtime="torch", protect="positive").harmful == ("positive",)


def test_disguised_texts_do_not_move_the_thresholds_of_calibrate(toy_bundle, tmp_path):
    texts, others = traffic(800, 3), traffic(1000, 4)
    data = write(tmp_path / "traffic.csv", [*texts, *(f"{text} terr\u200bible" for text in texts[:200])])
    assert run("calibrate", toy_bundle, data, "--out", tmp_path / "new", *QUICK[2:]) == 0
    verdicts = Defender.load(tmp_path / "new", runtime="torch").classify(others)
    assert_flags_its_share(verdicts, 0.05, len(texts))
