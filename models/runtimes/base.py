"""What every runtime offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor

from mc2f.models.classifier import FEATURES, Features
from mc2f.models.head import Head
from mc2f.models.rows import Row, length_batches, pad

# Padded tokens in one pass. A CPU is fastest while the activations fit its cache.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}


class EncoderRuntime(ABC):
    """Runs a classifier's encoder, and holds its head in float64 on the same device."""

    name: str
    precision = "fp32"

    def __init__(self, head: Head, device: str) -> None:
        self.device = device
        self.head = deepcopy(head).to(device, torch.float64).requires_grad_(False)

    @abstractmethod
    def run(self, ids: Tensor, mask: Tensor) -> Features:
        """Features of one padded batch, which arrives on the CPU."""

    def encode(self, rows: Sequence[Row]) -> Features:
        """Features of any number of rows, in their order, as float64 on the device."""
        batches = list(length_batches(rows, _BATCH_TOKENS[self.device]))
        outputs = [self.run(*pad([rows[index] for index in batch])) for batch in batches]
        order = torch.tensor([index for batch in batches for index in batch]).argsort()
        return {
            name: torch.cat([output[name] for output in outputs])[order].to(self.device, torch.float64)
            for name in FEATURES
        }
