"""The encoder in bfloat16, for a CPU with AMX and a model that cannot run in int8."""

import timeit
from collections.abc import Iterable, Sequence
from copy import deepcopy

import torch
from torch import nn

from mc2f.models.classifier.network import Classifier, Features
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import EncoderRuntime, UnfitRuntime

_CLEAR_LEAD = 1.25  # so that noise in the timing seldom changes the choice between two starts


class Bfloat16Runtime(EncoderRuntime):
    """Each row has a pass of its own. The shape of a batch changes the order of sums, which bfloat16 would show."""

    name = Runtime.TORCH

    def __init__(self, classifier: Classifier) -> None:
        super().__init__(classifier.head, Device.CPU, Precision.BF16)
        self._encoder = deepcopy(classifier.encoder).cpu().eval()
        for layer in self._encoder.modules():
            if isinstance(layer, nn.Linear):  # or autocast would convert their weights for every row
                layer.bfloat16()

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        return [[index] for index in range(len(rows))]

    @torch.no_grad()
    def run(self, rows: Sequence[Row]) -> Features:
        try:
            with torch.autocast("cpu", torch.bfloat16):
                return {name: feature.double() for name, feature in self._encoder(*pad(rows)).items()}
        except RuntimeError as error:
            raise UnfitRuntime("torch cannot run this model in bf16") from error


def is_faster(rival: EncoderRuntime, usual: EncoderRuntime, rows: Sequence[Row]) -> bool:
    """Whether the `rival` encodes these `rows` clearly sooner than the `usual` runtime, on this machine."""
    return _CLEAR_LEAD * _seconds(rival, rows) < _seconds(usual, rows)


def _seconds(runtime: EncoderRuntime, rows: Sequence[Row]) -> float:
    return min(timeit.repeat(lambda: runtime.encode(rows), number=1, repeat=3))
