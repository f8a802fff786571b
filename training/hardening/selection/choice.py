"""Choosing how much of the hardening to keep."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mc2f.common.progress import say
from mc2f.training.data.sign_test import beyond_chance
from mc2f.training.data.splits import Labelled
from mc2f.training.hardening.selection.trials import Marks, Trials


@dataclass(frozen=True)
class Candidate:
    """The classifier with a `share` of the hardening, its `marks`, and the `fault` for which it was refused."""

    share: float
    marks: Marks
    fault: str | None = None


@dataclass(frozen=True)
class Choice:
    """The `plain` classifier, and the blends that were `tried`, most hardened first."""

    plain: Candidate
    tried: list[Candidate]

    @property
    def kept(self) -> Candidate:
        return next((candidate for candidate in self.tried if candidate.fault is None), self.plain)


def choose(keep: Callable[[float], None], shares: Sequence[float], trials: Trials, max_clean_loss: float) -> Choice:
    """`keep` the first of the `shares` of hardening that does no harm in the `trials`, or else none of it.

    `max_clean_loss` is in points of accuracy.
    """
    say(f"Checking the hardening on {len(trials.clean)} held-out texts.")
    keep(0)
    choice = Choice(Candidate(0, trials.mark()), [])
    for share in shares:
        keep(share)
        marks = trials.mark()
        fault = next(_faults(choice.plain.marks, marks, trials, max_clean_loss), None)
        choice.tried.append(Candidate(share, marks, fault))
        if fault is None:
            return choice
    keep(0)
    return choice


def _faults(plain: Marks, marks: Marks, trials: Trials, limit: float) -> Iterator[str]:
    """The user's `limit` holds strictly for all the clean texts. On a few texts, a loss must also be beyond chance."""
    if (loss := _loss(plain.clean, marks.clean)) > limit:
        yield f"it costs {loss:.1f} points of clean accuracy, over --max-clean-loss {limit:g}"
    kinds = {
        "clean": (trials.clean, plain.clean, marks.clean),
        "joined": (trials.joined, plain.joined, marks.joined),
        "foreign": (trials.foreign, plain.foreign, marks.foreign),
    }
    for kind, (examples, *both) in kinds.items():
        for labels in dict.fromkeys(labels for _, labels in examples):
            before, after = (_of_class(labels, examples, each) for each in both)
            if _loss(before, after) > limit and _really_worse(before, after):
                name = " and ".join(repr(trials.model.labels[label]) for label in labels) or "no label"
                yield f"of {len(after)} {kind} texts with {name} it gets {sum(after)} right, against {sum(before)}"
    if sum(marks.attacked) < sum(plain.attacked):
        yield "it does worse under attack"
    if sum(marks.unseen) < sum(plain.unseen):
        yield "it does worse under swaps that it was not trained on"


def _of_class(labels: tuple[int, ...], examples: Sequence[Labelled], marks: Sequence[bool]) -> list[bool]:
    return [mark for example, mark in zip(examples, marks, strict=True) if example.labels == labels]


def _loss(before: Sequence[bool], after: Sequence[bool]) -> float:
    return 100 * (sum(before) - sum(after)) / max(len(before), 1)


def _really_worse(before: Sequence[bool], after: Sequence[bool]) -> bool:
    changed = [new for old, new in zip(before, after, strict=True) if old != new]
    return beyond_chance(changed.count(False), changed.count(True))
