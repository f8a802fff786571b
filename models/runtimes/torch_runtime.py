"""The encoder in eager torch."""

from collections.abc import Sequence
from copy import deepcopy

import torch

from mc2f.models.classifier.network import Classifier, Features
from mc2f.models.options import Precision, Runtime
from mc2f.models.runtimes.base import EncoderRuntime
from mc2f.models.text.rows import Row, pad, pad_to_fixed_shape


class TorchRuntime(EncoderRuntime):
    name = Runtime.TORCH

    def __init__(self, classifier: Classifier, device: str, precision: Precision = Precision.FP32) -> None:
        super().__init__(classifier.head, device, precision, pads=classifier.encoder.ignores_padding)
        encoder = deepcopy(classifier.encoder).half() if precision is Precision.FP16 else classifier.encoder
        self._encoder = encoder.to(self.device).eval()
        self._window = encoder.most_tokens

    @torch.no_grad()
    def run(self, rows: Sequence[Row]) -> Features:
        padded = pad_to_fixed_shape(rows, self._window) if self.device == "cuda" and self._pads else pad(rows)
        features = self._encoder(*(tensor.to(self.device) for tensor in padded))
        # A first-token feature is a view that would keep the whole last layer alive.
        return {name: feature[: len(rows)].clone() for name, feature in features.items()}
