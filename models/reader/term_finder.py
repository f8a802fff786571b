"""Finding the operator's own words in a text."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

import regex

from mc2f.models.reader.edits import Range
from mc2f.models.reader.normalisation import plain_form

# Scripts that put no spaces between words are matched character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_IN_A_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
_TOKEN = regex.compile(rf"{_IN_A_WORD}+|\S", regex.V1)
_JOINERS = frozenset("-_.")
_LONG_ENOUGH = 7  # a shorter term is too often spelled by two words that happen to stand together
# Any other asterisk stands for itself, as in "M*A*S*H" and in a word with a letter starred out.
_WILDCARD = regex.compile(r"(?<=\w{3})\*(?![\w*])|(?<![\w*])\*(?=\w{3})|(?<=\w{3})\*(?=\w{3})")
_LONGEST_WILD = 63  # as a label of a domain is
_DIGITS_FOR_LETTERS = str.maketrans("013457l", "oieasti")  # a 1 stands for an i or an l


def tokens_of(term: str) -> tuple[str, ...]:
    """The words and marks of `term`, in the form in which they are compared."""
    return tuple(_TOKEN.findall(plain_form(term).casefold()))


class TermFinder:
    """Finds whole terms. If `loosely`, a phrase may be run together or hyphenated, and a long word split.

    A wildcard, `*`, stands for any letters and digits within one word.
    """

    def __init__(self, terms: Iterable[str], *, loosely: bool = False) -> None:
        self._loosely = loosely
        self._spellings: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        self._wild: list[tuple[str, regex.Pattern[str]]] = []
        for term in terms:
            if _WILDCARD.search(term):
                self._wild.append(self._compiled(term))
            elif tokens := self._tokens(term):
                self._spellings["".join(tokens)].add(tokens)
        self._beginnings = {joined[:length] for joined in self._spellings for length in range(1, len(joined) + 1)}

    def find(self, text: str) -> list[Range]:
        """The start and end of each term in `text`, in order of their starts."""
        if not (self._spellings or self._wild):
            return []
        matches = [match for match in _TOKEN.finditer(text) if not (self._loosely and match[0] in _JOINERS)]
        tokens = [plain_form(match[0]).casefold() for match in matches]
        found = dict(sorted([*self._plain(tokens), *self._with_wildcards(tokens)]))
        return [(matches[first].start(), matches[last].end()) for first, last in found.items()]

    def _plain(self, tokens: list[str]) -> Iterator[Range]:
        """The first and last token of each term without a wildcard."""
        for first, joined in enumerate(tokens):
            last = first
            while joined in self._beginnings:
                spellings = self._spellings.get(joined, ())
                loose = self._loosely and (len(joined) >= _LONG_ENOUGH or last == first)
                if spellings and (loose or tuple(tokens[first : last + 1]) in spellings):
                    yield first, last
                if (last := last + 1) == len(tokens):
                    break
                joined += tokens[last]

    def _with_wildcards(self, tokens: list[str]) -> Iterator[Range]:
        if not self._wild:
            return
        text, starts = self._folded(tokens), [0, *accumulate(len(token) + 1 for token in tokens)]
        letters = text.replace(" ", "")
        for longest, pattern in self._wild:
            for match in pattern.finditer(text) if longest in letters else ():
                yield bisect_right(starts, match.start()) - 1, bisect_right(starts, match.end() - 1) - 1

    def _tokens(self, term: str) -> tuple[str, ...]:
        return tuple(token for token in tokens_of(term) if not (self._loosely and token in _JOINERS))

    def _folded(self, tokens: Iterable[str]) -> str:
        """The reader leaves links alone, and wildcards are mostly for links, so digits for letters are read here."""
        return " ".join(tokens).translate(_DIGITS_FOR_LETTERS if self._loosely else {})

    def _compiled(self, term: str) -> tuple[str, regex.Pattern[str]]:
        """The longest part of a `term`, and its pattern. A match need not reach the ends of its outer tokens."""
        parts = _WILDCARD.split(plain_form(term))
        folded = [self._folded(self._tokens(part)) for part in parts]
        pattern = "(?<![^ ])" if parts[0] else ""
        for place, (part, letters) in enumerate(zip(parts, folded, strict=True)):
            joined = letters.replace(" ", "")
            loose = self._loosely and len(joined) >= _LONG_ENOUGH
            literal = " ?".join(map(regex.escape, joined)) if loose else regex.escape(letters)
            if letters and any(folded[:place]):
                literal = rf"(?>{_IN_A_WORD}{{0,{_LONGEST_WILD}}}?{' ' * (not part[0].isalnum())}{literal})"
            pattern += literal + " " * bool(letters and place + 1 < len(parts) and not part[-1].isalnum())
        pattern += "(?![^ ])" if parts[-1] else ""
        return max(folded, key=len).replace(" ", ""), regex.compile(pattern, regex.V1)
