"""Signals that a text was attacked. To add one, write a `Signal` in a file here and list it in `SIGNALS`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Self

import torch
from torch import Tensor, nn

from mc2f.common.arrays import Array
from mc2f.models.classifier.task import Task
from mc2f.models.detection.signals.base import Signal, Windows
from mc2f.models.detection.signals.density import HighResidual, LowLikelihood
from mc2f.models.detection.signals.probe import SuspectWording
from mc2f.models.manifold.srcnf import Dimensions, Manifold
from mc2f.models.views.scoring import ScoredText

__all__ = ["SIGNALS", "LowLikelihood", "Signal", "Signals", "Windows"]

SIGNALS: dict[str, type[Signal]] = {signal.name: signal for signal in (LowLikelihood, HighResidual, SuspectWording)}


class Signals(nn.Module):
    """A bundle's fitted `signals`, with the `manifold` that some of them read."""

    def __init__(self, manifold: Manifold, signals: Iterable[Signal]) -> None:
        super().__init__()
        self.manifold = manifold
        self._signals = tuple(signals)
        for signal in self._signals:
            self.add_module(signal.name, signal)

    @classmethod
    def restore(cls, dimensions: Dimensions, names: Sequence[str], state: Mapping[str, Tensor]) -> Self:
        """The signals with these `names` and a manifold of these `dimensions`, from a stored `state_dict`."""

        def part(prefix: str) -> dict[str, Tensor]:
            return {key.partition(".")[2]: value for key, value in state.items() if key.partition(".")[0] == prefix}

        manifold = Manifold(dimensions).double().requires_grad_(False)
        manifold.load_state_dict(part("manifold"))
        return cls(manifold, [SIGNALS[name](**part(name)) for name in names])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(signal.name for signal in self._signals)

    def forward(self, windows: Windows) -> dict[str, Tensor]:
        return {signal.name: signal.score(windows, self.manifold) for signal in self._signals}

    @torch.no_grad()
    def measure(self, texts: Sequence[ScoredText], task: Task) -> list[dict[str, Array]]:
        """For each of the encoded `texts`, each signal's score of its windows."""
        if not texts:
            return []
        scores = {name: values.cpu().numpy() for name, values in self(Windows.of(texts, task)).items()}
        ends = pairwise(accumulate((text.windows for text in texts), initial=0))
        return [{name: values[first:last] for name, values in scores.items()} for first, last in ends]
