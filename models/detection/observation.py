"""What the classifier and the sensors make of each window of a text, before any threshold is applied."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mc2f.models.classifier.network import MIDDLE, POOLED, Features
from mc2f.models.detection.probe import SUSPECT_WORDING, probe_inputs
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.text.reader.cleaner import Cleaned
from mc2f.models.text.rows import Tokenized

Array = NDArray[np.float64]


class Sensors(nn.Module):
    """All that turns features into named signals, of which higher is more suspicious."""

    def __init__(self, manifold: Manifold, probe: nn.Linear | None = None) -> None:
        super().__init__()
        self.manifold = manifold
        self.probe = probe

    def forward(self, features: Features, logits: Tensor, items: Sequence[Tokenized]) -> dict[str, Tensor]:
        signals = self.manifold.signals(features[POOLED])
        if self.probe is not None:
            evidence = logits.new_tensor(
                [item.cleaned.evidence for item in items if item.cleaned for _ in item.all_rows]
            )
            signals[SUSPECT_WORDING] = self.probe(probe_inputs(features[MIDDLE], logits, evidence))[:, 0]
        return signals


@dataclass(frozen=True)
class Reading:
    """One text: the features are (windows, hidden), `logits` (windows, classes), and each signal (windows,).

    `raw_logits` are those of the item's raw rows if it has any, and otherwise the same as `logits`.
    """

    features: Tensor
    middle: Tensor
    logits: Array
    raw_logits: Array
    signals: dict[str, Array]
    cleaned: Cleaned | None

    @property
    def windows(self) -> int:
        return len(self.logits)

    @property
    def predicted(self) -> int:
        return int(deciding_logits(self.logits).argmax())

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.logits).all() and np.isfinite(self.raw_logits).all())


def deciding_window(logits: Array, protected: Collection[int] = ()) -> int:
    """The window that speaks for a text: the surest, among those with a protected label if there are any.

    Unlike a mean, this does not let neutral padding dilute the one passage that decides.
    """
    if len(logits) == 1:
        return 0
    ranked = np.sort(logits, axis=1)
    guarded = np.isin(logits.argmax(axis=1), list(protected))
    return int(np.lexsort((ranked[:, -1] - ranked[:, -2], guarded))[-1])


def deciding_logits(logits: Array, protected: Collection[int] = ()) -> Array:
    deciding: Array = logits[deciding_window(logits, protected)]
    return deciding


@torch.no_grad()
def read(
    items: Sequence[Tokenized], runtime: EncoderRuntime, sensors: Sensors | None, features: Features | None = None
) -> list[Reading]:
    """Encode all the texts' rows together, unless their `features` are given. Without sensors there are no signals."""
    if not items:
        return []
    features = features or runtime.encode([row for item in items for row in item.all_rows])
    outputs = runtime.head(features[POOLED])
    outputs[~features[POOLED].isfinite().all(dim=1)] = torch.nan  # a head's tanh would hide an infinity
    sensed = sensors(features, outputs, items) if sensors else {}
    logits, signals = outputs.cpu().numpy(), {name: value.cpu().numpy() for name, value in sensed.items()}
    readings, first = [], 0
    for item in items:
        own, end = slice(first, first + len(item.rows)), first + len(item.all_rows)
        raw = slice(own.stop, end) if item.raw_rows else own
        own_signals = {name: value[own] for name, value in signals.items()}
        readings.append(
            Reading(features[POOLED][own], features[MIDDLE][own], logits[own], logits[raw], own_signals, item.cleaned)
        )
        first = end
    return readings
