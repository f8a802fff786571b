"""The general lexicon: how common words and pairs of words are, from the wordfreq and symspellpy packages."""

import gzip
import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import msgpack
import numpy as np
import regex
from numpy.typing import NDArray

from mc2f.common.errors import UserError
from mc2f.models.reader.words.stored import Arrays, Costs, WordList, WordTable, folder_of, loaded_once, stored

ENGLISH = "en"
RAREST = 8.0  # wordfreq lists no word that costs more
RAREST_COMMON = 6.7
_RAREST_COMMON_ELSEWHERE = 6.3  # other languages have more forms of a word, and no dictionary to tell the right ones
_RAREST_EVERYDAY = 5.5
_MOST_WORDS = 700_000
_LISTS_VERSION = 1  # raise it when any list in the cache would come out differently

# The languages of wordfreq that put spaces between words, by their script. Malay is too like Indonesian to tell.
LANGUAGES = {
    "Latin": (
        *("ca", "cs", "da", "de", "en", "es", "fi", "fil", "fr", "hu", "id", "is", "it", "lt", "lv", "nb", "nl"),
        *("pl", "pt", "ro", "sh", "sk", "sl", "sv", "tr", "vi"),
    ),
    "Cyrillic": ("bg", "mk", "ru", "uk"),
    "Greek": ("el",),
    "Arabic": ("ar", "fa", "ur"),
    "Hebrew": ("he",),
    "Devanagari": ("hi",),
    "Bengali": ("bn",),
    "Tamil": ("ta",),
}
_SCRIPT = regex.compile("|".join(rf"(?P<{script}>\p{{{script}}})" for script in LANGUAGES))

# symspellpy's pair counts come from about 2e13 words, and stop at 6.4 million.
_PAIRS_TOTAL, _FEWEST_PAIRS = 2e13, 6.4e6
_DICTIONARY, _PAIRS = "frequency_dictionary_en_82_765.txt", "frequency_bigramdictionary_en_243_342.txt"
_COSTS = 1000  # a word's number in a table is its cost in hundredths, plus this for each language before its own

Bands = list[list[str]]  # the words of each cost, in hundredths from 0


@dataclass(frozen=True, eq=False)
class Frequencies:
    """`common` has what people write most, misspellings and names included, and `dictionary` the words that are spelled
    right, with their cost in edited text. Only English has a true dictionary, and pairs of words.

    A `brief` lexicon knows only the everyday words of its language. `words` has those of both lists.
    """

    language: str
    words: WordList
    common: Costs
    dictionary: Costs
    brief: bool = False

    def cost(self, word: str) -> float:
        """Infinite for an unlisted `word`. wordfreq writes all longer numbers as zeros, so "00" says nothing."""
        if "00" in word:
            return math.inf
        return cost if (cost := self.common.of(word)) < math.inf else self._rare_cost(word)

    def lists(self, word: str) -> bool:
        return word in self.common or self._rare_cost(word) < math.inf

    def cost_abroad(self, word: str) -> float:
        """What `word` costs in the other language where it is commonest; infinite unless it is an everyday word."""
        for cost, language in everyday_costs(word):
            if language != self.language:
                return cost
        return math.inf

    def affinity(self, first: str, second: str) -> float:
        """The decimal logarithm of how much more often `second` follows `first` than chance would have it."""
        if self.language != ENGLISH or (cost := self.dictionary.of(first) + self.dictionary.of(second)) == math.inf:
            return 0.0
        pairs, counts = _english_pairs()
        expected = _PAIRS_TOTAL * 10**-cost
        if places := pairs.numbers(f"{first} {second}"):
            return math.log10(counts.item(places[0]) / expected)
        return min(0.0, math.log10(_FEWEST_PAIRS / 3 / expected)) if pairs.numbers(first) else 0.0

    def _rare_cost(self, word: str) -> float:
        return math.inf if self.brief else _rare_cost(self.language, word)


def general_frequencies(language: str, *, brief: bool = False) -> Frequencies:
    """The lexicon of `language`, a code such as "en", in full or in `brief`. All readers share it."""
    return _frequencies(language, brief)


@loaded_once
def _frequencies(language: str, brief: bool) -> Frequencies:
    if language not in _files():
        raise UserError(f"there is no lexicon for the language {language!r}; give one of {', '.join(sorted(_files()))}")

    def build() -> Arrays:
        bands = _bands(language, _RAREST_EVERYDAY if brief else _rarest_common(language))
        lists = {"common": dict(zip(chain.from_iterable(bands), (_hundredths(bands) / 100).tolist(), strict=True))}
        if language == ENGLISH:
            lists["dictionary"] = _english_dictionary()
        words = [*dict.fromkeys(chain(*lists.values()))]
        return WordList.arrays(words) | {name: WordList.column(costs, words) for name, costs in lists.items()}

    arrays = stored_list(f"{language}-{'brief' if brief else 'common'}", build)
    words = WordList(arrays)
    common, dictionary = Costs(words, arrays["common"]), Costs(words, arrays.get("dictionary", arrays["common"]))
    return Frequencies(language, words, common, dictionary, brief)


