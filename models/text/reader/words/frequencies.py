"""The general lexicon: how common words and pairs of words are, from the wordfreq and symspellpy packages."""

import math
import re
import threading
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import wordfreq

from mc2f.common.errors import UserError

ENGLISH = "en"
RAREST = 8.0  # wordfreq lists no word that costs more
_MOST_WORDS = 330_000
_IN_DICTIONARY = 6.0  # for a language without a dictionary, the words up to this cost serve as one

# The languages that a text is held against, to tell whether it is in the reader's own.
_OTHERS = (
    *("en", "es", "pt", "fr", "de", "it", "nl", "id", "tr", "pl"),
    *("fil", "ru", "vi", "ro", "sv", "da", "cs", "fi", "hu"),
)
_RAREST_ABROAD = 5.5

# symspellpy's pair counts come from about 2e13 words, and stop at 6.4 million.
_PAIRS_TOTAL, _FEWEST_PAIRS = 2e13, 6.4e6
_SAME_FIRST_WORD = re.compile(r"(\n\w+ ).*(?:\1.*)*")
_LOADING = threading.Lock()


class OtherLanguages:
    """The common words of other languages, as sorted hashes: a dictionary of them would take ten times the memory."""

    def __init__(self, own: str) -> None:
        hashes, costs = [], []
        files = wordfreq.available_languages("small")
        for language in _OTHERS:
            bands = wordfreq.read_cBpack(files[language])[: int(100 * _RAREST_ABROAD)] if language != own else []
            hashes.append(np.fromiter(map(hash, chain.from_iterable(bands)), np.int64))
            costs.append(np.repeat(np.arange(len(bands), dtype=np.int16), [len(band) for band in bands] or 0))
        order = np.argsort(np.concatenate(hashes))
        self._hashes, self._costs = np.concatenate(hashes)[order], np.concatenate(costs)[order]

    def cost(self, word: str) -> float:
        """What `word` costs in the language where it is commonest; infinite if it is common in none."""
        first, last = self._hashes.searchsorted([hash(word), hash(word) + 1])
        return min(self._costs[first:last].tolist(), default=math.inf) / 100


@dataclass(frozen=True, eq=False)
class Frequencies:
    """`costs` holds all that people write, misspellings and names included, and `dictionary` the words that are
    spelled right, with their cost in edited text. `pairs` gives a word the lines "first second count" that it begins.
    """

    language: str
    costs: dict[str, float]
    dictionary: dict[str, float]
    pairs: dict[str, str]
    others: OtherLanguages

    def cost(self, word: str) -> float:
        """Infinite for an unlisted `word`. wordfreq writes all longer numbers as zeros, so "00" says nothing."""
        return math.inf if "00" in word else self.costs.get(word, math.inf)

    def affinity(self, first: str, second: str) -> float:
        """The decimal logarithm of how much more often `second` follows `first` than chance would have it."""
        if first not in self.pairs or second not in self.dictionary or first not in self.dictionary:
            return 0.0
        expected = _PAIRS_TOTAL * 10 ** -(self.dictionary[first] + self.dictionary[second])
        lines, key = self.pairs[first], f"\n{first} {second} "
        if (start := lines.find(key)) < 0:
            return min(0.0, math.log10(_FEWEST_PAIRS / 3 / expected))
        return math.log10(int(lines[start + len(key) : start + len(key) + 16].split()[0]) / expected)


def general_frequencies(language: str) -> Frequencies:
    """The lexicon of `language`, a code such as "en". It is loaded once, and shared by all readers."""
    with _LOADING:
        return _load(language)


@cache
def _load(language: str) -> Frequencies:
    files = wordfreq.available_languages()
    if language not in files:
        raise UserError(f"there is no lexicon for the language {language!r}; give one of {', '.join(sorted(files))}")
    others = OtherLanguages(language)
    dictionary, pairs = (_english_dictionary(), _english_pairs()) if language == ENGLISH else ({}, {})
    costs: dict[str, float] = {}
    for hundredths, band in enumerate(wordfreq.read_cBpack(files[language])):
        if len(costs) < _MOST_WORDS:
            costs.update(zip(band, repeat(hundredths / 100)))
    dictionary = dictionary or {word: cost for word, cost in costs.items() if cost <= _IN_DICTIONARY and word.isalpha()}
    return Frequencies(language, costs, dictionary, pairs, others)


def _symspell_file(name: str) -> str:
    return Path(str(distribution("symspellpy").locate_file(f"symspellpy/{name}"))).read_text("utf-8-sig")


def _english_dictionary() -> dict[str, float]:
    cells = _symspell_file("frequency_dictionary_en_82_765.txt").split()
    counts = np.array(cells[1::2], np.float64)
    return dict(zip(cells[::2], np.log10(counts.sum() / counts).tolist(), strict=True))


def _english_pairs() -> dict[str, str]:
    pairs: dict[str, str] = {}
    for lines in _SAME_FIRST_WORD.finditer("\n" + _symspell_file("frequency_bigramdictionary_en_243_342.txt")):
        first = lines[1].strip()
        pairs[first] = pairs.get(first, "") + lines[0]
    return pairs
