"""Patching a head until the whole defence gives each corrected text its labels."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

import numpy as np

from mc2f.common.arrays import Array
from mc2f.common.progress import progress
from mc2f.models.classifier.head import POOLED, Head
from mc2f.models.classifier.rows import Row, TextRows
from mc2f.models.classifier.task import Task
from mc2f.models.defender import Defender
from mc2f.models.manifold.space import Space
from mc2f.models.options import OnFlag
from mc2f.models.verdict import View
from mc2f.training.correction.patcher import Patcher, as_stored

ENOUGH_TO_HOLD = 200  # with fewer, the nearest of them is too far away to show how far a patch may reach


class Lesson(NamedTuple):
    """A tokenized text as an `item`, and the `labels` that it should get, by index."""

    item: TextRows
    labels: tuple[int, ...]


@dataclass(frozen=True)
class _Round:
    """A row whose right answer is nearer to turning than `safe` is patched to lead by `margin`, both in log-odds.

    A part of a text is patched where it adds a harmful label or, in a `thorough` round, give any wrong one.
    """

    safe: float
    margin: float
    thorough: bool = False


# Each round takes only the corrections that are still unlearnt. A margin of 3 is a probability of 0.95.
_ROUNDS = (_Round(0.5, 3), _Round(2.5, 3), *(_Round(2.5, margin, thorough=True) for margin in (3, 4, 6, 8)))
_HALVES = 6
_WHOLE_VIEWS = View.AS_SENT, View.AS_READ, View.WORDS_MOVED


@dataclass(frozen=True)
class _Rows:
    """The features behind a verdict: the windows of each view of the `whole` text, and the rows of its `parts`."""

    whole: list[Array]
    parts: Array


def learn(defender: Defender, space: Space, lessons: Sequence[Lesson], held: Array) -> Head:
    """The `defender`'s head as it will be stored, patched to give the `lessons` their labels.

    The `space` says which texts are alike, and `held` are the features of texts that should keep their labels.
    """
    patcher, task = Patcher(defender.runtime.head, space, held), defender.task
    lessons = [Lesson(replace(item, full_depth=True), labels) for item, labels in lessons]
    every = patcher.points(encode(defender, [row for item, _ in lessons for row in item.rows]))
    owners = [labels for item, labels in lessons for _ in item.rows]
    opponents = {labels: np.array([owner != labels for owner in owners]) for labels in set(owners)}
    for round_ in _ROUNDS:
        patched = with_head(defender, patcher.head)
        if not (waiting := list(_unlearnt(patched, lessons))):
            break
        with progress("Learning the corrections", len(waiting)) as advance:
            for item, labels in waiting:
                reach = _own_reach(defender, patcher, item.rows[0]) if len(held) < ENOUGH_TO_HOLD else math.inf
                for features, shift in _changes(_rows(patched, item), labels, patcher, task, round_):
                    nearest = patcher.distances(features, every)[opponents[labels]].min(initial=reach)
                    patcher.add(features, shift, nearest)
                advance(1)
    return replace(patcher.head, weights={name: as_stored(value) for name, value in patcher.head.weights.items()})


def _unlearnt(defender: Defender, lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """Those of the `lessons` that come out wrong, or so narrowly right that rounding could turn them.

    In shadow the text as sent decides, so both that and the enforced verdict must be right.
    """
    assessed, task = defender.purify(defender.assess([item for item, _ in lessons])), defender.task
    for lesson, each in zip(lessons, assessed, strict=True):
        answers = [defender.decide(each.scored).logits]
        if defender.policy.on_flag is OnFlag.OBSERVE:
            answers.append(task.combine(each.scored.views[View.AS_SENT]))
        if any(_shift(a, lesson.labels, lesson.labels, task, _ROUNDS[0]).any() for a in answers):
            yield lesson


def _own_reach(defender: Defender, patcher: Patcher, row: Row) -> float:
    """For want of other texts: the distance to the nearest of a few rows that have half of this `row`'s tokens."""
    random, tokenizer = Random(0), defender.row_maker.tokenizer
    inner = row[len(tokenizer.prefix) : len(row) - len(tokenizer.suffix)]
    halves = (sorted(random.sample(range(len(inner)), len(inner) // 2)) for _ in range(_HALVES))
    rows = [(*tokenizer.prefix, *(inner[place] for place in half), *tokenizer.suffix) for half in halves if half]
    features = encode(defender, [row, *rows])
    return min(patcher.distances(features[0], patcher.points(features[1:])).tolist(), default=0)


def with_head(defender: Defender, head: Head) -> Defender:
    """The `defender` with another `head` on the same encoder."""
    runtime = copy(defender.runtime)
    runtime.head = head
    return replace(defender, runtime=runtime)


def encode(defender: Defender, rows: Sequence[Row]) -> Array:
    """What the `defender`'s head reads of these `rows`."""
    features: Array = defender.runtime.encode(rows)[POOLED]
    return features


def _rows(defender: Defender, item: TextRows) -> _Rows:
    (assessed,) = defender.assess([item])
    whole = [encode(defender, rows) for view, rows in item.views.items() if view in _WHOLE_VIEWS]
    if assessed.goal is not None and defender.signals:
        goals = np.full(len(assessed.features), assessed.goal)
        whole.append(defender.signals.manifold.purify(assessed.features, goals).features)
    parts = [encode(defender, rows) for view, rows in assessed.scored.rows.items() if view not in _WHOLE_VIEWS]
    return _Rows(whole, np.concatenate([whole[0][:0], *parts]))


def _changes(
    rows: _Rows, labels: tuple[int, ...], patcher: Patcher, task: Task, round_: _Round
) -> Iterator[tuple[Array, Array]]:
    """Features that need a patch, each with its shift. The patch is added before the next are judged.

    One window suffices for a label, so only the best of a long text is taught it. A wrong label must leave every row.
    """
    for windows in rows.whole:
        logits = patcher.head(windows)
        best = {label: int(task.margin(logits, np.full(len(logits), label)).argmin()) for label in labels}
        for index, features in enumerate(windows):
            wanted = [label for label in labels if best[label] == index]
            if (shift := _shift(patcher.head(features), labels, wanted, task, round_)).any():
                yield features, shift
    for features in rows.parts:
        logits = patcher.head(features)
        wrong = set(task.given(logits)) - set(labels)
        if wrong if round_.thorough else wrong & set(task.harmful):
            yield features, _shift(logits, labels, [], task, round_)


def _shift(logits: Array, labels: tuple[int, ...], wanted: Sequence[int], task: Task, round_: _Round) -> Array:
    """What takes one row's `logits` to the `wanted` labels, and away from all that are not in `labels`."""
    against, shift = task.margin(np.tile(logits, (len(logits), 1)), np.arange(len(logits))), np.zeros_like(logits)
    if task.exclusive:
        (label,) = labels
        if task.given(logits) != labels or against[label] > -round_.safe:
            odds = [abs(math.log(value) - math.log(max(1 - value, 1e-9))) for value in task.thresholds.values()]
            shift[label] = max(against[label] + round_.margin + max(odds, default=0), 1)
        return shift
    for label, odds_against in enumerate(against.tolist()):
        if label in wanted and odds_against > -round_.safe:
            shift[label] = odds_against + round_.margin
        elif label not in labels and odds_against < round_.safe:
            shift[label] = odds_against - round_.margin
    return shift
