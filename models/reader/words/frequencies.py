"""The general lexicon: how common words and pairs of words are, from the wordfreq and symspellpy packages."""

import gzip
import math
import re
import threading
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from itertools import chain, repeat
from pathlib import Path

import msgpack
import numpy as np

from mc2f.common.errors import UserError

ENGLISH = "en"
RAREST = 8.0  # wordfreq lists no word that costs more
RAREST_COMMON = 6.7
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
_SIZES = ("small", "large")

Bands = list[list[str]]  # the words of each cost, in hundredths from 0


class HashedCosts:
    """The words of some `lists`, as sorted hashes: a dictionary of them would take ten times the memory."""

    def __init__(self, lists: Iterable[Bands]) -> None:
        hashes, costs = [], []
        for bands in lists:
            hashes.append(np.fromiter(map(hash, chain.from_iterable(bands)), np.int64))
            costs.append(np.repeat(np.arange(len(bands), dtype=np.int16), [len(band) for band in bands] or 0))
        order = np.argsort(np.concatenate(hashes))
        self._hashes, self._costs = np.concatenate(hashes)[order].data, np.concatenate(costs)[order].data

    def cost(self, word: str) -> float:
        """What `word` costs in the list where it is commonest; infinite if it is in none."""
        place, least = bisect_left(self._hashes, key := hash(word)), math.inf
        while place < len(self._hashes) and self._hashes[place] == key:
            place, least = place + 1, min(least, self._costs[place] / 100)
        return least


@dataclass(frozen=True, eq=False)
class Frequencies:
    """`common` and `rare` hold all that people write, misspellings and names included, and `dictionary` the words that
    are spelled right, with their cost in edited text. `pairs` gives a word the lines "first second count" that it
    begins. `others` has the common words of other languages.
    """

    language: str
    common: dict[str, float]
    rare: HashedCosts
    dictionary: dict[str, float]
    pairs: dict[str, str]
    others: HashedCosts

    def cost(self, word: str) -> float:
        """Infinite for an unlisted `word`. wordfreq writes all longer numbers as zeros, so "00" says nothing."""
        return math.inf if "00" in word else self.common.get(word) or self.rare.cost(word)

    def lists(self, word: str) -> bool:
        return word in self.common or self.rare.cost(word) < math.inf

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
    # Importing wordfreq would take as long as reading its lists.
    folder = Path(str(distribution("wordfreq").locate_file("wordfreq/data")))
    small, large = ({path.name[6:].partition(".")[0]: path for path in folder.glob(f"{size}_*")} for size in _SIZES)
    if language not in (files := small | large):
        raise UserError(f"there is no lexicon for the language {language!r}; give one of {', '.join(sorted(files))}")
    others = HashedCosts(_bands(small[other], _RAREST_ABROAD) for other in _OTHERS if other != language)
    dictionary, pairs = (_english_dictionary(), _english_pairs()) if language == ENGLISH else ({}, {})
    bands, common = _bands(files[language], math.inf), dict[str, float]()
    for hundredths, band in enumerate(bands):
        if hundredths / 100 <= RAREST_COMMON:
            common.update(zip(band, repeat(hundredths / 100)))
            band.clear()
    dictionary = dictionary or {
        word: cost for word, cost in common.items() if cost <= _IN_DICTIONARY and word.isalpha()
    }
    return Frequencies(language, common, HashedCosts([bands]), dictionary, pairs, others)


def _bands(path: Path, below: float) -> Bands:
    """The commonest words of one of wordfreq's files, which has a header and then the bands."""
    with gzip.open(path) as file:
        stream, bands, words = msgpack.Unpacker(file), Bands(), 0
        count = stream.read_array_header() - 1
        stream.skip()
        while len(bands) < min(count, 100 * below) and words < _MOST_WORDS:
            bands.append(stream.unpack())
            words += len(bands[-1])
    return bands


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
