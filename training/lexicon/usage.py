"""How often each class of the training texts uses each word."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mc2f.models.reader.lexicon import WORD

Shares = NDArray[np.float64]


@dataclass(frozen=True)
class Usage:
    """For each word, the training texts of each class that hold it; and the classes' sizes."""

    by_class: Mapping[str, Counter[int]]
    sizes: Counter[int]

    @classmethod
    def of(cls, examples: Iterable[tuple[str, int]]) -> Self:
        by_class: dict[str, Counter[int]] = defaultdict(Counter)
        sizes = Counter[int]()
        for text, label in examples:
            sizes[label] += 1
            for word in dict.fromkeys(WORD.findall(text.lower())):
                by_class[word][label] += 1
        return cls(dict(by_class), sizes)

    def count(self, word: str) -> int:
        return self.by_class[word].total() if word in self.by_class else 0

    @cached_property
    def words(self) -> int:
        """All the words' counts together."""
        return sum(seen.total() for seen in self.by_class.values())

    @cached_property
    def prior(self) -> Shares:
        return np.array([self.sizes[label] / self.sizes.total() for label in range(max(self.sizes) + 1)])

    def leanings(self, texts: int) -> dict[str, Shares]:
        """The classes' shares among the texts with a word, drawn toward the prior as if by so many more `texts`."""
        prior = self.prior
        return {
            word: (np.array([seen[label] for label in range(len(prior))]) + texts * prior) / (seen.total() + texts)
            for word, seen in self.by_class.items()
        }

    def is_tied(self, word: str) -> bool:
        """Whether a word is over twice as frequent in one class as in the others, by more than chance would make it."""
        for label, inside in self.by_class[word].items():
            prior, total = self.sizes[label] / self.sizes.total(), self.count(word)
            surprising = inside - prior * total >= 1.5 * math.sqrt(total * prior * (1 - prior))
            if surprising and inside * (1 - prior) > 2 * (total - inside) * prior:
                return True
        return False
