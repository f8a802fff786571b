"""When a text may leave early. The cuts follow the operator's thresholds, so they are placed when a bundle is loaded.

A *catch* is a text to which the full-depth defence gives a label other than the harmless one. The cuts are lowered
together until only a few of the catches among the calibration texts would leave. How few comes from a
distribution-free tolerance bound (Wilks 1941).
"""

import math
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mc2f.common.arrays import Array
from mc2f.models.classifier.task import Task

# The shares of the catches that may be lost, among ordinary and among rewritten texts, and the confidence in each.
MISS_BOUND, REWRITTEN_MISS_BOUND, CONFIDENCE = 0.01, 0.03, 0.9
# For the first stage and for a later one, which errs less. Traffic drifts and a sample can be lucky, so a cut starts at
# this share of a usual harmless text's distance under the threshold. If need be, it is lowered from there at this pace.
_CLEARANCES, _PACES = (0.7, 0.55), (1, 1 / 3)
_BLATANT = 4.6  # past a threshold, in log-odds


@dataclass(frozen=True)
class ScreenScores:
    """What the screen and the full-depth defence said of calibration texts, of which some were `rewritten`.

    `final` logits are (texts, labels), `estimates` are (depths, texts, labels), and `likelihoods` (depths, texts).
    """

    final: Array
    estimates: Array
    likelihoods: Array
    rewritten: NDArray[np.bool_]


class Early(NamedTuple):
    """A text left after `depth` layers, with this `log_likelihood` and its `p_value`. `threshold` is the least."""

    depth: int
    log_likelihood: float
    p_value: float
    threshold: float


@dataclass(frozen=True)
class Exits:
    """For each of the `depths`: the `cuts` on a text's risk, and the ordinary texts' `likelihoods`, sorted.

    A text's risk is its `watching` task's `harm`. One of more than `most_tokens` is longer than any that set the cuts.
    A risk under `plainly_harmless` is far from every threshold.
    """

    depths: tuple[int, ...]
    cuts: tuple[float, ...]
    likelihoods: Array
    thresholds: tuple[float, ...]
    watching: Task
    most_tokens: int
    plainly_harmless: float

    @classmethod
    def place(
        cls, depths: tuple[int, ...], scores: ScreenScores, task: Task, fpr: float, most_tokens: int
    ) -> Self | None:
        """The exits that the `scores` allow for a `task`, or None if they are too few to show the bounds.

        A text whose early features are among the share `fpr` that is least likely does not leave.
        """
        if (watching := watched(task, scores.final.shape[1])) is None:
            return None
        final, ordinary = watching.harm(scores.final), ~scores.rewritten
        caught = np.array([watching.blocks(logits) for logits in scores.final])
        if not (harmless := final[ordinary & ~caught]).size:
            return None
        usual, kinds = min(float(np.median(harmless)), 0), np.minimum(range(len(depths)), 1)
        highest, paces = usual * np.take(_CLEARANCES, kinds), np.take(_PACES, kinds)
        risks = np.array([watching.harm(estimates) for estimates in scores.estimates[: len(depths)]])
        # How far the cuts must be lowered to keep each text from leaving at any stage.
        needs, lowered = ((highest - risks.T) / paces).max(axis=1), 0.0
        for members, bound in ((ordinary, MISS_BOUND), (scores.rewritten, REWRITTEN_MISS_BOUND)):
            # Where catches are too few, the texts that came nearest make up the number. They are harder to tell.
            size = max(int(caught[members].sum()), fewest_catches(bound))
            if size > members.sum():
                return None
            catches = needs[members][np.lexsort((-final[members], ~caught[members]))[:size]]
            # Blatant catches earn no allowance: a file of abuse that is added to the traffic brings any number of them.
            narrow = max(int((members & caught & (final < _BLATANT)).sum()), fewest_catches(bound))
            lowered = max(lowered, np.sort(catches)[-_spare_catches(narrow, bound)])
        likelihoods = np.sort(scores.likelihoods[: len(depths), ordinary], axis=1)
        thresholds = likelihoods[:, max(math.floor(fpr * (likelihoods.shape[1] + 1)) - 1, 0)]
        cuts, plain = highest - lowered * paces, usual * _CLEARANCES[-1]
        return cls(depths, (*cuts.tolist(),), likelihoods, (*thresholds.tolist(),), watching, most_tokens, plain)

    def leaving(self, stage: int, logits: Array, log_likelihood: float) -> Early | None:
        """How a text with estimated `logits` and a `log_likelihood` leaves at this `stage`, or None if it goes on."""
        if not (log_likelihood >= self.thresholds[stage] and self.watching.harm(logits[None])[0] < self.cuts[stage]):
            return None
        if self.watching.blocks(logits):  # among many classes, one can win far below a probability of a half
            return None
        peers = self.likelihoods[stage]
        p_value = (1 + int(peers.searchsorted(log_likelihood, "right"))) / (len(peers) + 1)
        return Early(self.depths[stage], log_likelihood, p_value, self.thresholds[stage])


def watched(task: Task, labels: int) -> Task | None:
    """The `task` for which any label but the harmless one counts, or None if so many `labels` have no such one."""
    if not task.exclusive:
        return replace(task, harmful=tuple(range(labels))) if task.harmful else None
    return task if len(task.harmful) == labels - 1 else None


def fewest_catches(bound: float) -> int:
    """The fewest catches that can show a screen to lose at most the share `bound`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-bound))


def _spare_catches(size: int, bound: float) -> int:
    """How many of `size` catches may lie at or under a cut: the binomial's quantile at one less the confidence."""
    chances = (
        math.exp(math.log(math.comb(size, lost)) + lost * math.log(bound) + (size - lost) * math.log1p(-bound))
        for lost in range(size + 1)
    )
    return next(lost for lost, total in enumerate(accumulate(chances)) if total > 1 - CONFIDENCE)
