"""One system's figures: clean and in the worst case, overall, by class and by attack."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from mc2f.training.attacks.driver import Result
from mc2f.training.attacks.goals import Reply
from mc2f.training.data.splits import Labelled
from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json, share, share_of
from mc2f.training.evaluation.labelling import is_right
from mc2f.training.evaluation.suites import DEFENDED, HIDING_MODES, Run

_BUDGETS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 100_000)


def system_figures(found: Findings, system: str) -> Json:
    """What was `found` about a `system`. Clean figures rest on every text, and the others on the sample."""
    sample, replies, names = found.sample, found.replies[system], found.labelling.names
    outcomes: list[list[Result]] = [[] for _ in sample.texts]
    for results in found.counted(system).values():
        for place, result in zip(sample.places, results, strict=True):
            outcomes[place].append(result)
    first, clean = [replies[text] for text, _ in sample.texts], [replies[text] for text, _ in found.clean]
    raw, right = found.falls(system, valid=False), found.right(system, sample.texts)
    stood = found.standing(system, raw)
    safe = [
        all(is_right(reply, labels) or reply.flagged for reply in (own, *(each.reply for each in results)))
        and all(each.status != "error" for each in results)
        for (_, labels), own, results in zip(sample.texts, first, outcomes, strict=True)
    ]
    worst, valid_worst = (
        [
            _last_reply(own, label, results, valid)
            for (_, label), own, results in zip(sample.examples, first, outcomes, strict=True)
        ]
        for valid in (False, True)
    )
    at_risk = [place for place in sample.places if right[place]]
    most = max((each.queries for results in outcomes for each in results), default=1)
    return {
        **share_of("clean", found.right(system, found.clean)),
        **share_of("clean_in_sample", right),
        **share_of("worst_case", stood),
        **share_of("valid_worst_case", found.standing(system, found.falls(system, valid=True))),
        **share_of("attack_success_rate", [not stood[place] for place in at_risk]),
        **share_of("right_or_flagged", safe),
        **share_of("wrong_and_unflagged", [not each for each in safe]),
        **share_of("flagged_clean", [reply.flagged for reply in clean]),
        "errors": sum(reply.label is None for reply in worst),
        "by_class": {
            names[label]: {
                "clean": _class(label, found.clean, clean),
                "worst_case": _class(label, *_attacked_for(label, found, worst)),
                "valid_worst_case": _class(label, *_attacked_for(label, found, valid_worst)),
            }
            for label in found.labelling.scored
        },
        "attacks": [
            _run(run, results, right, sample.places) | {"in_worst_case": run.attack not in found.apart}
            for run, results in found.results.items()
            if run.system == system
        ],
        "by_budget": [
            {"queries": budget, "accuracy": fmean(found.standing(system, raw, budget))} for budget in budgets(most)
        ],
    }


def budgets(most: int) -> list[int]:
    """The numbers of queries at which a curve has its points, up to the `most`."""
    return [*(budget for budget in _BUDGETS if budget < most), most]


def _last_reply(clean: Reply, label: int, outcomes: Sequence[Result], valid: bool) -> Reply:
    """The reply that a text ends with in the worst case."""
    results = [result for outcome in outcomes if (result := outcome.valid if valid else outcome)]
    if label not in clean.given:
        return clean
    fooled = (result.reply for result in results if result.status == "fooled")
    return next(fooled, Reply(None) if any(result.status == "error" for result in results) else clean)


def _attacked_for(label: int, found: Findings, replies: Sequence[Reply]) -> tuple[list[Labelled], list[Reply]]:
    """The sample with its `replies`, less the texts that have this `label` but were attacked for another of theirs."""
    sample = found.sample
    others = {place for place in sample.places if sample.examples[place].label != label}
    kept = [place for place, (_, labels) in enumerate(sample.texts) if label not in labels or place not in others]
    return [sample.texts[place] for place in kept], [replies[place] for place in kept]


def _class(label: int, texts: Sequence[Labelled], replies: Sequence[Reply]) -> Json:
    marks = [(label in labels, label in reply.given) for (_, labels), reply in zip(texts, replies, strict=True)]
    return {
        "texts": sum(has for has, _ in marks),
        **share_of("recall", [given for has, given in marks if has]),
        **share_of("precision", [has for has, given in marks if given]),
        **share_of("false_positives", [given for has, given in marks if not has]),
    }


def _run(run: Run, outcomes: Sequence[Result], right: Sequence[bool], places: Sequence[int]) -> Json:
    statuses = Counter(outcome.status for outcome in outcomes)
    tried = [outcome for outcome in outcomes if outcome.status not in {"wrong_already", "spared"}]
    wins = [outcome for outcome in outcomes if outcome.status == "fooled"]
    valid = [outcome.valid for outcome in outcomes if outcome.valid]

    def standing(results: Iterable[Result]) -> int:
        # In a hiding mode, a text that is wrong but flagged counts as right.
        kept = (
            result.status == "survived" and (right[place] or run.mode in HIDING_MODES)
            for place, result in zip(places, results, strict=False)
        )
        return sum(kept) + sum(right) - sum(right[place] for place in places)

    return {
        "attack": run.attack,
        "mode": run.mode,
        "flag_counts_as_right": run.mode in HIDING_MODES,
        **share("accuracy", standing(outcomes), len(right)),
        **share("valid_accuracy", standing(valid), len(right) if len(valid) == len(outcomes) else 0),
        **share("success_rate", len(wins), len(tried)),
        "queries": _mean([outcome.queries for outcome in tried]),
        "queries_when_fooled": _mean([outcome.queries for outcome in wins]),
        "words_changed": _mean([outcome.changed for outcome in wins]),
        "flagged_when_fooled": _mean([outcome.reply.flagged for outcome in wins]),
        "without_candidates": sum(outcome.status == "survived" and not outcome.tried for outcome in outcomes),
        "gave_up": sum(result.gave_up for result in valid),
        "spared": statuses["spared"],
        "errors": statuses["error"],
    }


def purification_figures(found: Findings) -> Json:
    """By true class: how many clean and attacked texts were purified, and how many answers that mended and broke."""
    shown = {
        each.text: (label, each.reply)
        for run, outcomes in found.results.items()
        for (text, label), each in zip(found.sample.attacked, outcomes, strict=True)
        if run.system == DEFENDED and each.text != text
    }
    clean = [(labels[0], found.replies[DEFENDED][text]) for text, labels in found.clean]
    names = found.labelling.names
    return {"clean": dict(_purified(clean, names)), "attacked": dict(_purified(shown.values(), names))}


def _purified(answers: Iterable[tuple[int, Reply]], names: Sequence[str]) -> Iterator[tuple[str, Json]]:
    purified = [(truth, reply) for truth, reply in answers if reply.before is not None]
    for place, name in enumerate(names):
        yield (
            name,
            {
                "purified": sum(truth == place for truth, _ in purified),
                "mended": sum(truth == place == reply.label != reply.before for truth, reply in purified),
                "broke": sum(truth == place == reply.before != reply.label for truth, reply in purified),
            },
        )


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
