"""A runtime with a memory, for offline work that meets the same rows again and again."""

import numpy as np
from numpy.typing import NDArray

from mc2f.models.classifier.head import FEATURES, Features
from mc2f.models.classifier.rows import Row
from mc2f.models.runtimes import EncoderRuntime, Paused
from mc2f.models.runtimes.base import Batch, tokens_of

_REMEMBERED_ROWS = 40_000


class SharedRuntime(EncoderRuntime):
    """Encodes a row once, whichever system asks: the reader maps many texts to one row, and leaves most alone."""

    def __init__(self, inner: EncoderRuntime, earlier: EncoderRuntime | None = None) -> None:
        """An `earlier` runtime of the same weights, perhaps with fewer tokens, hands on what it remembers."""
        super().__init__(inner.head, inner.device, inner.precision, layers=inner.layers, stop=inner.stop)
        self.name, self._inner = inner.name, inner
        self._features: dict[Row, NDArray[np.float32]] = earlier._features if isinstance(earlier, SharedRuntime) else {}

    def encode(self, rows: Batch) -> Features:
        return {name: values.astype(float) for name, values in self.run(rows).items()}

    def pause(self, rows: Batch) -> list[Paused]:
        return self._inner.pause(rows)

    def run(self, batch: Batch) -> Features:
        if len(self._features) > _REMEMBERED_ROWS:
            self._features = dict(list(self._features.items())[_REMEMBERED_ROWS // 2 :])
        if new := {tokens_of(row): row for row in batch if tokens_of(row) not in self._features}:
            features = self._inner.encode(list(new.values()))
            by_row = np.stack([features[name] for name in FEATURES], 1, dtype=np.float32)
            self._features.update(zip(new, by_row, strict=True))
        stacked = np.stack([self._features[tokens_of(row)] for row in batch])
        return dict(zip(FEATURES, stacked.swapaxes(0, 1), strict=True))
