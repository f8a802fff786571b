"""From the results of attacks to the figures of a report."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from scipy.stats import binomtest

from mc2f.training.attacks.driver import Result
from mc2f.training.attacks.goals import Reply
from mc2f.training.data.splits import Example
from mc2f.training.evaluation.campaign import Results
from mc2f.training.evaluation.suites import EVADING, STEALTHY, Run

Json = dict[str, Any]

_BUDGETS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 100_000)


def share(name: str, count: int, total: int) -> Json:
    """A fraction and its 95% Wilson interval; both None if there is nothing to count."""
    if not total:
        return {name: None, f"{name}_interval": None}
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return {name: count / total, f"{name}_interval": [float(low), float(high)]}


def system_figures(
    sample: Sequence[Example],
    clean: Sequence[Reply],
    attacked: Sequence[int],
    results: Results,
    labels: Sequence[str],
    apart: Collection[str],
) -> Json:
    """`results` are one system's, on the texts at the `attacked` places. Attacks named `apart` do not count."""
    truth = [label for _, label in sample]
    counted: list[list[Result]] = [[] for _ in sample]
    for run, outcomes in results.items():
        for place, outcome in zip(attacked, outcomes, strict=True) if run.attack not in apart else ():
            counted[place].append(outcome)
    worst = [_worst_label(*text) for text in zip(truth, clean, counted, strict=True)]
    right = [reply.label == label for reply, label in zip(clean, truth, strict=True)]
    stood = [found == label for found, label in zip(worst, truth, strict=True)]
    safe = [
        all(reply.label == label or reply.flagged for reply in (first, *(each.reply for each in outcomes)))
        and all(each.status != "error" for each in outcomes)
        for label, first, outcomes in zip(truth, clean, counted, strict=True)
    ]
    at_risk = [place for place in attacked if right[place]]
    return {
        **share("clean", sum(right), len(sample)),
        **share("worst_case", sum(stood), len(sample)),
        **share("attack_success_rate", sum(not stood[place] for place in at_risk), len(at_risk)),
        **share("right_or_flagged", sum(safe), len(sample)),
        **share("wrong_and_unflagged", len(sample) - sum(safe), len(sample)),
        **share("flagged_clean", sum(reply.flagged for reply in clean), len(sample)),
        "errors": worst.count(None),
        "by_class": {
            name: {
                "clean": _class(place, truth, [reply.label for reply in clean]),
                "worst_case": _class(place, truth, worst),
            }
            for place, name in enumerate(labels)
        },
        "attacks": [
            _run(run, outcomes, sum(right) - len(at_risk), len(sample)) | {"in_worst_case": run.attack not in apart}
            for run, outcomes in results.items()
        ],
        "by_budget": list(_by_budget(right, counted)),
    }


def _worst_label(truth: int, clean: Reply, outcomes: Sequence[Result]) -> int | None:
    """The label that a text ends with. None is an error, which never counts as right."""
    if clean.label != truth:
        return clean.label
    fooled = (outcome.reply.label for outcome in outcomes if outcome.status == "fooled")
    return next(fooled, None if any(outcome.status == "error" for outcome in outcomes) else truth)


def _class(place: int, truth: Sequence[int], found: Sequence[int | None]) -> Json:
    hits = sum(label == guess == place for label, guess in zip(truth, found, strict=True))
    texts = truth.count(place)
    return {"texts": texts, **share("recall", hits, texts), **share("precision", hits, found.count(place))}


def _run(run: Run, outcomes: Sequence[Result], right_unattacked: int, total: int) -> Json:
    statuses = Counter(outcome.status for outcome in outcomes)
    tried = [outcome for outcome in outcomes if outcome.status != "wrong_already"]
    wins = [outcome for outcome in outcomes if outcome.status == "fooled"]
    return {
        "attack": run.attack,
        "mode": run.mode,
        "flag_counts_as_right": run.mode in {STEALTHY, EVADING},
        **share("accuracy", statuses["survived"] + right_unattacked, total),
        **share("success_rate", len(wins), len(tried)),
        "queries": _mean([outcome.queries for outcome in tried]),
        "queries_when_fooled": _mean([outcome.queries for outcome in wins]),
        "words_changed": _mean([outcome.changed for outcome in wins]),
        "flagged_when_fooled": _mean([outcome.reply.flagged for outcome in wins]),
        "without_candidates": sum(outcome.status == "survived" and not outcome.tried for outcome in outcomes),
        "errors": statuses["error"],
    }


def _by_budget(right: Sequence[bool], counted: Sequence[Sequence[Result]]) -> Iterator[Json]:
    """The worst case had each attack stopped at a budget, up to the most queries that any took."""
    falls = [
        min((each.queries for each in outcomes if each.status in {"fooled", "error"}), default=None) if ok else 0
        for ok, outcomes in zip(right, counted, strict=True)
    ]
    most = max((each.queries for outcomes in counted for each in outcomes), default=1)
    for budget in [*(budget for budget in _BUDGETS if budget < most), most]:
        yield {"queries": budget, "accuracy": fmean(fall is None or fall > budget for fall in falls)}


def purification_figures(answers: Sequence[tuple[int, Reply]], labels: Sequence[str]) -> Mapping[str, Json]:
    """By true class: how many texts were purified, and how many answers that mended and broke."""
    purified = [(truth, reply) for truth, reply in answers if reply.before is not None]
    return {
        name: {
            "purified": sum(truth == place for truth, _ in purified),
            "mended": sum(truth == place == reply.label != reply.before for truth, reply in purified),
            "broke": sum(truth == place == reply.before != reply.label for truth, reply in purified),
        }
        for place, name in enumerate(labels)
    }


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
