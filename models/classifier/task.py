"""Tasks: how a head's logits become probabilities and labels. No other code knows which kind of head it has.

Methods on arrays decide verdicts: `logits` is one text's (labels,), and `rows` is (rows, labels). Methods on values
serve training, attacks and signals, and take a batch (rows, labels). The last two of them need torch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from mc2f.common.arrays import Array, Values, library_of, like
from mc2f.models.options import TaskName

CONFIDENT = 0.9  # the probability from which an answer counts as confident


@dataclass(frozen=True)
class Task(ABC):
    """`harmful` holds the labels that block a text, and `thresholds` the operator's, by index."""

    name: ClassVar[TaskName]
    exclusive: ClassVar[bool]  # whether a text gets exactly one label
    harmful: tuple[int, ...] = ()
    thresholds: Mapping[int, float] = field(default_factory=dict, hash=False)

    @abstractmethod
    def probabilities(self, logits: Array) -> Array: ...

    @abstractmethod
    def given(self, logits: Array) -> tuple[int, ...]:
        """The labels that a text gets, best first."""

    @abstractmethod
    def deciding_row(self, rows: Array) -> int:
        """The row that says most about a text's verdict."""

    @abstractmethod
    def raised(self, logits: Array, rows: Array) -> Array:
        """`logits`, but where one of the `rows` speaks more strongly for a harmful label. No such label is lost."""

    @abstractmethod
    def log_odds(self, rows: Array) -> Array:
        """The log-odds of each label in each of the `rows`: (rows, labels)."""

    def combine(self, rows: Array) -> Array:
        """A text's logits from the `rows` of its windows. Neither their order nor neutral ones change the result."""
        return np.asarray(rows[0]) if len(rows) == 1 else self._combine(rows)

    def _combine(self, rows: Array) -> Array:
        return self.raised(rows[self.deciding_row(rows)], rows)

    def harm(self, rows: Array) -> Array:
        """How far each of the `rows` lies past the threshold of its strongest harmful label, in log-odds: (rows,)."""
        return np.asarray(self.harms(rows).max(axis=1))

    def harms(self, rows: Array) -> Array:
        """The `harm` of each label in each of the `rows`: (rows, labels). A harmless label's is minus infinity."""
        return self.log_odds(rows) - self._harmful_cuts(rows.shape[1])

    def _harmful_cuts(self, labels: int) -> Array:
        """The `cuts` of so many `labels`, with those of the harmless ones out of reach. Each text needs them."""
        if labels not in self._known_cuts:
            self._known_cuts[labels] = np.where(np.isin(range(labels), self.harmful), self.cuts(labels), np.inf)
        return self._known_cuts[labels]

    @cached_property
    def _known_cuts(self) -> dict[int, Array]:
        return {}

    def cuts(self, labels: int) -> Array:
        """The threshold of each of so many `labels`, in log-odds."""
        cuts = np.zeros(labels)
        for label, threshold in self.thresholds.items():
            cuts[label] = math.log(threshold / max(1 - threshold, 1e-16))
        return cuts

    def blocks(self, logits: Array) -> bool:
        """Whether a text with these `logits` gets a harmful label."""
        return not set(self.harmful).isdisjoint(self.given(logits))

    @abstractmethod
    def is_confident(self, logits: Array, probability: float = CONFIDENT) -> bool: ...

    @abstractmethod
    def group(self, logits: Array) -> int:
        """The group of calibration texts with which a text is compared. The operator's choices do not change it."""

    @abstractmethod
    def confidence(self, logits: Values) -> Values:
        """Each row's distance from the nearest change of answer, in log-odds: (rows,)."""

    @abstractmethod
    def margin(self, logits: Values, labels: Values) -> Values:
        """The log-odds against each row's label, given by index: (rows,). It is positive once that label is lost."""

    @abstractmethod
    def loss(self, logits: Values, targets: Values) -> Values:
        """Mean cross-entropy. `targets` are indices (rows,) if labels are exclusive, or else 0 and 1 (rows, labels)."""

    @abstractmethod
    def log_distributions(self, logits: Values) -> Values:
        """The log-probabilities of each independent choice that the head makes: (rows, choices, outcomes)."""


