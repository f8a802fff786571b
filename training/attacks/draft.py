"""A text under attack: the original, and the changes made to it so far."""

import math
from dataclasses import dataclass, replace
from typing import Self

import regex

from mc2f.training.lexicon.stop_words import is_stop

_WORD = regex.compile(r"\w+(?:['\u2019-]\w+)*")

Swap = tuple[int, str]


@dataclass(frozen=True, slots=True)
class Draft:
    """`spans` locate the original's words; a *place* is an index into them. `swaps` are in the order made."""

    original: str
    spans: tuple[tuple[int, int], ...]
    swaps: tuple[Swap, ...] = ()
    before: str = ""
    after: str = ""

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(text, tuple(match.span() for match in _WORD.finditer(text)))

    @property
    def text(self) -> str:
        """The changed text. All but the swapped words stays as it was; a deleted word takes one space with it."""
        pieces, position = [self.before], 0
        for place, word in sorted(self.swaps):
            start, end = self.spans[place]
            kept = self.original[position:start]
            if not word and self.original[end : end + 1] == " ":
                end += 1
            elif not word:
                kept = kept.removesuffix(" ")
            pieces += [kept, word]
            position = end
        return "".join([*pieces, self.original[position:], self.after])

    def word(self, place: int) -> str:
        """The original's word at a place."""
        return self.original[slice(*self.spans[place])]

    def span(self, place: int) -> tuple[int, int]:
        """Where an unchanged word now stands in `text`."""
        growth = sum(len(word) - len(self.word(other)) for other, word in self.swaps if other < place)
        start, end = self.spans[place]
        return len(self.before) + growth + start, len(self.before) + growth + end

    def around(self, place: int, words: int) -> tuple[int, int]:
        """The stretch of the original that reaches so many words to either side of a place."""
        first, last = place - words, place + words
        return self.spans[first][0] if first > 0 else 0, self.spans[last][1] if last < len(self.spans) - 1 else len(
            self.original
        )

    def open_places(self) -> list[int]:
        """The places that an attack may change: no stop word, and no word twice."""
        changed = dict(self.swaps)
        return [place for place in range(len(self.spans)) if place not in changed and not is_stop(self.word(place))]

    def cap(self, share: float) -> int:
        """A share of the text's words, rounded up. Punctuation between spaces counts, as in tokenised corpora."""
        return math.ceil(share * max(len(self.original.split()), len(self.spans)))

    def swap(self, *swaps: Swap) -> Self:
        return replace(self, swaps=(*self.swaps, *swaps))

    def first(self, count: int) -> Self:
        """This draft as it was after `count` swaps."""
        return replace(self, swaps=self.swaps[:count])
