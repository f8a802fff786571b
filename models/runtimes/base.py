"""What every runtime is given, and what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import groupby
from typing import Self

import torch

from mc2f.common.errors import UserError
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.moves import Moves
from mc2f.models.classifier.network import FEATURES, Classifier, Features
from mc2f.models.classifier.rows import Row, RowMaker, length_batches
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.reference import Reference

# Padded tokens in one pass. A CPU is fastest while the activations fit its cache.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


class UnfitRuntime(UserError):
    """A runtime cannot run this model, or gives other features than the reference."""


@dataclass(frozen=True)
class Backend:
    """Where, in what and how precisely the encoder runs."""

    device: Device = Device.AUTO
    runtime: Runtime = Runtime.AUTO
    precision: Precision = Precision.AUTO


@dataclass(frozen=True)
class Weights:
    """A classifier that is loaded only if a runtime has nothing cached under its fingerprint."""

    load: Callable[[], Classifier]
    fingerprint: str
    reference: Reference
    calibrated_in: Precision | None = None

    @classmethod
    def of(cls, classifier: Classifier, row_maker: RowMaker) -> Self:
        return cls(lambda: classifier, classifier.fingerprint(), Reference.make(classifier, row_maker))

    def with_moves(self, moves: Moves | None) -> Self:
        """These weights with a token for each destination of the word mover's `moves`."""
        if moves is None:
            return self

        def load() -> Classifier:
            classifier = self.load()
            return classifier.with_tokens(moves.destinations(classifier.word_embeddings.weight))

        return replace(
            self, load=load, fingerprint=sha256(f"{self.fingerprint}{moves.fingerprint}".encode()).hexdigest()
        )


class EncoderRuntime(ABC):
    """Runs a classifier's encoder on a `device`. Its features and its `head` are always on the CPU, in float64."""

    name: Runtime

    def __init__(self, head: Head, device: str, precision: Precision, *, pads: bool = True) -> None:
        self._pads = pads  # whether rows of different lengths may share a batch
        self.device = str(device)
        self.precision = precision
        self.batch_tokens = _BATCH_TOKENS[self.device]  # enough to keep it busy
        self.head = deepcopy(head).to("cpu", torch.float64).requires_grad_(False)

    @abstractmethod
    def run(self, rows: Sequence[Row]) -> Features:
        """Features of one batch, whose rows are sorted by length."""

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        batches = length_batches(rows, self.batch_tokens)
        if self._pads:
            return batches
        return [list(equal) for batch in batches for _, equal in groupby(batch, lambda index: len(rows[index]))]

    def run_all(self, batches: Sequence[Sequence[Row]]) -> list[Features]:
        return list(map(self.run, batches))

    def encode(self, rows: Sequence[Row]) -> Features:
        """Features of any number of rows, in their order, as float64 on the CPU."""
        batches = list(self.batches(rows))
        outputs = self.run_all([[rows[index] for index in batch] for batch in batches])
        order = torch.tensor([index for batch in batches for index in batch]).argsort()
        return {
            name: torch.cat([output[name] for output in outputs])[order].to("cpu", torch.float64) for name in FEATURES
        }
