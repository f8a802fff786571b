"""Patching a head until the whole defence gives each corrected text its labels."""

import math
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from random import Random

import torch
from torch import Tensor

from mc2f.common.progress import progress
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import POOLED
from mc2f.models.classifier.rows import Row
from mc2f.models.classifier.task import Task
from mc2f.models.defender import Defender
from mc2f.models.manifold.srcnf import Manifold
from mc2f.training.correction.patcher import Patcher
from mc2f.training.data.splits import Labelled


@dataclass(frozen=True)
class _Round:
    """A row whose right answer is nearer to turning than `safe` is patched to lead by `margin`, both in log-odds.

    Follow-up rows are patched where they add a guarded label or, in a `thorough` round, give any wrong one.
    """

    safe: float
    margin: float
    thorough: bool = False


# Each round takes only the corrections that are still wrong. A margin of 3 is a confident answer, which stands.
_ROUNDS = (_Round(0.5, 3), _Round(2.5, 3), *(_Round(2.5, margin, thorough=True) for margin in (3, 4, 6, 8)))
_ENOUGH_OTHERS = 500  # to show how far a patch may reach
_HALVES = 6


@dataclass(frozen=True)
class _Rows:
    """The features behind a verdict. Each set of `readings` has the windows of one version of the text, as it was read,
    sent or purified. The `follow_up` rows are passages, unmoved words and the like.
    """

    readings: list[Tensor]
    follow_up: Tensor


@torch.no_grad()
def learn(defender: Defender, manifold: Manifold, corrections: Sequence[Labelled], others: Tensor) -> Head:
    """The `defender`'s head in float32, patched to give the `corrections` their labels.

    Its `manifold` says which texts are alike, and `others` are the features of texts that should keep their labels.
    """
    patcher, task = Patcher(defender.runtime.head, manifold.space, others), defender.task
    windows = [defender.tokenize(text).rows for text, _ in corrections]
    every = _encode(defender, [row for rows in windows for row in rows])
    owners = [labels for (_, labels), rows in zip(corrections, windows, strict=True) for _ in rows]
    waiting = list(corrections)
    for round_ in _ROUNDS:
        patched = with_head(defender, patcher.head)
        with progress("Learning the corrections", len(waiting)) as advance:
            for text, labels in waiting:
                opponents = every[[owner != labels for owner in owners]]
                for features, shift in _changes(_rows(patched, manifold, text), labels, patcher.head, task, round_):
                    reach = _own_reach(defender, patcher, text) if len(others) < _ENOUGH_OTHERS else math.inf
                    patcher.add(features, shift, min([reach, *patcher.distances(features, opponents).tolist()]))
                advance(1)
        verdicts = with_head(defender, patcher.head).classify(text for text, _ in corrections)
        given = [tuple(sorted(map(defender.labels.index, verdict.labels))) for verdict in verdicts]
        if not (waiting := [each for each, labels in zip(corrections, given, strict=True) if each.labels != labels]):
            break
    return patcher.head.to("cpu", torch.float32)


def _own_reach(defender: Defender, patcher: Patcher, text: str) -> float:
    """For want of other texts: half the distance to the nearest of a few rows that have half of the text's tokens."""
    row, random, tokenizer = defender.tokenize(text).rows[0], Random(text), defender.row_maker.tokenizer
    inner = row[len(tokenizer.prefix) : len(row) - len(tokenizer.suffix)]
    halves = (sorted(random.sample(range(len(inner)), len(inner) // 2)) for _ in range(_HALVES))
    rows = [
        (*tokenizer.prefix, *(inner[place] for place in half or [0, 0]), *tokenizer.suffix) for half in halves if inner
    ]
    features = _encode(defender, [row, *rows])
    return min(patcher.distances(features[0], features[1:]).tolist(), default=0) / 2


def with_head(defender: Defender, head: Head) -> Defender:
    """The `defender` with another `head` on the same encoder."""
    runtime = copy(defender.runtime)
    runtime.head = deepcopy(head).double().requires_grad_(False)
    return replace(defender, runtime=runtime)


def _encode(defender: Defender, rows: Sequence[Row]) -> Tensor:
    return defender.runtime.encode(rows)[POOLED]


def _rows(defender: Defender, manifold: Manifold, text: str) -> _Rows:
    item = defender.tokenize(text)
    encoding, stages = defender.begin([item]), []
    while not encoding.done:
        stages.append(encoding.take_all())
        defender.encode({encoding: stages[-1]})
    readings = [_encode(defender, rows) for rows in (item.rows, item.sure_rows, item.raw_rows) if rows]
    (assessed,) = defender.detect(encoding.texts)
    if assessed.needs_solve and assessed.detection:
        thresholds = readings[0].new_tensor([assessed.detection.threshold] * len(readings[0]))
        readings.append(manifold.purify(readings[0], thresholds).features)
    return _Rows(readings, torch.cat([readings[0][:0], *(_encode(defender, rows) for rows in stages[1:])]))


def _changes(
    rows: _Rows, labels: tuple[int, ...], head: Head, task: Task, round_: _Round
) -> Iterator[tuple[Tensor, Tensor]]:
    """Features that need a patch, each with its shift. The patch is added before the next are judged.

    One window suffices for a label, so only the best of a long text is taught it. A wrong label must leave every row.
    """
    for windows in rows.readings:
        logits = head(windows)
        best = {
            label: int(task.margin(logits, torch.full_like(logits[:, 0], label).long()).argmin()) for label in labels
        }
        for index, features in enumerate(windows):
            wanted = [label for label in labels if best[label] == index]
            if (shift := _shift(head(features), labels, wanted, task, round_)).any():
                yield features, shift
    for features in rows.follow_up:
        logits = head(features)
        wrong = set(task.given(logits.cpu().numpy())) - set(labels)
        if wrong if round_.thorough else wrong & set(task.guarded(len(logits))):
            yield features, _shift(logits, labels, [], task, round_)


def _shift(logits: Tensor, labels: tuple[int, ...], wanted: Sequence[int], task: Task, round_: _Round) -> Tensor:
    """What takes one row's `logits` to the `wanted` labels, and away from all that are not in `labels`."""
    every = torch.arange(len(logits), device=logits.device)
    against, shift = task.margin(logits.expand(len(logits), -1), every), torch.zeros_like(logits)
    if task.exclusive:
        (label,) = labels
        if task.given(logits.cpu().numpy()) != labels or against[label] > -round_.safe:
            odds = [abs(math.log(value) - math.log(max(1 - value, 1e-9))) for value in task.thresholds.values()]
            shift[label] = (against[label] + round_.margin + max(odds, default=0)).clamp(min=1)
        return shift
    for label, odds_against in enumerate(against.tolist()):
        if label in wanted and odds_against > -round_.safe:
            shift[label] = odds_against + round_.margin
        elif label not in labels and odds_against < round_.safe:
            shift[label] = odds_against - round_.margin
    return shift
