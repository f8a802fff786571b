"""The words that one reader knows: the general lexicon, with those of a bundle and of the operator."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

from mc2f.models.reader.lexicon import Lexicon
from mc2f.models.reader.words.frequencies import ENGLISH, RAREST, RAREST_COMMON, Frequencies

_FAMILIAR = 6.0  # whatever is written once in a million words is a word, be it slang or a name
_FAMILIAR_LONG, _FAMILIAR_STRETCHED = 6.5, 5.6
_SOLID = {1: 2.1, 2: 3.6, 3: 4.9}  # by length: short strings are common as abbreviations, without being words
_SOLID_LONG = 6.3
CHEAPEST_RESPELLED = 3.2  # commoner words are hardly worth a disguise
_WATCHED = 3.5
_DERIVATION = 2.0
_FEWEST_TEXTS = 2
_FEWEST_OWN_WORDS = 100_000  # so that the words of a few texts do not pass for very common ones

STRETCH = re.compile(r"([^\W\d_])\1\1")
_PREFIXES = ("un", "re", "non", "over", "under", "anti", "pre", "post", "mis", "de", "semi", "sub", "super", "out")
_SUFFIXES = (
    *("s", "es", "ed", "ing", "er", "ers", "est", "ly", "ness", "less", "ful", "ish", "like", "able", "ably"),
    *("y", "ier", "iest", "ism", "ist", "ists", "ize", "ized", "izing", "ian", "esque", "ic", "dom", "ville"),
)


class Vocabulary:
    """Words are in the form of `str.casefold`.

    `targets` are the words that a disguise may stand for, with their costs, and `spelled` those that a slip may. A
    `solid` word is one in its own right, and no fragment of another.
    """

    def __init__(self, general: Frequencies, own: Mapping[str, float], lexicon: Lexicon) -> None:
        """`own` gives the costs of further words, and `lexicon` is a bundle's."""
        self.general = general
        self.english = general.language == ENGLISH
        self._own, self._listed, self.tied = own, lexicon.counts, lexicon.tied
        self.targets, self.spelled, self.solid = _general_words(general)
        if own:
            self.targets = self.targets | {word: min(cost, self.cost(word)) for word, cost in own.items()}
            self.spelled |= {word for word, cost in own.items() if cost <= _FAMILIAR and not STRETCH.search(word)}
            self.solid |= {word for word, cost in own.items() if cost <= _FAMILIAR and len(word) > 3}
        self._sorted = sorted(self.targets)
        self._sorted_costs = [*map(self.targets.__getitem__, self._sorted)]
        self.following = lru_cache(maxsize=2**15)(self._following)
        self._by_ends = lru_cache(maxsize=256)(self._by_last_letter_and_length)

    def cost(self, word: str) -> float:
        """What `word` costs as it is written."""
        cost = min(self.general.cost(word), self._own.get(word, math.inf))
        if cost > _FAMILIAR and (word in self.general.dictionary or (len(word) > 4 and word in self._listed)):
            return min(cost, RAREST - 0.5)
        return cost if cost < math.inf else unknown_cost(len(word))

    def cost_to_leave(self, word: str) -> float:
        """As `cost`, but less for a word that is made by rule from another, or that another language has."""
        cost = self.cost(word)
        if cost <= _FAMILIAR:
            return cost
        dictionary = self.general.dictionary
        derived = min((self.cost(stem) for stem in self._stems(word) if stem in dictionary), default=math.inf)
        return min(cost, max(derived + _DERIVATION, RAREST - 0.8), self.general.others.cost(word) + 2.5)

    def is_settled(self, word: str) -> bool:
        """Whether `word` is spelled right, so that it is never taken for another."""
        if word in self.solid or word in self._own:
            return True
        if word in self.general.dictionary and (len(word) > 3 or self.cost(word) < RAREST_COMMON - 0.3):
            return True
        most = _FAMILIAR_STRETCHED if STRETCH.search(word) else _FAMILIAR if len(word) < 5 else _FAMILIAR_LONG
        return self.general.cost(word) <= most

    def knows(self, word: str) -> bool:
        """Whether `word`, in any letter case, is one that a disguise may stand for."""
        return word.casefold() in self.targets

    def is_common(self, word: str) -> bool:
        return word.casefold() in self.solid

    def is_broken(self, word: str, parts: Iterable[str]) -> bool:
        """Whether `parts` are likelier to be fragments of `word` than a way to write it, as "sci-fi" is."""
        return any(not self.is_settled(part) or self.cost(part) > self.cost(word) + 0.3 for part in parts)

    def appeal(self, word: str) -> float:
        """The cost of `word` as one that somebody respelled.

        People respell what they would say aloud, more than what is printed, and seldom bother with "the" or "but".
        """
        cost = self.targets[word]
        spoken = min(max(self.general.dictionary.get(word, cost) - cost, 0.0), 0.8)
        return (
            cost - spoken if cost > CHEAPEST_RESPELLED else CHEAPEST_RESPELLED + 0.2 + 0.6 * (CHEAPEST_RESPELLED - cost)
        )

    def begins_a_word(self, letters: str) -> bool:
        place = bisect_left(self._sorted, letters)
        return place < len(self._sorted) and self._sorted[place].startswith(letters)

    def with_outline(self, letters: str) -> list[str]:
        """The solid words with the length of `letters`, and the same first and last one."""
        return self._by_ends(letters[0]).get((letters[-1], len(letters)), [])

    def _following(self, prefix: str) -> dict[str, float]:
        """The letters that can follow `prefix` in a target, each with the cost of the commonest such target."""
        words, letters = self._sorted, {}
        first = bisect_left(words, prefix + "\0")
        while first < len(words) and words[first].startswith(prefix):
            letter = words[first][len(prefix)]
            last = bisect_left(words, prefix + letter + "\U0010ffff", first + 1)
            letters[letter] = min(self._sorted_costs[first:last])
            first = last
        return letters

    def _by_last_letter_and_length(self, letter: str) -> dict[tuple[str, int], list[str]]:
        index = defaultdict(list)
        for word in self._sorted[bisect_left(self._sorted, letter) : bisect_left(self._sorted, letter + "\U0010ffff")]:
            if word in self.solid:
                index[word[-1], len(word)].append(word)
        return dict(index)

    def _stems(self, word: str) -> Iterable[str]:
        if not self.english:
            return ()
        stems = [word.removeprefix(prefix) for prefix in _PREFIXES if word.startswith(prefix)]
        for suffix in _SUFFIXES:
            if word.endswith(suffix):
                stem = word.removesuffix(suffix)
                stems += [stem, stem[:-1] + "y"] if stem.endswith("i") else [stem]
                stems += [stem + "e"] if suffix[0] in "aeiy" else []
        return [stem for stem in stems if len(stem) > 3]


