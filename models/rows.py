"""From a text to encoder rows: every token is read, in overlapping windows where one is not enough."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from tokenizers import Tokenizer
from torch import Tensor

from mc2f.models.text import prepare

Row = tuple[int, ...]


@dataclass(frozen=True)
class Tokenized:
    """A text's encoder rows, and its length in tokens with the special ones counted once."""

    rows: tuple[Row, ...]
    tokens: int

    @property
    def cost(self) -> int:
        """Tokens that the encoder has to read."""
        return sum(map(len, self.rows))


class RowMaker:
    """Tokenizes texts. Its tokenizer is a private copy that never changes, so threads may share it."""

    def __init__(self, tokenizer_json: str, window: int) -> None:
        self.tokenizer_json = tokenizer_json
        self.window = window
        self._tokenizer = Tokenizer.from_str(tokenizer_json)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a typed "[SEP]" is text
        probe = self._tokenizer.encode("a")
        content = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._prefix: Row = tuple(probe.ids[: content[0]])
        self._suffix: Row = tuple(probe.ids[content[-1] + 1 :])

    def __call__(self, text: str) -> Tokenized:
        # The batch form releases the interpreter lock; the single form does not.
        (encoding,) = self._tokenizer.encode_batch_fast([prepare(text).text], add_special_tokens=False)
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
