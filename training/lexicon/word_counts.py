"""How often each class of the training texts uses each word, and the lexicon that a bundle keeps of that."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader.lexicon import LONGEST_WORD, WORD, Lexicon
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus

_PSEUDO_COUNT = 0.3
_SWAPPED_SHARE = 0.5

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


def dictionary(tokenizer: Tokenizer, table: Mapping[str, Sequence[str]]) -> set[str]:
    """Correctly spelled words. A WordPiece vocabulary adds names; other kinds hold too many fragments."""
    words = (word.lower() for word in (*wordnet.all_forms(), *table, *tokenizer.whole_words()))
    return {word for word in words if word.isalpha() and len(word) <= LONGEST_WORD}


def build_lexicon(examples: Sequence[tuple[str, int]], known: Iterable[str], thesauri: Sequence[Thesaurus]) -> Lexicon:
    """The `known` words, with their counts in the `examples` and their odds as swaps from the `thesauri`.

    No other word is stored, however many texts hold it: it may be a name, an address or a password.
    """
    usage = Usage.of(examples)
    counts = {word: usage.count(word) for word in sorted(known)}
    tied = frozenset(word for word in usage.by_class if word in counts and usage.is_tied(word))
    return Lexicon(counts, tied, _swap_odds(counts, thesauri))


def _swap_odds(counts: Mapping[str, int], thesauri: Sequence[Thesaurus]) -> dict[str, float]:
    """How much more often each word would be seen if half of all words were swapped at random."""
    swapped: dict[str, float] = defaultdict(float)
    for word, count in counts.items():
        if count and not is_stop(word):
            lists = [near for thesaurus in thesauri if (near := thesaurus(word))]
            for near in lists:
                for other in near:
                    swapped[other] += _SWAPPED_SHARE * count / len(near) / len(lists)
    odds = {}
    for word in swapped.keys() | {word for word, count in counts.items() if count and not is_stop(word)}:
        count = counts.get(word, 0)
        ratio = (swapped.get(word, 0) + (1 - _SWAPPED_SHARE) * count + _PSEUDO_COUNT) / (count + _PSEUDO_COUNT)
        if value := round(math.log(ratio), 1):
            odds[word] = value
    return odds
