"""Thresholds of labels, from the share of ordinary texts that may get each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mc2f.common.errors import UserError
from mc2f.common.progress import progress, say
from mc2f.models.defender import Defender
from mc2f.models.policy import class_names
from mc2f.models.verdict import Verdict

_TEXTS_AT_ONCE = 256
_FEWEST_TEXTS_GIVEN = 10


def checked_rates(rates: Mapping[str, float], labels: tuple[str, ...], given: Mapping[str, float]) -> dict[str, float]:
    """The user's `rates` with their names spelled as in `labels`. None may be among the thresholds `given` by hand."""
    spelled = dict(zip(class_names(rates, labels), rates.values(), strict=True))
    for label, rate in spelled.items():
        if not 0 < rate < 1:
            raise UserError(f"the rate of {label!r} is {rate:g}; give a fraction between 0 and 1, such as 0.02 for 2%")
        if label in class_names(given, labels):
            raise UserError(f"{label!r} has both a --threshold and a --label-rate; keep one of them")
    return spelled


def thresholds_for(rates: Mapping[str, float], defender: Defender, texts: Sequence[str]) -> dict[str, float]:
    """The `defender`'s thresholds, and for each label of `rates` the lowest that gives it to that share of `texts`.

    A text's final scores depend on the thresholds, since those decide which passages are read and which texts are
    purified. So the verdicts are taken again under each new set of thresholds, until every rate holds.
    """
    thresholds = dict(defender.policy.thresholds) | dict.fromkeys(rates, 1.0)
    if not rates:
        return thresholds
    allowed = {label: math.floor(round(rate * len(texts), 6)) for label, rate in rates.items()}
    verdicts = classify_all(_under(defender, thresholds), texts, "Setting the labels' thresholds")
    thresholds |= {label: _cut(verdicts, defender.labels.index(label), most) for label, most in allowed.items()}
    while True:
        verdicts = classify_all(_under(defender, thresholds), texts, "Checking the labels' rates")
        counts = {label: sum(label in verdict.labels for verdict in verdicts) for label in rates}
        if not (exceeded := [label for label in rates if counts[label] > allowed[label]]):
            break
        for label in exceeded:
            given = [verdict for verdict in verdicts if label in verdict.labels]
            if (raised := _cut(given, defender.labels.index(label), allowed[label])) <= thresholds[label]:
                raise UserError(
                    f"no threshold gives {label!r} to at most {rates[label]:.1%} of these texts; "
                    "raise its --label-rate, or leave another class without a threshold"
                )
            thresholds[label] = raised
    for label, count in counts.items():
        say(f"From {thresholds[label]:.6g} on, {count} of {len(texts)} ordinary texts get the label {label!r}.")
        if allowed[label] < _FEWEST_TEXTS_GIVEN:
            say(
                f"warning: that rate is rough; {math.ceil(_FEWEST_TEXTS_GIVEN / rates[label])} texts or more steady it."
            )
    return thresholds


def classify_all(defender: Defender, texts: Sequence[str], title: str) -> list[Verdict]:
    """The `defender`'s verdicts on any number of `texts`. `title` names the progress bar."""
    verdicts: list[Verdict] = []
    with progress(title, len(texts)) as advance:
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            verdicts += defender.classify(texts[first : first + _TEXTS_AT_ONCE])
            advance(len(verdicts) - first)
    return verdicts


def _under(defender: Defender, thresholds: Mapping[str, float]) -> Defender:
    return replace(defender, policy=replace(defender.policy, thresholds=dict(thresholds)))


def _cut(verdicts: Sequence[Verdict], label: int, most: int) -> float:
    """A threshold that at most so many verdicts reach. It lies midway between two scores, clear of rounding."""
    scores = sorted((verdict.probs[label] for verdict in verdicts), reverse=True)
    above = min((score for score in scores[:most] if score > scores[most]), default=1.0)
    return min(max((scores[most] + above) / 2, math.nextafter(scores[most], 1)), 1.0)
