"""From a text to encoder rows: every token is read, in overlapping windows where one is not enough."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mc2f.models.classifier.moves import Moves, MovingTokenizer
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader import Reader, Reading
from mc2f.models.reader.normalisation import Prepared, plain_form, prepare

Row = tuple[int, ...]


@dataclass(frozen=True)
class TextRows:
    """A text's windows as `rows`, and its length in `tokens` with the special ones counted once.

    With a reader, the windows are those of the `reading`. `sure_rows` are those of the reading without its guesses,
    and `raw_rows` those of the text as it was sent. Each is empty where it would be the same, or is not needed.
    """

    rows: tuple[Row, ...]
    tokens: int
    reading: Reading | None = None
    sure_rows: tuple[Row, ...] = ()
    raw_rows: tuple[Row, ...] = ()

    @property
    def all_rows(self) -> tuple[Row, ...]:
        return self.rows + self.sure_rows + self.raw_rows

    @property
    def cost(self) -> int:
        """Tokens that the encoder has to read, before any passages."""
        return sum(map(len, self.all_rows))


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

    def __call__(self, text: str, *, keep_raw: bool = False) -> TextRows:
        """The rows of a `text`. `keep_raw` asks for those of the text as it was sent, too."""
        prepared = prepare(text)
        if self.reader is None:
            return self.windows([prepared.text])[0]
        reading = self.reader.read(prepared, self.moves.toward if self.moves else None)
        read = list(dict.fromkeys([reading.text, reading.sure_text]))
        items = self.windows(read, reading.moved)
        item, sure = items[0], items[-1]
        sent = self._as_sent(text, prepared) if keep_raw else None
        raw = item if sent is None or (sent == plain_form(reading.text) and not reading.moved) else self._cut([sent])[0]
        sure_rows, raw_rows = (() if other.rows == item.rows else other.rows for other in (sure, raw))
        return TextRows(item.rows, item.tokens, reading, sure_rows, raw_rows)

    def with_reader(self, reader: Reader | None) -> Self:
        return replace(self, reader=reader)

    def raw(self, text: str) -> TextRows:
        """The rows that the classifier would get for a `text` without any defence."""
        return self._cut([self._as_sent(text, prepare(text))])[0]

    def windows(self, texts: Sequence[str], moved: Collection[str] = ()) -> list[TextRows]:
        """The rows of `texts` that have been prepared or read already, with the `moved` words purified."""
        plain = list(map(plain_form, texts))
        if not (self.moves and moved):
            return self._cut(plain)
        moving = MovingTokenizer(self.tokenizer, {word: self.moves.token_of[word] for word in moved})
        return list(map(self._rows, moving.ids(plain)))

    def _as_sent(self, text: str, prepared: Prepared) -> str:
        return plain_form(prepared.text) if self.trained else text

    def _cut(self, texts: Sequence[str]) -> list[TextRows]:
        return list(map(self._rows, self.tokenizer.ids(texts)))

    def _rows(self, ids: list[int]) -> TextRows:
        prefix, suffix = self.tokenizer.prefix, self.tokenizer.suffix
        width = self.window - len(prefix) - len(suffix)
        rows = tuple((*prefix, *ids[start : start + width], *suffix) for start in window_starts(len(ids), width))
        return TextRows(rows, len(prefix) + len(ids) + len(suffix))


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


def pad(rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
    """Token ids and attention mask, each (rows, longest). Padding is masked, so its id does not matter."""
    lengths = torch.tensor([len(row) for row in rows])
    longest = int(lengths.max())
    ids = torch.tensor([row + (0,) * (longest - len(row)) for row in rows])
    return ids, (torch.arange(longest) < lengths[:, None]).long()


def pad_to_fixed_shape(rows: Sequence[Row], most_tokens: int) -> tuple[Tensor, Tensor]:
    """As `pad`, in one of a few shapes, so that a GPU needs few CUDA graphs."""
    ids, mask = pad([*rows, *[rows[-1]] * (_step_up(len(rows)) - len(rows))])
    margin = 0, min(_step_up(max(ids.shape[1], 16)), most_tokens) - ids.shape[1]
    return torch.nn.functional.pad(ids, margin), torch.nn.functional.pad(mask, margin)


def _step_up(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    step = 1 << max((size - 1).bit_length() - 2, 0)
    return math.ceil(size / step) * step


def pack(rows: Sequence[Row]) -> dict[str, NDArray[np.int64]]:
    """Rows end to end. A run of equal lengths is its first and end token, first and end row, and number of rows."""
    lengths = np.array([len(row) for row in rows])
    firsts = lengths.cumsum() - lengths
    runs, row = [], 0
    for length, members in groupby(lengths):
        size = len(list(members))
        runs.append((firsts[row], firsts[row] + size * length, row, row + size, size))
        row += size
    return {
        "ids": np.fromiter(chain.from_iterable(rows), np.int64),
        "positions": np.arange(lengths.sum()) - firsts.repeat(lengths),
        "firsts": firsts,
        "runs": np.array(runs)[:, :, None],
    }