def stored_list(name: str, build: Callable[[], Arrays]) -> Arrays:
    """The arrays called `name`, which `build` makes from the general lexicon."""
    return stored(name, _sources(), build)


@cache
def _sources() -> object:
    files = [*_files().values(), *(folder_of("symspellpy") / name for name in (_DICTIONARY, _PAIRS))]
    return _LISTS_VERSION, unicodedata.unidata_version, sorted((path.name, path.stat().st_size) for path in files)


@lru_cache(maxsize=2**13)
def everyday_costs(word: str) -> tuple[tuple[float, str], ...]:
    """Each language in which `word` is an everyday one, after its cost there. The least cost comes first."""
    if not (script := script_of(word)):
        return ()
    languages, numbers = LANGUAGES[script], _everyday_words(script).numbers(word)
    return tuple(sorted([(number % _COSTS / 100, languages[number // _COSTS]) for number in numbers]))


def script_of(word: str) -> str | None:
    """The script of the first letter of `word`, if `LANGUAGES` has it."""
    return "Latin" if word.isascii() else match.lastgroup if (match := _SCRIPT.match(word)) else None


def _rarest_common(language: str) -> float:
    return RAREST_COMMON if language == ENGLISH else _RAREST_COMMON_ELSEWHERE


@lru_cache(maxsize=2**8)
def _rare_cost(language: str, word: str) -> float:
    return found[0] / 100 if (found := _rare_words(language).numbers(word)) else math.inf


@loaded_once
def _rare_words(language: str) -> WordTable:
    def build() -> Arrays:
        common = round(100 * _rarest_common(language)) + 1
        bands = [[] if cost < common else band for cost, band in enumerate(_bands(language, RAREST))]
        return WordTable.arrays([*chain.from_iterable(bands)], _hundredths(bands))

    return WordTable(stored_list(f"{language}-rare", build))


@loaded_once
def _everyday_words(script: str) -> WordTable:
    def build() -> Arrays:
        lists = [_bands(language, _RAREST_EVERYDAY) for language in LANGUAGES[script]]
        numbers = np.concatenate([place * _COSTS + _hundredths(bands) for place, bands in enumerate(lists)])
        return WordTable.arrays([word for bands in lists for band in bands for word in band], numbers)

    return WordTable(stored_list(f"{script}-everyday", build))


def _hundredths(bands: Bands) -> NDArray[np.int64]:
    """The cost of each word in the `bands`."""
    return np.repeat(np.arange(len(bands)), [len(band) for band in bands])


@cache
def _files() -> dict[str, Path]:
    """wordfreq's longest list of each language."""
    folder = folder_of("wordfreq") / "data"
    return {path.name[6:].partition(".")[0]: path for size in ("small", "large") for path in folder.glob(f"{size}_*")}


def _bands(language: str, rarest: float) -> Bands:
    """The words of a `language` that cost `rarest` at most. wordfreq's files have a header and then the bands."""
    with gzip.open(_files()[language]) as file:
        stream, bands, words = msgpack.Unpacker(file, read_size=2**16), Bands(), 0
        count = stream.read_array_header() - 1
        stream.skip()
        while len(bands) < min(count, round(100 * rarest) + 1) and words < _MOST_WORDS:
            bands.append(stream.unpack())
            words += len(bands[-1])
    return bands


def _symspell_file(name: str) -> str:
    return (folder_of("symspellpy") / name).read_text("utf-8-sig")


def _english_dictionary() -> dict[str, float]:
    cells = _symspell_file(_DICTIONARY).split()
    counts = np.array(cells[1::2], np.float64)
    return dict(zip(cells[::2], np.log10(counts.sum() / counts).tolist(), strict=True))


@loaded_once
def _english_pairs() -> tuple[WordTable, NDArray[np.int64]]:
    """The place of each pair, written "first second", among the counts. The table also has each first word alone."""

    def build() -> Arrays:
        cells = _symspell_file(_PAIRS).split()
        entries = [*map(" ".join, zip(cells[::3], cells[1::3], strict=True)), *dict.fromkeys(cells[::3])]
        return WordTable.arrays(entries, np.arange(len(entries))) | {"counts": np.array(cells[2::3], np.int64)}

    arrays = stored_list("en-pairs", build)
    return WordTable(arrays), arrays["counts"]
