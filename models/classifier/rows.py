"""From a text to encoder rows: every token is read, in overlapping windows where one is not enough."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from mc2f.models.classifier.moves import Moves, MovingTokenizer
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.options import TextFormat
from mc2f.models.reader import Reader, Reading
from mc2f.models.reader.normalisation import Prepared, plain_form, prepare
from mc2f.models.verdict import View

if TYPE_CHECKING:
    from torch import Tensor

Row = tuple[int, ...]


@dataclass(frozen=True)
class TextRows:
    """A text's windows as `rows`, and its length in `tokens` with the special ones counted once.

    `views` has the rows of the text as it was sent, and those of each version of its `reading` that differs from the
    one before. `rows` are those of the last, which is the `main` view. With `full_depth`, no verdict is given early.
    """

    rows: tuple[Row, ...]
    tokens: int
    views: Mapping[View, tuple[Row, ...]]
    main: View = View.AS_SENT
    reading: Reading | None = None
    full_depth: bool = False

    @property
    def as_read(self) -> View:
        """The view that holds the reading with no word moved."""
        return View.AS_READ if View.AS_READ in self.views else View.AS_SENT

    @property
    def cost(self) -> int:
        """Tokens in the rows of the main view."""
        return sum(map(len, self.rows))


@dataclass(frozen=True)
class RowMaker:
    """Cuts texts into rows of at most `window` tokens, after the `reader` if it has one. Threads may share it.

    Texts are brought to their `plain_form`. Without the defence that is done only for a classifier that mc2f has
    `trained`, and so trained on that form; any other gets the very text, as it would from transformers.

    With a reader and `moves`, each word that the word mover moves becomes the one token of its destination.
    """

    tokenizer: Tokenizer
    window: int
    reader: Reader | None = None
    trained: bool = False
    moves: Moves | None = None

    def __call__(self, text: str, text_format: str = TextFormat.TEXT, *, full_depth: bool = False) -> TextRows:
        """The rows of a `text` that is written in a `text_format`. `full_depth` is passed on with them."""
        prepared = prepare(text)
        toward = self.moves.toward if self.moves else None
        reading = self.reader.read(prepared, toward, text_format) if self.reader else None
        sent, read = self._as_sent(text, prepared), plain_form(reading.text if reading else prepared.text)
        (ids,), name = self.tokenizer.ids([sent]), View.AS_SENT
        views = {name: self._windows(ids)}
        if (apart := self.tokenizer.with_words_apart(read)) != sent and (
            other := self.tokenizer.ids([apart])[0]
        ) != ids:
            ids, name, views[View.AS_READ] = other, View.AS_READ, self._windows(other)
        if reading and reading.moved and (other := self._moving(reading.moved).ids([apart])[0]) != ids:
            ids, name, views[View.WORDS_MOVED] = other, View.WORDS_MOVED, self._windows(other)
        if reading and reading.hidden_text:
            views[View.HIDDEN] = self.windows([reading.hidden_text])[0].rows
        return TextRows(views[name], self._length(ids), views, name, reading, full_depth)

    def with_reader(self, reader: Reader | None) -> Self:
        return replace(self, reader=reader)

    def raw(self, text: str) -> TextRows:
        """The rows that the classifier would get for a `text` without any defence."""
        return self._rows(self.tokenizer.ids([self._as_sent(text, prepare(text))])[0])

    def windows(self, texts: Sequence[str], moved: Collection[str] = ()) -> list[TextRows]:
        """The rows of `texts` that have been prepared or read already, with the `moved` words purified."""
        plain = [self.tokenizer.with_words_apart(plain_form(text)) for text in texts]
        return list(map(self._rows, self._moving(moved).ids(plain)))

    def _moving(self, moved: Collection[str]) -> Tokenizer:
        if not (self.moves and moved):
            return self.tokenizer
        return MovingTokenizer(self.tokenizer, {word: self.moves.token_of[word] for word in moved})

    def _as_sent(self, text: str, prepared: Prepared) -> str:
        return plain_form(prepared.text) if self.trained else text

    def _rows(self, ids: list[int]) -> TextRows:
        rows = self._windows(ids)
        return TextRows(rows, self._length(ids), {View.AS_SENT: rows})

    def _length(self, ids: list[int]) -> int:
        return len(self.tokenizer.prefix) + len(ids) + len(self.tokenizer.suffix)

    def _windows(self, ids: list[int]) -> tuple[Row, ...]:
        prefix, suffix = self.tokenizer.prefix, self.tokenizer.suffix
        if len(ids) <= (width := self.window - len(prefix) - len(suffix)):
            return ((*prefix, *ids, *suffix),)
        return tuple((*prefix, *ids[start : start + width], *suffix) for start in window_starts(len(ids), width))


def window_starts(length: int, width: int) -> list[int]:
    """Where windows of `width` tokens start, so that they cover `length` tokens and overlap by a quarter or more."""
    return spread_starts(length, width, width - width // 4)


def spread_starts(length: int, width: int, stride: int) -> list[int]:
    """Evenly spread starts of full stretches of `width` that cover `length`, at most `stride` apart."""
    if length <= width:
        return [0]
    strides = math.ceil((length - width) / stride)
    return [(length - width) * index // strides for index in range(strides + 1)]


def length_batches(rows: Sequence[Row], budget: int) -> Iterator[list[int]]:
    """Indices of rows of similar length, at most `budget` padded tokens (or one row) and a fifth padding a batch."""
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(rows)), key=lambda index: len(rows[index])):
        length = len(rows[index])
        padded = (len(batch) + 1) * length
        if batch and (padded > budget or padded - tokens - length > max(padded // 5, budget // 16)):
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += length
    if batch:
        yield batch


def pad_arrays(rows: Sequence[Row]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Token ids and attention mask of `rows`, each (rows, longest). Padding is masked, so its id does not matter."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.fromiter(chain.from_iterable(rows), np.int64)
    return ids, mask.astype(np.int64)


def pad(rows: Sequence[Row]) -> tuple["Tensor", "Tensor"]:
    """`pad_arrays` of `rows`, for torch."""
    import torch  # serving with ONNX Runtime never loads it

    ids, mask = pad_arrays(rows)
    return torch.from_numpy(ids), torch.from_numpy(mask)
