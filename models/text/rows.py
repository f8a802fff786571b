"""From a text to encoder rows: every token is read, in overlapping windows where one is not enough."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor

from mc2f.models.text.normalisation import plain_form, prepare
from mc2f.models.text.reader.cleaner import Cleaned, clean
from mc2f.models.text.reader.lexicon import Lexicon

Row = tuple[int, ...]


@dataclass(frozen=True)
class Tokenized:
    """A text's encoder rows, and its length in tokens with the special ones counted once.

    `raw_rows` are those of the text before cleaning, where they differ and a policy needs the label that they get.
    """

    rows: tuple[Row, ...]
    tokens: int
    cleaned: Cleaned | None = None
    raw_rows: tuple[Row, ...] = ()

    @property
    def all_rows(self) -> tuple[Row, ...]:
        return self.rows + self.raw_rows

    @property
    def cost(self) -> int:
        """Tokens that the encoder has to read."""
        return sum(map(len, self.all_rows))


def open_tokenizer(tokenizer_json: str) -> Tokenizer:
    """One that neither cuts nor pads, whatever was saved with it, and reads a typed "[SEP]" as text."""
    tokenizer: Tokenizer = Tokenizer.from_str(tokenizer_json)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer


class RowMaker:
    """Tokenizes texts, after cleaning them if it has a lexicon. It never changes, so threads may share it."""

    def __init__(self, tokenizer_json: str, window: int, lexicon: Lexicon | None = None) -> None:
        self.lexicon = lexicon
        self.tokenizer_json = tokenizer_json
        self.window = window
        self._tokenizer = open_tokenizer(tokenizer_json)
        probe = self._tokenizer.encode("a")
        content = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._prefix: Row = tuple(probe.ids[: content[0]])
        self._suffix: Row = tuple(probe.ids[content[-1] + 1 :])

    def __call__(self, text: str, *, keep_raw: bool = False) -> Tokenized:
        if self.lexicon is None:
            return self.raw(text)
        cleaned = clean(prepare(text), self.lexicon)
        item = self._windows(cleaned.text)
        raw_rows = self.raw(text).rows if keep_raw and cleaned.text != text else item.rows
        return Tokenized(item.rows, item.tokens, cleaned, () if raw_rows == item.rows else raw_rows)

    def with_lexicon(self, lexicon: Lexicon | None) -> "RowMaker":
        return RowMaker(self.tokenizer_json, self.window, lexicon)

    def raw(self, text: str) -> Tokenized:
        """The rows that the classifier would get without any defence."""
        return self._windows(prepare(text).text)

    def _windows(self, text: str) -> Tokenized:
        # The batch form releases the interpreter lock; the single form does not.
        (encoding,) = self._tokenizer.encode_batch_fast([plain_form(text)], add_special_tokens=False)
        ids = encoding.ids
        specials = len(self._prefix) + len(self._suffix)
        width = self.window - specials
        rows = ((*self._prefix, *ids[start : start + width], *self._suffix) for start in window_starts(len(ids), width))
        return Tokenized(tuple(rows), len(ids) + specials)


def window_starts(length: int, width: int) -> list[int]:
    """Evenly spread full windows that cover `length` tokens and overlap by at least a quarter."""
    if length <= width:
        return [0]
    strides = math.ceil((length - width) / (width - width // 4))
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
    """As `pad`, in one of a few shapes, so that a GPU reuses its kernels and buffers and a pass could be captured."""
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
