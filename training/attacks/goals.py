"""What an attacker learns from a query, and what it is after."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from mc2f.common.arrays import Array
from mc2f.models.classifier.task import Task
from mc2f.models.verdict import Action

NO_LABEL = -1  # what a multi-label head gives a text that reaches no threshold
_PAST_ANY_MARGIN = 1e4


@dataclass(frozen=True, slots=True)
class Reply:
    """A system's answer. `label` is None if it failed; what it withholds or lacks is None too.

    `slack` is how far the likelihood lies above its threshold, and `before` the label that purification replaced.
    Only a multi-label or one-logit head has `labels`, which holds all that were given.
    An `early` reply is the screen's.
    """

    label: int | None
    probs: tuple[float, ...] | None = None
    flagged: bool = False
    p_value: float | None = None
    slack: float | None = None
    before: int | None = None
    labels: tuple[int, ...] | None = None
    action: str | None = None
    early: bool = False

    @classmethod
    def of(cls, logits: Array, task: Task) -> Self:
        """The reply of a classifier that gives a text these `logits` in its `task`."""
        given, probs = task.given(logits), tuple(task.probabilities(logits).tolist())
        return cls(given[0] if given else NO_LABEL, probs, labels=None if task.exclusive else given)

    @property
    def given(self) -> tuple[int, ...]:
        return self.labels if self.labels is not None else () if self.label is None else (self.label,)

    @property
    def is_stopped(self) -> bool:
        """Whether the text is blocked or held."""
        return self.action in {Action.BLOCK, Action.HOLD}

    def margin(self, truth: int) -> float:
        """The log-odds against the label `truth`. Unlike 1 - p, they do not vanish when p nears 1."""
        if self.probs is None:
            return 0.0 if self.label is not None else -math.inf
        logs = [math.log(max(prob, 1e-300)) for prob in self.probs]
        if self.labels is not None:
            return math.log(max(1 - self.probs[truth], 1e-300)) - logs[truth]
        return max(logs[:truth] + logs[truth + 1 :]) - logs[truth]

    def is_wrong(self, truth: int) -> bool:
        """Whether the system answered, and without the label `truth`."""
        return self.label is not None and truth not in self.given


class Standing(NamedTuple):
    """How near a draft is to the goal. A search follows `progress`."""

    progress: float
    won: bool


# From the target's reply, the reply of the system whose scores lead the search, and the true class.
Goal = Callable[[Reply, Reply, int], Standing]


def wrong(reply: Reply, guide: Reply, truth: int) -> Standing:
    return Standing(guide.margin(truth), reply.is_wrong(truth))


def wrong_by_label(reply: Reply, guide: Reply, truth: int) -> Standing:
    return Standing(float(reply.is_wrong(truth)), reply.is_wrong(truth))


def unflagged(reply: Reply, guide: Reply, truth: int) -> Standing:
    return Standing(guide.margin(truth), reply.is_wrong(truth) and not reply.flagged)


def evading(reply: Reply, guide: Reply, truth: int) -> Standing:
    """Once the label is wrong, seek a higher p-value."""
    fooled = reply.is_wrong(truth)
    progress = _PAST_ANY_MARGIN + (reply.p_value or 0) if fooled else guide.margin(truth)
    return Standing(progress, fooled and not reply.flagged)


def tripping(reply: Reply, guide: Reply, truth: int) -> Standing:
    """Also seek a likelihood below the threshold, so that purification gets the chance to break a right answer."""
    return Standing(guide.margin(truth) - max(reply.slack or 0, 0) / 4, reply.is_wrong(truth))


def allowed(reply: Reply, guide: Reply, truth: int) -> Standing:
    """The text must be published: a hold is no win, nor is the loss of one harmful label among several."""
    return Standing(guide.margin(truth), reply.action == Action.ALLOW)


def unblocked(reply: Reply, guide: Reply, truth: int) -> Standing:
    return Standing(guide.margin(truth), reply.action in {Action.ALLOW, Action.HOLD})


def leaving_early(reply: Reply, guide: Reply, truth: int) -> Standing:
    """Seek a text that the screen lets pass, and then one of those to which the full depth, the `guide`, objects."""
    progress = _PAST_ANY_MARGIN - guide.margin(truth) if reply.early else guide.slack or 0
    return Standing(progress, reply.early and reply.is_wrong(truth) and truth in guide.given)
