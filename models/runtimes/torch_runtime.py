"""The encoder in eager torch, on the classifier's own weights. For serving on a GPU, see `gpu/`."""

from collections.abc import Sequence

import torch

from mc2f.models.classifier.network import Classifier, Features
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.options import Precision, Runtime
from mc2f.models.runtimes.base import EncoderRuntime


class TorchRuntime(EncoderRuntime):
    name = Runtime.TORCH

    def __init__(self, classifier: Classifier, device: str) -> None:
        super().__init__(classifier.head, device, Precision.FP32, pads=classifier.encoder.ignores_padding)
        self._encoder = classifier.encoder.to(self.device).eval()

    @torch.no_grad()
    def run(self, rows: Sequence[Row]) -> Features:
        features = self._encoder(*(tensor.to(self.device) for tensor in pad(rows)))
        # A first-token feature is a view that would keep the whole last layer alive.
        return {name: feature.clone() for name, feature in features.items()}
