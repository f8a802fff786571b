from dataclasses import replace

import numpy as np
import pytest

from mc2f.common.errors import UserError
from mc2f.models.detection.detector import Detector, SignalScores
from mc2f.models.detection.rules import with_rules
from mc2f.models.reader import Reader
from mc2f.models.reader.normalisation import prepare

SIGNALS = LOW_LIKELIHOOD, HIGH_RESIDUAL = "low_likelihood", "high_residual"
PLAIN = Reader().read(prepare("a text"))


def reading(values, label=0, disguised=False):
    values = np.array(values, dtype=float).reshape(-1, 2)
    return SignalScores(dict(zip(SIGNALS, values.T, strict=True)), label, replace(PLAIN, disguised=disguised))


def rate(detector, readings):
    return np.mean([with_rules(detector.judge(each), each.reading, ()).flagged for each in readings])


def test_the_p_value_is_the_conformal_one_and_decides_the_flag():
    detector = Detector.fit([reading([value, 0]) for value in range(99)], (LOW_LIKELIHOOD,), 0.05)
    for value, at_least in ((200, 0), (98, 1), (94.5, 4), (94, 5), (-1, 99)):
        found = detector.judge(reading([value, 0]))
        assert found.p_value == (1 + at_least) / 100
        assert (
            found.flagged == (at_least <= 4) == bool(found.reasons) == (found.log_likelihood < found.threshold - 1e-9)
        )


def test_the_rate_holds_for_a_rare_class_and_for_long_texts():
    generator = np.random.default_rng(0)
    kinds = [lambda: reading(generator.normal(size=2)), lambda: reading(generator.normal(3, size=2), label=1)]
    kinds.append(lambda: reading(generator.normal(size=20)))
    detector = Detector.fit(
        [kind() for kind, count in zip(kinds, (4000, 600, 600), strict=True) for _ in range(count)], SIGNALS, 0.05
    )
    for kind in kinds:
        assert 0.03 < rate(detector, [kind() for _ in range(2000)]) < 0.07


def test_a_rules_flags_count_toward_the_rate():
    generator = np.random.default_rng(1)
    texts = [reading(generator.normal(size=2), disguised=generator.random() < 0.03) for _ in range(8000)]
    assert 0.04 < rate(Detector.fit(texts[:4000], SIGNALS, 0.05), texts[4000:]) < 0.06


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_likelihood_that_is_not_finite_is_flagged(value):
    detector = Detector.fit([reading([number, number]) for number in range(50)], SIGNALS, 0.05)
    found = detector.judge(reading([value, 0]))
    assert (found.flagged, found.reasons, found.log_likelihood) == (True, (LOW_LIKELIHOOD,), None)
    assert detector.judge(reading([0, 999])).reasons == (HIGH_RESIDUAL,)


def test_too_few_texts_for_the_rate_are_refused():
    with pytest.raises(UserError, match="at least 99"):
        Detector.fit([reading([0, 0])] * 50, SIGNALS, 0.01)


@pytest.mark.parametrize("p_value", [0.05, 0.25, 0.5])
def test_a_signal_decides_its_share_of_the_p_values_at_any_level(p_value):
    values = np.random.default_rng(2).normal(size=(6000, 2))
    texts = [reading(pair) for pair in values]
    fusion = Detector.fit(texts, SIGNALS, 0.05).fusion
    scaled = np.concatenate([fusion.scaled(each) for each in texts])
    suspicious = scaled[scaled.max(axis=1) > np.quantile(scaled.max(axis=1), 1 - p_value)]
    assert (suspicious.argmax(axis=1) == SIGNALS.index(LOW_LIKELIHOOD)).mean() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize("windows", [2, 8, 80])
def test_the_rate_holds_for_texts_longer_than_any_that_it_was_calibrated_on(windows):
    generator = np.random.default_rng(3)
    detector = Detector.fit([reading(generator.normal(size=2)) for _ in range(1000)], SIGNALS, 0.05)
    found = [detector.judge(reading(generator.normal(size=2 * windows))) for _ in range(2000)]
    assert (0.03 if windows < 50 else 0) < np.mean([each.flagged for each in found]) < 0.08  # beyond, it errs low
    assert all(each.flagged == (each.p_value <= 0.05) for each in found)
    assert detector.judge(reading([9, 0] + [0, 0] * (windows - 1))).flagged


def test_a_text_in_another_language_is_reported_as_such_and_not_as_an_attack():
    odd = Detector.fit([reading([value, 0]) for value in range(99)], SIGNALS, 0.05).judge(reading([999, 0]))
    reasons = [with_rules(odd, replace(PLAIN, language=code), ("id",)).reasons for code in ("en", "id", None)]
    assert reasons == [("other_language",), (LOW_LIKELIHOOD,), (LOW_LIKELIHOOD,)]
