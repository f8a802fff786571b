"""The encoder in eager torch."""

import torch
from torch import Tensor

from mc2f.models.classifier import Classifier, Features
from mc2f.models.runtimes.base import EncoderRuntime


class TorchRuntime(EncoderRuntime):
    name = "torch"

    def __init__(self, classifier: Classifier, device: str) -> None:
        super().__init__(classifier.head, device)
        self._encoder = classifier.encoder.to(device).eval()

    @torch.no_grad()
    def run(self, ids: Tensor, mask: Tensor) -> Features:
        features = self._encoder(ids.to(self.device), mask.to(self.device))
        # A first-token feature is a view that would keep the whole last layer alive.
        return {name: feature.clone() for name, feature in features.items()}
