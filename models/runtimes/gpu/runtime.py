"""What every runtime on a GPU does, and the one that runs on torch."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from mc2f.models.classifier.families import anatomy_of
from mc2f.models.classifier.network import FEATURES, Classifier, Encoder, Features
from mc2f.models.classifier.rows import Row, pad, pad_to_fixed_shape
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import EncoderRuntime, UnfitRuntime
from mc2f.models.runtimes.gpu.device import cause, turn
from mc2f.models.runtimes.gpu.graphs import Graphed

# Not cuDNN's, which builds a plan for each new shape, nor flash attention, which takes no mask.
_ATTENTION = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class GpuRuntime(EncoderRuntime):
    """Queues all passes, and waits for the GPU once, when it fetches their features."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """Queue one pass: ids and mask (2, rows, tokens) -> the `FEATURES` side by side in float32, on the GPU."""

    def padded(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        return pad(rows)

    def run(self, rows: Sequence[Row]) -> Features:
        return self.run_all([rows])[0]

    @torch.no_grad()
    def run_all(self, batches: Sequence[Sequence[Row]]) -> list[Features]:
        sizes, outputs = list(map(len, batches)), []
        try:
            with turn():
                for rows in batches:
                    inputs = torch.stack(self.padded(rows)).pin_memory().to(self.device, non_blocking=True)
                    outputs.append(self.forward(inputs)[: len(rows)])
                features = torch.cat(outputs).cpu()
        except RuntimeError as error:
            raise UnfitRuntime(f"{self.name} in {self.precision} fails on the GPU ({cause(error)})") from error
        pooled = next(self.head.parameters()).shape[1]  # in some families it is not as wide as a layer
        return [dict(zip(FEATURES, part.tensor_split([pooled], dim=1), strict=True)) for part in features.split(sizes)]


class TorchGpuRuntime(GpuRuntime):
    """It has a copy of the encoder, since a CUDA graph holds the addresses of the weights."""

    name = Runtime.TORCH

    def __init__(self, classifier: Classifier, precision: Precision) -> None:
        super().__init__(classifier.head, Device.CUDA, precision, pads=classifier.encoder.ignores_padding)
        encoder = deepcopy(classifier.encoder).eval().requires_grad_(False)
        self._window = encoder.most_tokens
        # Other families may ask the host in mid-pass, and a failed capture leaks its memory.
        self._graphed = encoder.pooling != "model" and anatomy_of(encoder.backbone) is not None
        with turn():
            encoder.to(self.device, torch.float16 if precision is Precision.FP16 else torch.float32)
            eager = partial(_features, encoder)
            self._forward: Callable[[Tensor], Tensor] = Graphed(eager) if self._graphed else eager

    def padded(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        return pad_to_fixed_shape(rows, self._window) if self._graphed else pad(rows)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)


def _features(encoder: Encoder, inputs: Tensor) -> Tensor:
    with sdpa_kernel(_ATTENTION):
        features = encoder(*inputs)
    return torch.cat([features[name].float() for name in FEATURES], dim=1)
