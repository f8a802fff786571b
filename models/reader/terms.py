"""Finding the operator's own words in a text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import regex

from mc2f.models.reader.normalisation import plain_form

# Scripts that put no spaces between words are matched character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|\S", regex.V1)
_JOINERS = frozenset("-_.")
_LONG_ENOUGH = 7  # a shorter term is too often spelled by two words that happen to stand together


def tokens_of(term: str) -> tuple[str, ...]:
    """The words and marks of `term`, in the form in which they are compared."""
    return tuple(_TOKEN.findall(plain_form(term).casefold()))


class TermFinder:
    """Finds whole terms. If `loosely`, a phrase may be run together or hyphenated, and a long word split."""

    def __init__(self, terms: Iterable[str], *, loosely: bool = False) -> None:
        self._loosely = loosely
        self._spellings: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for tokens in map(tokens_of, terms):
            if tokens := tuple(token for token in tokens if not (loosely and token in _JOINERS)):
                self._spellings["".join(tokens)].add(tokens)
        self._beginnings = {joined[:length] for joined in self._spellings for length in range(1, len(joined) + 1)}

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each term in `text`, in order of their starts."""
        if not self._spellings:
            return
        matches = [match for match in _TOKEN.finditer(text) if not (self._loosely and match[0] in _JOINERS)]
        tokens = [plain_form(match[0]).casefold() for match in matches]
        for first, joined in enumerate(tokens):
            last, end = first, None
            while joined in self._beginnings:
                spellings = self._spellings.get(joined, ())
                loose = self._loosely and (len(joined) >= _LONG_ENOUGH or last == first)
                if spellings and (loose or tuple(tokens[first : last + 1]) in spellings):
                    end = matches[last].end()
                if (last := last + 1) == len(tokens):
                    break
                joined += tokens[last]
            if end:
                yield matches[first].start(), end