@dataclass(frozen=True)
class SingleLabel(Task):
    """A softmax over classes. A class with a threshold is given exactly when it reaches that threshold."""

    name = TaskName.SINGLE_LABEL
    exclusive = True

    def probabilities(self, logits: Array) -> Array:
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        probabilities: Array = odds / odds.sum(axis=-1, keepdims=True)
        return probabilities

    def given(self, logits: Array) -> tuple[int, ...]:
        if not self.thresholds:
            return (int(logits.argmax()),)
        probabilities = self.probabilities(logits)

        def rank(label: int) -> tuple[int, bool, float]:
            if label not in self.thresholds:
                return 0, False, logits[label]
            reached = probabilities[label] >= self.thresholds[label]
            return 1 if reached else -1, reached and label in self.harmful, logits[label]

        return (max(range(len(logits)), key=rank),)

    def deciding_row(self, rows: Array) -> int:
        return int(np.diff(np.sort(rows, axis=1)[:, -2:]).argmax()) if len(rows) > 1 else 0

    def raised(self, logits: Array, rows: Array) -> Array:
        if not self.harmful:
            return logits
        # A harmful label stands, and no row may turn one harmless class into another.
        allowed = {*self.given(logits), *(() if self.blocks(logits) else self.harmful)}
        candidates = [logits, *(row for row in rows if self.given(row)[0] in allowed)]
        return max(candidates, key=lambda row: (self.blocks(row), self.harm(row[None])[0]))

    def log_odds(self, rows: Array) -> Array:
        others = np.where(np.eye(rows.shape[1], dtype=bool), -np.inf, rows[:, None])
        return np.asarray(rows - np.logaddexp.reduce(others, axis=2))

    def is_confident(self, logits: Array, probability: float = CONFIDENT) -> bool:
        return bool(self.probabilities(logits).max() >= probability)

    def group(self, logits: Array) -> int:
        return int(logits.argmax())

    def confidence(self, logits: Values) -> Values:
        return -self.margin(logits, logits.argmax(axis=1))

    def margin(self, logits: Values, labels: Values) -> Values:
        library = library_of(logits)
        is_own = library.arange(logits.shape[1], device=logits.device) == labels[:, None]
        return library.amax(library.where(is_own, -math.inf, logits), axis=1) - _own(logits, labels)

    def loss(self, logits: Values, targets: Values) -> Values:
        return library_of(logits).nn.functional.cross_entropy(logits, targets)

    def log_distributions(self, logits: Values) -> Values:
        return logits.log_softmax(dim=-1)[:, None]


@dataclass(frozen=True)
class MultiLabel(Task):
    """A sigmoid for each label, which is given from its threshold on (0.5 by default)."""

    name = TaskName.MULTI_LABEL
    exclusive = False

    def probabilities(self, logits: Array) -> Array:
        return np.exp(-np.logaddexp(0, -logits))

    def given(self, logits: Array) -> tuple[int, ...]:
        if not self.thresholds and max(logits.tolist()) < -1:  # as for most texts
            return ()
        probabilities = self.probabilities(logits).tolist()
        reached = [label for label, value in enumerate(probabilities) if value >= self.thresholds.get(label, 0.5)]
        return tuple(sorted(reached, key=lambda label: -logits[label]))

    def deciding_row(self, rows: Array) -> int:
        return int(rows.max(axis=1).argmax())

    def _combine(self, rows: Array) -> Array:
        return np.asarray(rows.max(axis=0))

    def raised(self, logits: Array, rows: Array) -> Array:
        raised, harmful = logits.copy(), list(self.harmful)
        raised[harmful] = np.maximum(logits, rows.max(axis=0))[harmful]
        return raised

    def log_odds(self, rows: Array) -> Array:
        return rows

    def is_confident(self, logits: Array, probability: float = CONFIDENT) -> bool:
        return bool(abs(logits.max()) >= math.log(probability / (1 - probability)))

    def group(self, logits: Array) -> int:
        return int(logits.max() >= 0)

    def confidence(self, logits: Values) -> Values:
        return abs(library_of(logits).amax(logits, axis=1))

    def margin(self, logits: Values, labels: Values) -> Values:
        return _own(like(self.cuts(logits.shape[1]), logits) - logits, labels)

    def loss(self, logits: Values, targets: Values) -> Values:
        return library_of(logits).nn.functional.binary_cross_entropy_with_logits(logits, targets.to(logits.dtype))

    def log_distributions(self, logits: Values) -> Values:
        torch = library_of(logits)
        return torch.nn.functional.logsigmoid(torch.stack([-logits, logits], dim=-1))


@dataclass(frozen=True)
class OneLogit(MultiLabel):
    """One sigmoid: a text gets the label or none."""

    name = TaskName.ONE_LOGIT


def _own(values: Values, labels: Values) -> Values:
    """Each row's entry of the `values` for its one of the `labels`."""
    return values[library_of(values).arange(len(values), device=values.device), labels]


TASKS: dict[TaskName, type[Task]] = {task.name: task for task in (SingleLabel, MultiLabel, OneLogit)}
