"""The encoder in eager torch. For serving on a GPU, see `gpu/`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from mc2f.models.classifier.head import Features
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import Batch, EncoderRuntime, UnfitRuntime, depth_of, states_of, tokens_of
from mc2f.models.runtimes.layers import Layers, padded_states, unpadded_states


class TorchRuntime(EncoderRuntime):
    """It runs on the classifier's own weights. Make a new one after they have been trained."""

    name = Runtime.TORCH

    @torch.no_grad()
    def __init__(self, classifier: Classifier, device: str, precision: Precision = Precision.FP32) -> None:
        encoder, head = classifier.encoder, classifier.head.frozen()
        super().__init__(
            head, device, precision, pads=encoder.ignores_padding, layers=encoder.layers, stop=encoder.stop
        )
        self._encoder = encoder.to(self.device).eval()
        self._layers = Layers(anatomy, encoder.pooling) if (anatomy := encoder.anatomy) else None

    @torch.no_grad()
    def run(self, batch: Batch) -> Features:
        if self._layers:
            return self._layers.finish(*self._start(self._layers, batch))
        # A first-token feature is a view that would keep the whole last layer alive.
        return {name: feature.clone() for name, feature in self._encoder(*self._padded(batch)).items()}

    @torch.no_grad()
    def run_to_stop(self, batch: Batch) -> Sequence[Tensor]:
        assert self._layers
        states = self._layers.advance(*self._start(self._layers, batch), self.stop)
        return unpadded_states(states, list(map(len, batch)))

    def _start(self, layers: Layers, batch: Batch) -> tuple[Tensor, Tensor, int]:
        """The states, mask and depth from which a `batch` goes on."""
        (ids, mask), depth = self._padded(batch), depth_of(batch[0])
        return padded_states(states_of(batch), mask) if depth else layers.embed(ids), mask, depth

    def _padded(self, batch: Batch) -> list[Tensor]:
        return [tensor.to(self.device) for tensor in pad(list(map(tokens_of, batch)))]


class Bfloat16Runtime(TorchRuntime):
    """For a CPU with AMX and a model that cannot run in int8.

    Each row has a pass of its own. The shape of a batch changes the order of sums, which bfloat16 would show.
    """

    def __init__(self, classifier: Classifier) -> None:
        super().__init__(deepcopy(classifier), Device.CPU, Precision.BF16)
        for layer in self._encoder.modules():
            if isinstance(layer, nn.Linear):  # or autocast would convert their weights for every row
                layer.bfloat16()

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        return [[index] for index in range(len(rows))]

    def run(self, batch: Batch) -> Features:
        with _in_bfloat16():
            return super().run(batch)

    def run_to_stop(self, batch: Batch) -> Sequence[Tensor]:
        with _in_bfloat16():
            return super().run_to_stop(batch)


@contextmanager
def _in_bfloat16() -> Iterator[None]:
    try:
        with torch.autocast("cpu", torch.bfloat16):
            yield
    except RuntimeError as error:
        raise UnfitRuntime("torch cannot run this model in bf16") from error
