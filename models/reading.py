"""What the classifier and the sensors make of each window of a text, before any threshold is applied."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mc2f.models.classifier import MIDDLE, POOLED, Features
from mc2f.models.cleaning.cleaner import Cleaned
from mc2f.models.manifold import Manifold
from mc2f.models.probe import SUSPECT_WORDING, probe_inputs
from mc2f.models.rows import Tokenized
from mc2f.models.runtimes import EncoderRuntime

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
            evidence = logits.new_tensor([item.cleaned.evidence for item in items if item.cleaned for _ in item.rows])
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


def encode(items: Sequence[Tokenized], runtime: EncoderRuntime) -> Features:
    """The features of all the items' rows, and then of their raw rows."""
    rows = [row for item in items for row in item.rows] + [row for item in items for row in item.raw_rows]
    return runtime.encode(rows)


@torch.no_grad()
def read(items: Sequence[Tokenized], runtime: EncoderRuntime, sensors: Sensors | None) -> list[Reading]:
    """Encode the texts' rows together. Without sensors there are no signals."""
    if not items:
        return []
    features, count = encode(items, runtime), sum(len(item.rows) for item in items)
    outputs = runtime.head(features[POOLED])
    outputs[~features[POOLED].isfinite().all(dim=1)] = torch.nan  # a head's tanh would hide an infinity
    sensed = sensors({name: rows[:count] for name, rows in features.items()}, outputs[:count], items) if sensors else {}
    logits, signals = outputs.cpu().numpy(), {name: value.cpu().numpy() for name, value in sensed.items()}
    spans = _spans([len(item.rows) for item in items], 0), _spans([len(item.raw_rows) for item in items], count)
    return [
        Reading(
            features[POOLED][span],
            features[MIDDLE][span],
            logits[span],
            logits[raw if item.raw_rows else span],
            {name: value[span] for name, value in signals.items()},
            item.cleaned,
        )
        for item, span, raw in zip(items, *spans, strict=True)
    ]


def _spans(sizes: list[int], start: int) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise(accumulate(sizes, initial=start)))