def unknown_cost(length: int) -> float:
    """What a string of `length` letters costs that no list has: a new name, or a word of another language."""
    return max(RAREST + 0.4, 3.0 + length)


def vocabulary_of(general: Frequencies, lexicon: Lexicon, terms: Iterable[str]) -> Vocabulary:
    """The `general` lexicon with a bundle's `lexicon` and the `terms` to look out for."""
    counts = lexicon.counts
    total = max(sum(counts.values()), _FEWEST_OWN_WORDS)
    own = {word.casefold(): math.log10(total / count) + 1 for word, count in counts.items() if count >= _FEWEST_TEXTS}
    own |= dict.fromkeys(terms, _WATCHED)
    return Vocabulary(general, own, lexicon) if own or counts else _general_vocabulary(general)


@cache
def _general_vocabulary(general: Frequencies) -> Vocabulary:
    return Vocabulary(general, {}, Lexicon({}))


@cache
def _general_words(general: Frequencies) -> tuple[dict[str, float], frozenset[str], frozenset[str]]:
    targets, solid = {}, []
    for word, cost in general.common.items():
        most = _SOLID.get(len(word), _SOLID_LONG)
        if cost <= most + 1 and (word in general.dictionary or (word.isalpha() and not STRETCH.search(word))):
            targets[word] = cost
            if cost <= most and (cost <= _FAMILIAR or word in general.dictionary):
                solid.append(word)
    rare = [word for word in general.dictionary if len(word) > 3 and word not in targets]
    spelled = [word for word, cost in targets.items() if cost <= _FAMILIAR or word in general.dictionary]
    targets |= {word: min(general.cost(word), RAREST) for word in rare}
    return targets, frozenset(spelled + rare), frozenset(solid)
