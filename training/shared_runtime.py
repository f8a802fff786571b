"""A runtime with a memory, for offline work that meets the same rows again and again."""

from collections.abc import Iterable, Sequence

import torch

from mc2f.models.classifier.network import FEATURES, Features
from mc2f.models.classifier.rows import Row
from mc2f.models.runtimes import EncoderRuntime

_REMEMBERED_ROWS = 40_000


class SharedRuntime(EncoderRuntime):
    """Encodes a row once, whichever system asks: the reader maps many texts to one row, and leaves most alone."""

    def __init__(self, inner: EncoderRuntime) -> None:
        super().__init__(inner.head, inner.device, inner.precision)
        self.name, self._inner = inner.name, inner
        self._features: dict[Row, torch.Tensor] = {}

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        return [list(range(len(rows)))]

    def run(self, rows: Sequence[Row]) -> Features:
        if len(self._features) > _REMEMBERED_ROWS:
            self._features = dict(list(self._features.items())[_REMEMBERED_ROWS // 2 :])
        if new := [row for row in dict.fromkeys(rows) if row not in self._features]:
            features = self._inner.encode(new)
            self._features.update(zip(new, torch.stack([features[name] for name in FEATURES], 1).float(), strict=True))
        return dict(zip(FEATURES, torch.stack([self._features[row] for row in rows]).unbind(1), strict=True))
