"""What the classifier and the manifold make of each window of a text, before any threshold is applied."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mc2f.models.classifier import POOLED
from mc2f.models.manifold import Manifold
from mc2f.models.rows import Tokenized
from mc2f.models.runtimes import EncoderRuntime

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Reading:
    """One text: `features` is (windows, hidden), `logits` (windows, classes), and each signal (windows,)."""

    features: Tensor
    logits: Array
    signals: dict[str, Array]

    @property
    def windows(self) -> int:
        return len(self.logits)

    @property
    def predicted(self) -> int:
        return int(deciding_logits(self.logits).argmax())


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
def read(items: Sequence[Tokenized], runtime: EncoderRuntime, manifold: Manifold | None) -> list[Reading]:
    """Encode the texts' rows together. Without a manifold there are no signals."""
    if not items:
        return []
    features = runtime.encode([row for item in items for row in item.rows])[POOLED]
    logits = runtime.head(features).cpu().numpy()
    logits[~features.isfinite().all(dim=1).cpu().numpy()] = np.nan  # a head's tanh would hide an infinity
    signals = {name: value.cpu().numpy() for name, value in (manifold.signals(features) if manifold else {}).items()}
    spans = (slice(*ends) for ends in pairwise(accumulate((len(item.rows) for item in items), initial=0)))
    return [
        Reading(features[span], logits[span], {name: value[span] for name, value in signals.items()}) for span in spans
    ]
