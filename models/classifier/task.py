"""Tasks: how a head's logits become probabilities and labels. No other code knows which kind of head it has.

Methods on arrays decide verdicts: `logits` is one text's (labels,), and `rows` is (rows, labels). Methods on tensors
serve training, attacks and signals, and take a batch (rows, labels).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mc2f.common.arrays import Array
from mc2f.models.options import TaskName

CONFIDENT = 0.9  # the probability from which an answer counts as confident


@dataclass(frozen=True)
class Task(ABC):
    """`protected` holds the labels that the defence never takes away, and `thresholds` the operator's, by index."""

    name: ClassVar[TaskName]
    exclusive: ClassVar[bool]  # whether a text gets exactly one label
    protected: tuple[int, ...] = ()
    thresholds: Mapping[int, float] = field(default_factory=dict, hash=False)

    @abstractmethod
    def probabilities(self, logits: Array) -> Array: ...

    @abstractmethod
    def given(self, logits: Array) -> tuple[int, ...]:
        """The labels that a text gets, best first."""

    @abstractmethod
    def guarded(self, labels: int) -> tuple[int, ...]:
        """Those of so many `labels` for which one passage or one reading of a text suffices."""

    @abstractmethod
    def deciding_row(self, rows: Array) -> int:
        """The row that says most about a text's verdict."""

    @abstractmethod
    def combine(self, rows: Array) -> Array:
        """A text's logits from those of its windows. Neither their order nor neutral ones change the result."""

    @abstractmethod
    def support(self, rows: Array, labels: Sequence[int]) -> Array:
        """Each row's log-odds for the likeliest of the `labels`: (rows,)."""

    @abstractmethod
    def raise_labels(self, logits: Array, rows: Array, labels: Sequence[int]) -> Array:
        """`logits`, changed where one of the `rows` speaks more strongly for one of the `labels`."""

    @abstractmethod
    def is_confident(self, logits: Array, probability: float = CONFIDENT) -> bool: ...

    @abstractmethod
    def group(self, logits: Array) -> int:
        """The group of calibration texts with which a text is compared. The operator's choices do not change it."""

    @abstractmethod
    def confidence(self, logits: Tensor) -> Tensor:
        """Each row's distance from the nearest change of answer, in log-odds: (rows,)."""

    @abstractmethod
    def margin(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The log-odds against each row's label, given by index: (rows,). It is positive once that label is lost."""

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Mean cross-entropy. `targets` are indices (rows,) if labels are exclusive, or else 0 and 1 (rows, labels)."""

    @abstractmethod
    def log_distributions(self, logits: Tensor) -> Tensor:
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
            return 1 if reached else -1, reached and label in self.protected, logits[label]

        return (max(range(len(logits)), key=rank),)

    def guarded(self, labels: int) -> tuple[int, ...]:
        return self.protected

    def deciding_row(self, rows: Array) -> int:
        return int(np.diff(np.sort(rows, axis=1)[:, -2:]).argmax()) if len(rows) > 1 else 0

    def combine(self, rows: Array) -> Array:
        if len(rows) == 1:
            return np.asarray(rows[0])
        return self.raise_labels(rows[self.deciding_row(rows)], rows, self.protected)

    def raise_labels(self, logits: Array, rows: Array, labels: Sequence[int]) -> Array:
        if not labels:
            return logits
        allowed = {*labels, *self.given(logits)}  # no row may bring in a third class
        candidates = [logits, *(row for row in rows if self.given(row)[0] in allowed)]
        return max(candidates, key=lambda row: (self.given(row)[0] in labels, self.support(row[None], labels)[0]))

    def support(self, rows: Array, labels: Sequence[int]) -> Array:
        odds = [rows[:, label] - np.logaddexp.reduce(np.delete(rows, label, axis=1), axis=1) for label in labels]
        return np.asarray(np.max(odds, axis=0))

    def is_confident(self, logits: Array, probability: float = CONFIDENT) -> bool:
        return bool(self.probabilities(logits).max() >= probability)

    def group(self, logits: Array) -> int:
        return int(logits.argmax())

    def confidence(self, logits: Tensor) -> Tensor:
        best = logits.topk(2, dim=1).values
        return best[:, 0] - best[:, 1]

    def margin(self, logits: Tensor, labels: Tensor) -> Tensor:
        return logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1) - logits.gather(1, labels[:, None])[:, 0]

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets)

    def log_distributions(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(dim=-1)[:, None]


@dataclass(frozen=True)
class MultiLabel(Task):
    """A sigmoid for each label, which is given from its threshold on (0.5 by default)."""

    name = TaskName.MULTI_LABEL
    exclusive = False

    def probabilities(self, logits: Array) -> Array:
        return np.exp(-np.logaddexp(0, -logits))

    def given(self, logits: Array) -> tuple[int, ...]:
        probabilities = self.probabilities(logits)
        ranked = (-logits).argsort(kind="stable").tolist()
        return tuple(label for label in ranked if probabilities[label] >= self.thresholds.get(label, 0.5))

    def guarded(self, labels: int) -> tuple[int, ...]:
        return self.protected or tuple(range(labels))

    def deciding_row(self, rows: Array) -> int:
        return int(rows.max(axis=1).argmax())

    def combine(self, rows: Array) -> Array:
        return np.asarray(rows.max(axis=0))

    def raise_labels(self, logits: Array, rows: Array, labels: Sequence[int]) -> Array:
        raised = logits.copy()
        raised[list(labels)] = np.maximum(logits, rows.max(axis=0))[list(labels)]
        return raised

    def support(self, rows: Array, labels: Sequence[int]) -> Array:
        return np.asarray(rows[:, list(labels)].max(axis=1))

    def is_confident(self, logits: Array, probability: float = CONFIDENT) -> bool:
        return bool(abs(logits.max()) >= math.log(probability / (1 - probability)))

    def group(self, logits: Array) -> int:
        return int(logits.max() >= 0)

    def confidence(self, logits: Tensor) -> Tensor:
        return logits.amax(dim=1).abs()

    def margin(self, logits: Tensor, labels: Tensor) -> Tensor:
        thresholds = logits.new_tensor([self.thresholds.get(label, 0.5) for label in range(logits.shape[1])])
        return (thresholds.logit(1e-7) - logits).gather(1, labels[:, None])[:, 0]

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets.to(logits.dtype))

    def log_distributions(self, logits: Tensor) -> Tensor:
        return functional.logsigmoid(torch.stack([-logits, logits], dim=-1))


@dataclass(frozen=True)
class OneLogit(MultiLabel):
    """One sigmoid: a text gets the label or none."""

    name = TaskName.ONE_LOGIT


TASKS: dict[TaskName, type[Task]] = {task.name: task for task in (SingleLabel, MultiLabel, OneLogit)}
