"""The general lexicon: how common words and pairs of words are, from the wordfreq and symspellpy packages."""

import gzip
import math
import re
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, wraps
from importlib.util import find_spec
from itertools import chain, repeat
from pathlib import Path
from typing import ParamSpec, TypeVar

import msgpack
import numpy as np
import regex

from mc2f.common.errors import UserError

ENGLISH = "en"
RAREST = 8.0  # wordfreq lists no word that costs more
RAREST_COMMON = 6.7
_RAREST_COMMON_ELSEWHERE = 6.3  # other languages have more forms of a word, and no dictionary to tell the right ones
_RAREST_EVERYDAY = 5.5
_MOST_WORDS = 700_000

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
_SAME_FIRST_WORD = re.compile(r"(\n\w+ ).*(?:\1.*)*")
_LOADING = threading.RLock()
_COST_BITS, _LIST_BITS = 10, 6
_HASH_MASK = -1 << (_COST_BITS + _LIST_BITS)

Bands = list[list[str]]  # the words of each cost, in hundredths from 0
Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")


def loaded_once(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """As `functools.cache`, but threads that need the same thing at once do not each load it."""
    cached: Callable[..., Loaded] = cache(load)

    @wraps(load)
    def locked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Loaded:
        with _LOADING:
            return cached(*arguments, **options)

    outer: Callable[..., Loaded] = cache(locked)
    return outer


class WordTable:
    """The words of some `lists`, as sorted numbers: a dictionary of them would take ten times the memory.

    Each number holds a word's hash, the place of its list, and its cost.
    """

    def __init__(self, lists: Iterable[Bands]) -> None:
        keys = []
        for place, bands in enumerate(lists):
            hashes = np.fromiter(map(hash, chain.from_iterable(bands)), np.int64)
            costs = np.repeat(np.arange(len(bands)), [len(band) for band in bands] or 0)
            keys.append(hashes & _HASH_MASK | place << _COST_BITS | costs)
        self._keys = np.sort(np.concatenate(keys)).data

    def entries(self, word: str) -> Iterator[tuple[int, float]]:
        """The place of each list that has `word`, and its cost there."""
        first = hash(word) & _HASH_MASK
        start = bisect_left(self._keys, first)
        for key in self._keys[start : start + (1 << _LIST_BITS)]:
            if key & _HASH_MASK != first:
                return
            place, hundredths = divmod(key - first, 1 << _COST_BITS)
            yield place, hundredths / 100


@dataclass(frozen=True, eq=False)
class Frequencies:
    """`common` has what people write most, misspellings and names included, and `dictionary` the words that are spelled
    right, with their cost in edited text. Only English has a true dictionary, and pairs of words.

    A `brief` lexicon knows only the everyday words of its language.
    """

    language: str
    common: dict[str, float]
    dictionary: dict[str, float]
    brief: bool = False

    def cost(self, word: str) -> float:
        """Infinite for an unlisted `word`. wordfreq writes all longer numbers as zeros, so "00" says nothing."""
        return math.inf if "00" in word else self.common.get(word) or self._rare_cost(word)

    def lists(self, word: str) -> bool:
        return word in self.common or self._rare_cost(word) < math.inf

    def cost_abroad(self, word: str) -> float:
        """What `word` costs in the other language where it is commonest; infinite unless it is an everyday word."""
        least = next((cost for cost, language in everyday_costs(word) if language != self.language), None)
        return math.inf if least is None else least

    def affinity(self, first: str, second: str) -> float:
        """The decimal logarithm of how much more often `second` follows `first` than chance would have it."""
        if self.language != ENGLISH or second not in self.dictionary or first not in self.dictionary:
            return 0.0
        if not (lines := _english_pairs().get(first)):
            return 0.0
        expected = _PAIRS_TOTAL * 10 ** -(self.dictionary[first] + self.dictionary[second])
        key = f"\n{first} {second} "
        if (start := lines.find(key)) < 0:
            return min(0.0, math.log10(_FEWEST_PAIRS / 3 / expected))
        return math.log10(int(lines[start + len(key) : start + len(key) + 16].split()[0]) / expected)

    def _rare_cost(self, word: str) -> float:
        return math.inf if self.brief else next(_rare_words(self.language).entries(word), (0, math.inf))[1]


def general_frequencies(language: str, *, brief: bool = False) -> Frequencies:
    """The lexicon of `language`, a code such as "en", in full or in `brief`. All readers share it."""
    return _frequencies(language, brief)


@loaded_once
def _frequencies(language: str, brief: bool) -> Frequencies:
    if language not in _files():
        raise UserError(f"there is no lexicon for the language {language!r}; give one of {', '.join(sorted(_files()))}")
    common: dict[str, float] = {}
    for hundredths, band in enumerate(_bands(language, _RAREST_EVERYDAY if brief else _rarest_common(language))):
        common.update(zip(band, repeat(hundredths / 100)))
    return Frequencies(language, common, _english_dictionary() if language == ENGLISH else common, brief)


@lru_cache(maxsize=2**13)
def everyday_costs(word: str) -> tuple[tuple[float, str], ...]:
    """Each language in which `word` is an everyday one, after its cost there. The least cost comes first."""
    if not (script := script_of(word)):
        return ()
    return tuple(sorted((cost, LANGUAGES[script][place]) for place, cost in _everyday_words(script).entries(word)))


def script_of(word: str) -> str | None:
    """The script of the first letter of `word`, if `LANGUAGES` has it."""
    return "Latin" if word.isascii() else match.lastgroup if (match := _SCRIPT.match(word)) else None


def _rarest_common(language: str) -> float:
    return RAREST_COMMON if language == ENGLISH else _RAREST_COMMON_ELSEWHERE


@loaded_once
def _rare_words(language: str) -> WordTable:
    common = round(100 * _rarest_common(language)) + 1
    return WordTable([[[] if cost < common else band for cost, band in enumerate(_bands(language, RAREST))]])


@loaded_once
def _everyday_words(script: str) -> WordTable:
    return WordTable(_bands(language, _RAREST_EVERYDAY) for language in LANGUAGES[script])


def _folder_of(package: str) -> Path:
    """Importing either package would take as long as reading its lists."""
    spec = find_spec(package)
    return Path(str(spec and spec.origin)).parent


@cache
def _files() -> dict[str, Path]:
    """wordfreq's longest list of each language."""
    folder = _folder_of("wordfreq") / "data"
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
    return (_folder_of("symspellpy") / name).read_text("utf-8-sig")


def _english_dictionary() -> dict[str, float]:
    cells = _symspell_file("frequency_dictionary_en_82_765.txt").split()
    counts = np.array(cells[1::2], np.float64)
    return dict(zip(cells[::2], np.log10(counts.sum() / counts).tolist(), strict=True))


@loaded_once
def _english_pairs() -> dict[str, str]:
    """For each word, the lines "first second count" that it begins."""
    pairs: dict[str, str] = {}
    for lines in _SAME_FIRST_WORD.finditer("\n" + _symspell_file("frequency_bigramdictionary_en_243_342.txt")):
        first = lines[1].strip()
        pairs[first] = pairs.get(first, "") + lines[0]
    return pairs
