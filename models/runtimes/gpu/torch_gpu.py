"""Torch on a GPU: in CUDA graphs for a model with an anatomy, and eagerly through transformers for any other."""

from copy import deepcopy

import torch
from torch import Tensor

from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import Classifier, Encoder
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import Batch
from mc2f.models.runtimes.gpu.device import turn
from mc2f.models.runtimes.gpu.graphs import GraphedRuntime
from mc2f.models.runtimes.gpu.passes import GpuRuntime, attention_kernels, side_by_side


def open_torch_gpu(classifier: Classifier, precision: Precision) -> GpuRuntime:
    """A runtime in this `precision`, with its own copy of the `classifier`'s encoder."""
    encoder = deepcopy(classifier.encoder).eval().requires_grad_(False)
    kind = GraphedRuntime if encoder.anatomy else EagerRuntime
    with turn():
        encoder.to(Device.CUDA, torch.float16 if precision is Precision.FP16 else torch.float32)
    return kind(encoder, classifier.head.frozen(), precision)


class EagerRuntime(GpuRuntime):
    """transformers may ask the host in mid-pass, which a CUDA graph cannot hold."""

    name = Runtime.TORCH

    def __init__(self, encoder: Encoder, head: Head, precision: Precision) -> None:
        super().__init__(head, Device.CUDA, precision, pads=encoder.ignores_padding, layers=encoder.layers)
        self._encoder = encoder

    def queue(self, batch: Batch) -> Tensor:
        with attention_kernels():
            return side_by_side(self._encoder(*self.padded(batch)))
