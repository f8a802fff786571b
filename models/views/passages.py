"""Cutting a text into sentences and shorter passages."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import regex

from mc2f.models.classifier.rows import spread_starts

# Scripts that are written without spaces count two characters as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"(?:[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]{{1,30}})\s*")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*\s*$|\n")
_CAPITALISED = regex.compile(r"\p{Lu}[\p{Ll}']*,?\s*")
_FEWEST_WORDS = 5  # in a sentence that runs on from another


@dataclass(frozen=True)
class Words:
    """A text's `words`, each with the space after it. A passage is a range of their indices."""

    words: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(tuple(_WORD.findall(text)))

    def __len__(self) -> int:
        return len(self.words)

    def text(self, passage: range | list[int]) -> str:
        return "".join(self.words[index] for index in passage).strip()

    def sentences(self) -> list[range]:
        ends = {index + 1 for index, word in enumerate(self.words) if _SENTENCE_END.search(word)}
        return [range(start, end) for start, end in pairwise(sorted({0, *ends, len(self)}))]

    def is_well_formed(self, sentence: range) -> bool:
        """Whether a `sentence` has its closing mark, and does not start in lower case."""
        return not self.words[sentence[0]][0].islower() and bool(_SENTENCE_END.search(self.words[sentence[-1]]))

    def run_ons(self, sentence: range) -> list[int]:
        """Where a capital shows that another sentence may follow within this `sentence`, without a full stop.

        Only the first capital counts, since a name or a title brings more of them. The word "I" may come before it.
        """
        starts = []
        for index in sentence[1 : 1 - _FEWEST_WORDS]:
            if _CAPITALISED.fullmatch(word := self.words[index]):
                starts.append(index)
                if word.strip().partition("'")[0] != "I":
                    break
        return starts

    def passages(self, size: int) -> list[range]:
        """The sentences, in order. One that is much longer than `size` words is covered by passages of that size."""
        passages, longest = [], size + size // 3
        for sentence in self.sentences():
            starts = self.run_ons(sentence) if len(sentence) > longest else ()
            for start, end in pairwise([sentence.start, *starts, sentence.stop]):
                width = end - start if end - start <= longest else size
                passages += [range(start + at, start + at + width) for at in spread_starts(end - start, width, width)]
        return passages
