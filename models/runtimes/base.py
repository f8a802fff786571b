"""What every runtime is given, and what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain, groupby
from threading import Lock
from typing import TYPE_CHECKING, Self

import numpy as np

from mc2f.common.arrays import Values, to_numpy
from mc2f.common.errors import UserError
from mc2f.models.classifier.head import FEATURES, Features, Head
from mc2f.models.classifier.moves import Moves
from mc2f.models.classifier.rows import Row, RowMaker, length_batches
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.reference import Reference

if TYPE_CHECKING:
    from mc2f.models.classifier.network import Classifier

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

    load: Callable[[], "Classifier"]
    fingerprint: str
    reference: Reference
    calibrated_in: Precision | None = None

    @classmethod
    def of(cls, classifier: "Classifier", row_maker: RowMaker) -> Self:
        return cls(lambda: classifier, classifier.fingerprint(), Reference.make(classifier, row_maker))

    def with_moves(self, moves: Moves | None) -> Self:
        """These weights with a token for each destination of the word mover's `moves`."""
        if moves is None:
            return self
        fingerprint = sha256(f"{self.fingerprint}{moves.fingerprint}".encode()).hexdigest()
        return replace(self, load=lambda: self.load().with_moves(moves), fingerprint=fingerprint)


@dataclass(frozen=True, eq=False)
class Paused:
    """A `row` part of the way through the encoder: its token `states` after `depth` layers.

    They are (tokens, hidden), in the runtime's library and on its device, in float32 or, on one in fp16, in that.
    """

    row: Row
    depth: int
    states: Values

    def __len__(self) -> int:
        return len(self.row)


Batch = Sequence[Row | Paused]


def depth_of(row: Row | Paused) -> int:
    return row.depth if isinstance(row, Paused) else 0


def tokens_of(row: Row | Paused) -> Row:
    return row.row if isinstance(row, Paused) else row


def states_of(batch: Batch) -> list[Values]:
    return [row.states for row in batch if isinstance(row, Paused)]


class EncoderRuntime(ABC):
    """Runs a classifier's encoder on a `device`. Its features and its `head` are always NumPy's, in float64.

    The encoder has `layers`, and rows can pause after as many of them as its `stop` says, unless that is 0. Callers use
    `encode` and `pause`. A runtime writes `run` and, if it has a stop, `run_to_stop`.
    """

    name: Runtime

    def __init__(
        self, head: Head, device: str, precision: Precision, *, pads: bool = True, layers: int = 1, stop: int = 0
    ) -> None:
        self._pads = pads  # whether rows of different lengths may share a batch
        self.device = str(device)
        self.precision = precision
        self.layers, self.stop = layers, stop
        self.batch_tokens = _BATCH_TOKENS[self.device]  # enough to keep it busy
        self.head = head
        self._turn = Lock()  # a pass that takes all cores would only get in the way of another

    def encode(self, rows: Batch) -> Features:
        """Features of any number of `rows`, in their order. Paused rows go on from where they are."""
        batches, order = self._split(self.pause(rows) if states_of(rows) else rows)  # so that all can share passes
        outputs, places = self.run_all(batches), np.argsort(order)
        return {name: np.concatenate([to_numpy(output[name]) for output in outputs])[places] for name in FEATURES}

    def pause(self, rows: Batch) -> list[Paused]:
        """Any number of `rows` at the stop, in their order. Some may be there already."""
        paused = {place: row for place, row in enumerate(rows) if isinstance(row, Paused)}
        if behind := [place for place in range(len(rows)) if place not in paused]:
            batches, order = self._split([rows[place] for place in behind])
            for index, states in zip(order, chain.from_iterable(self.run_all_to_stop(batches)), strict=True):
                paused[behind[index]] = Paused(tokens_of(rows[behind[index]]), self.stop, states)
        return [paused[place] for place in range(len(rows))]

    def _split(self, rows: Batch) -> tuple[list[Batch], list[int]]:
        """Batches, and the places of their rows."""
        batches = list(self.batches(list(map(tokens_of, rows))))
        return [[rows[place] for place in batch] for batch in batches], list(chain.from_iterable(batches))

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        """The places of the `rows` that share each pass."""
        batches = length_batches(rows, self.batch_tokens)
        if self._pads:
            return batches
        return [list(equal) for batch in batches for _, equal in groupby(batch, lambda index: len(rows[index]))]

    @abstractmethod
    def run(self, batch: Batch) -> Features:
        """Features of one `batch`, whose rows are all at one depth."""

    def run_to_stop(self, batch: Batch) -> Sequence[Values]:
        """The token states at the stop of each row of one `batch`."""
        raise NotImplementedError

    def run_all(self, batches: Sequence[Batch]) -> list[Features]:
        with self._turn:
            return list(map(self.run, batches))

    def run_all_to_stop(self, batches: Sequence[Batch]) -> list[Sequence[Values]]:
        with self._turn:
            return list(map(self.run_to_stop, batches))

    def stages(self, start: int, end: int) -> list[tuple[int, int]]:
        """The way from the depth `start` to the depth `end`, cut at the stop."""
        return [(start, self.stop), (self.stop, end)] if start < self.stop < end else [(start, end)]
