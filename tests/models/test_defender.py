import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from mc2f import Defender, TextError, UserError
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.rows import window_starts
from mc2f.models.manifold.purifier import Purifier
from mc2f.models.policy import Policy
from tests import toy
from tests.rates import assert_flags_its_share

REVIEWS = toy.reviews(1000, seed=7)


def test_it_is_right_and_flags_about_the_calibrated_share(defender):
    verdicts = defender.classify(text for text, _ in REVIEWS)
    assert sum(verdict.label == label for verdict, (_, label) in zip(verdicts, REVIEWS, strict=True)) > 970
    assert_flags_its_share(verdicts, 0.05, defender.manifest.calibration.texts)
    assert all(verdict.detection.flagged == (verdict.detection.p_value <= 0.05) for verdict in verdicts)


def test_a_text_gets_the_same_verdict_alone_and_among_long_ones(defender, unlikely):
    for text in ("a good film", *unlikely[:3]):
        (alone,), (*_, among) = (
            defender.classify([text]),
            defender.classify([*["the dull story " * 70] * 31, *unlikely, text]),
        )
        assert (among.label, among.detection.reasons) == (alone.label, alone.detection.reasons)
        assert among.probs == pytest.approx(alone.probs, abs=1e-3)


@pytest.mark.slow
def test_threads_share_a_defender(defender, unlikely):
    texts = [*unlikely[:4], "good", "the dull story " * 70, "a b a d film"] * 6

    def classify(text):
        (verdict,) = defender.classify([text])
        return verdict.detection.reasons, verdict.detection.spans, pytest.approx(verdict.probs, abs=1e-6)

    expected = list(map(classify, texts))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            verdicts = list(pool.map(lambda text: defender.classify([text])[0], texts))
    finally:
        sys.setswitchinterval(interval)
    assert [(each.detection.reasons, each.detection.spans, each.probs) for each in verdicts] == expected


@pytest.mark.parametrize("length", [1, 62, 63, 109, 110, 1000])
def test_windows_cover_every_token_and_overlap(length):
    starts = window_starts(length, 62)
    assert (starts[0], starts[-1]) == (0, max(0, length - 62))
    assert all(0 < after - before <= 47 for before, after in pairwise(starts))


def test_a_word_processors_spelling_gives_the_same_rows(defender):
    assert defender.tokenize("it\u2019s\xa0good").rows == defender.tokenize("it's good").rows


def test_each_policy_does_what_it_says(defender, unlikely):
    purified, bare, observed, abstained = (
        defender.with_policy(policy).classify(unlikely)
        for policy in (Policy(), Policy(defence=False), Policy(on_flag="observe"), Policy(on_flag="abstain"))
    )
    assert all(verdict.detection is None for verdict in bare)
    assert [verdict.label for verdict in observed] == [verdict.label for verdict in bare]
    assert [verdict.would_be.probs for verdict in observed] == [verdict.probs for verdict in purified]
    assert all(verdict.abstained == verdict.detection.flagged != verdict.detection.purified for verdict in abstained)
    assert any(verdict.abstained for verdict in abstained)
    assert not any(verdict.abstained for verdict in purified + observed)
    assert any(one.probs != other.probs for one, other in zip(purified, abstained, strict=True))


def test_the_main_fixture_has_the_stages_of_the_shipped_bundle(defender):
    assert set(defender.manifest.stages) == set(Bundle.open().manifest.stages) >= {"words", "purifier"}


def test_a_classifier_is_defended_once_a_choice_of_the_defence_is_given(toy_classifier):
    for choices, defended in ({}, False), ({"protect": "negative"}, True), ({"on_flag": "abstain"}, True):
        (verdict,) = Defender.from_classifier(toy_classifier, runtime="torch", **choices).classify(["a b a d film"])
        assert (verdict.detection is not None) == defended


@pytest.mark.parametrize("label", toy.LABELS)
def test_neither_cleaning_nor_purifying_takes_a_protected_label_away(defender, unlikely, label):
    texts = [*unlikely, *(f"{' '.join(word)} film" for word in toy.POSITIVE + toy.NEGATIVE)]
    bare, protected = (
        defender.with_policy(Policy(on, protect=(label.upper(),))).classify(texts) for on in (False, True)
    )
    assert all(after.label == label for before, after in zip(bare, protected, strict=True) if before.label == label)
    observed, cleaned = defender.with_policy(Policy(on_flag="observe")).classify(texts), defender.classify(texts)
    assert [verdict.label for verdict in observed] == [verdict.label for verdict in bare]
    assert [verdict.label for verdict in cleaned[-16:]] == ["positive"] * 8 + ["negative"] * 8
    assert [verdict.label for verdict in bare[-16:]] != ["positive"] * 8 + ["negative"] * 8


def test_one_window_suffices_for_a_protected_class(defender):
    texts = [f"{first} " * 100 + f"{second} " * 100 for first, second in (("good", "bad"), ("bad", "good"))]
    for label in toy.LABELS:
        assert {verdict.label for verdict in defender.with_policy(Policy(protect=(label,))).classify(texts)} == {label}


def test_mistakes_are_named(defender):
    for text in ("", " \n", "\u200b\0", "a\udc00"):
        with pytest.raises(TextError):
            defender.classify([text])
    with pytest.raises(TypeError, match="list of texts"):
        defender.classify("good")
    with pytest.raises(UserError, match="negative, positive"):
        defender.with_policy(Policy(protect=("spam",)))


def test_warm_up_purifies_whatever_the_bundle_makes_of_its_text(defender, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(Purifier, "step", fail)
    with pytest.raises(RuntimeError, match="no compiler"):
        defender.warm_up()
