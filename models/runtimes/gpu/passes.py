"""What every runtime on a GPU does: it queues all passes, and waits for the GPU once, to fetch their features."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from mc2f.models.classifier.head import FEATURES, Features
from mc2f.models.classifier.rows import pad
from mc2f.models.runtimes.base import Batch, EncoderRuntime, UnfitRuntime, tokens_of
from mc2f.models.runtimes.gpu import device


class GpuRuntime(EncoderRuntime):
    @abstractmethod
    def queue(self, batch: Batch) -> Tensor:
        """Queue the pass of one `batch`. It gives the `FEATURES` side by side in float32, on the GPU."""

    def run(self, batch: Batch) -> Features:
        return self.run_all([batch])[0]

    def run_all(self, batches: Sequence[Batch]) -> list[Features]:
        with self.turn():
            features = torch.cat(list(map(self.queue, batches))).cpu()
        pooled = self.head.width  # in some families it is not as wide as a layer
        parts = features.split(list(map(len, batches)))
        return [dict(zip(FEATURES, part.tensor_split([pooled], dim=1), strict=True)) for part in parts]

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Have the GPU alone. An error meanwhile shows that this runtime is unfit."""
        try:
            with device.turn(), torch.no_grad():
                yield
        except RuntimeError as error:
            raise UnfitRuntime(f"{self.name} in {self.precision} fails on the GPU ({device.cause(error)})") from error

    def upload(self, values: Tensor) -> Tensor:
        return values.pin_memory().to(self.device, non_blocking=True)

    def padded(self, batch: Batch) -> Tensor:
        """The ids and the mask of a `batch` on the GPU: (2, rows, tokens)."""
        return self.upload(torch.stack(pad(list(map(tokens_of, batch)))))


def attention_kernels() -> AbstractContextManager[object]:
    """Not cuDNN's, which builds a plan for each new shape, nor flash attention, which takes no mask."""
    return sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def side_by_side(features: Features) -> Tensor:
    return torch.cat([features[name].float() for name in FEATURES], dim=1)
