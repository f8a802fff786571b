"""The word mover's moves: for each word that attackers swap in, the embedding that it is read with instead.

A move depends on the word alone, so all are worked out in training. Each destination becomes one more token of the
classifier, and moving a word is a lookup.
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader.evidence import places_of

_ARRAYS = ("tokens", "weights", "starts", "lengths")


class Move(NamedTuple):
    """A word is read as the sum of the embeddings of some `tokens`, each times its weight.

    `toward` is the common word that weighs most, and `length` the angle that the embedding turns through.
    """

    toward: str
    tokens: Sequence[int]
    weights: Sequence[float]
    length: float


@dataclass(frozen=True, eq=False)
class Moves:
    """`toward` has the words, in lower case and in the order of their tokens, which begin at `first_token`.

    `tokens` and `weights` hold all the moves end to end, and `starts` says where each begins.
    """

    toward: Mapping[str, str]
    first_token: int
    tokens: NDArray[np.int32]
    weights: NDArray[np.float16]
    starts: NDArray[np.int32]
    lengths: NDArray[np.float16]

    @classmethod
    def of(cls, moves: Mapping[str, Move], first_token: int) -> Self:
        """The `moves` of a classifier whose own tokens end before `first_token`."""
        sizes = np.array([len(move.tokens) for move in moves.values()], dtype=np.int32)
        return cls(
            {word: move.toward for word, move in moves.items()},
            first_token,
            np.array([token for move in moves.values() for token in move.tokens], dtype=np.int32),
            np.array([weight for move in moves.values() for weight in move.weights], dtype=np.float16),
            sizes.cumsum(0, dtype=np.int32) - sizes,
            np.array([move.length for move in moves.values()], dtype=np.float16),
        )

    @cached_property
    def token_of(self) -> dict[str, int]:
        return {word: token for token, word in enumerate(self.toward, self.first_token)}

    def length(self, word: str) -> float:
        return float(self.lengths[self.token_of[word] - self.first_token])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the destinations depend on."""
        return sha256(save({"tokens": self.tokens, "weights": self.weights, "starts": self.starts})).hexdigest()

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        words = json.dumps({"first_token": self.first_token, "toward": self.toward}, separators=(",", ":"))
        path.write_bytes(save(arrays, {"words": words}))

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in _ARRAYS}
            return cls(**json.loads(file.metadata()["words"]), **arrays)


class MovingTokenizer(Tokenizer):
    """Another `tokenizer`, but for the words in `tokens`: the pieces of each give way to its one token."""

    def __init__(self, tokenizer: Tokenizer, tokens: Mapping[str, int]) -> None:
        self.json, self.prefix, self.suffix = tokenizer.json, tokenizer.prefix, tokenizer.suffix
        self._tokenizer, self._tokens = tokenizer, tokens

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.located(text)[0] for text in texts]

    def located(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        (pieces, places), done = self._tokenizer.located(text), 0
        starts, ends = [start for start, _ in places], [end for _, end in places]
        ids, spans = list[int](), list[tuple[int, int]]()
        for start, word in places_of(self._tokens.keys(), text):
            first, last = bisect_right(ends, start), bisect_left(starts, start + len(word))
            # A piece that holds more than the word, such as a full stop, must not be lost.
            if done <= first < last and text[starts[first] : ends[last - 1]].strip() == word:
                ids += [*pieces[done:first], self._tokens[word.lower()]]
                spans += [*places[done:first], (starts[first], ends[last - 1])]
                done = last
        return ids + pieces[done:], spans + places[done:]
