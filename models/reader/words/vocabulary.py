"""The words that one reader knows: the general lexicon, with those of a bundle and of the operator."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Set
from functools import cached_property, lru_cache
from itertools import compress, islice, starmap, zip_longest
from operator import add
from typing import NamedTuple

from mc2f.models.reader.lexicon import Lexicon
from mc2f.models.reader.words import shapes
from mc2f.models.reader.words.frequencies import (
    ENGLISH,
    LANGUAGES,
    RAREST,
    RAREST_COMMON,
    Frequencies,
    stored_list,
)
from mc2f.models.reader.words.stored import Arrays, Costs, WordList, WordTree, loaded_once, text_array, text_of

_FAMILIAR = 6.0  # whatever is written once in a million words is a word, be it slang or a name
_FAMILIAR_LONG, _FAMILIAR_STRETCHED = 6.5, 5.6
_SOLID = {1: 2.1, 2: 3.6, 3: 4.9}  # by length: short strings are common as abbreviations, without being words
_SOLID_LONG, _SOLID_ELSEWHERE = 6.3, 5.8
_INFORMAL, _DOUBLE_LEAD = 0.3, 0.5
CHEAPEST_RESPELLED = 3.2  # commoner words are hardly worth a disguise
_WATCHED = 3.5
_DERIVATION = 2.0
_FEWEST_TEXTS = 2
_FEWEST_OWN_WORDS = 100_000  # so that the words of a few texts do not pass for very common ones

_VOWELS = {
    "Latin": "aeiou",
    "Cyrillic": "\u0430\u0435\u0438\u043e\u0443\u044b\u044d\u044e\u044f",
    "Greek": "\u03b1\u03b5\u03b7\u03b9\u03bf\u03c5\u03c9",
}
_NUMBER = re.compile(r"(?=.{3,7}$)[$#]?[0-9][0-9.,/-]+%?")
STRETCH = re.compile(r"([^\W\d_])\1\1")
_PLAIN_RESPELLINGS = [(written, meant) for written, meant, cost in shapes.RESPELLINGS if cost < 2.5]
_ENDS = "end_"  # the name of the tree of words written backwards
_NO_LEXICON = Lexicon({})
_PREFIXES = ("un", "re", "non", "over", "under", "anti", "pre", "post", "mis", "de", "semi", "sub", "super", "out")
_SUFFIXES = (
    *("s", "es", "ed", "ing", "er", "ers", "est", "ly", "ness", "less", "ful", "ish", "like", "able", "ably"),
    *("y", "ier", "iest", "ism", "ist", "ists", "ize", "ized", "izing", "ian", "esque", "ic", "dom", "ville"),
)


class Alphabet(NamedTuple):
    """The letters of a language: its `script`, its `vowels`, and the `accented` letters among them all."""

    script: str
    vowels: str
    accented: str = ""


class Vocabulary:
    """Words are in the form of `str.casefold`.

    `targets` are the words that a disguise may stand for, with their costs, and `spelled` those that a slip may. A
    `solid` word is one in its own right, and no fragment of another. `doubles` gives the rare words that are more often
    a respelling, as "looser" is, the word that they stand for.
    """

    def __init__(
        self,
        general: Frequencies,
        own: Mapping[str, float] = {},
        lexicon: Lexicon = _NO_LEXICON,
        *,
        guest: bool = False,
    ) -> None:
        """`own` gives the costs of further words, and `lexicon` is a bundle's.

        The vocabulary of a `guest` language keeps no words in memory, which makes it slower to use.
        """
        self.general = general
        self.english = general.language == ENGLISH
        self._own, self._listed, self.tied = own, lexicon.counts, lexicon.tied
        self._arrays = arrays = _general_arrays(general)
        self.alphabet = Alphabet(*json.loads(text_of(arrays["alphabet"])))

        targets = Costs(general.words, arrays["targets"])
        cheaper = {word: min(cost, general.common.of(word)) for word, cost in own.items() if cost < targets.of(word)}
        self.targets = Costs(general.words, arrays["targets"], cheaper)
        self.spelled: Container[str] = Costs(general.words, arrays["spelled"])
        self.solid: Container[str] = Costs(general.words, arrays["solid"])
        self.doubles: dict[str, str] = {}
        own_spelled, self._own_solid = set[str](), set[str]()
        if not guest:
            words = [*general.words]
            spelled, solid = (set(compress(words, (arrays[name] == 0).tobytes())) for name in ("spelled", "solid"))
            familiar = {word for word, cost in own.items() if cost <= _FAMILIAR}
            own_spelled = {word for word in familiar - spelled if not STRETCH.search(word)}
            self._own_solid = {word for word in familiar - solid if len(word) > 3}
            spelled |= own_spelled
            solid |= self._own_solid
            self.doubles = self._doubles(self.tied & solid, words) if self.english and self.tied else {}
            solid.difference_update(self.doubles)
            self.spelled, self.solid = spelled, solid

        # The stored trees hold the general words, and small ones hold what the own words add to those.
        self._starts, self._own_starts = WordTree(arrays), WordTree(WordTree.arrays(cheaper))
        self._ends, self._own_ends = WordTree(arrays, _ENDS), WordTree(WordTree.arrays(_backwards(own_spelled)))
        self.following = lru_cache(maxsize=2**15 if self.english else 2**11 if general.brief else 2**13)(
            self._following
        )

    def cost(self, word: str) -> float:
        """What `word` costs as it is written."""
        cost = min(self.general.cost(word), self._own.get(word, math.inf))
        if cost > _FAMILIAR and (word in self.general.dictionary or (len(word) > 4 and word in self._listed)):
            return min(cost, RAREST - 0.5)
        return cost if cost < math.inf else unknown_cost(len(word))

    def cost_to_leave(self, word: str) -> float:
        """As `cost`, but less for a word that is made by rule from others, or that another language has."""
        cost = self.cost(word)
        if cost <= _FAMILIAR:
            return cost
        dictionary = self.general.dictionary
        derived = min((self.cost(stem) for stem in self._stems(word) if stem in dictionary), default=math.inf)
        return min(cost, max(derived + _DERIVATION, RAREST - 0.8), self.general.cost_abroad(word) + 2.5)

    def is_settled(self, word: str) -> bool:
        """Whether `word` is spelled right, so that no search is made for another."""
        if word in self.solid or word in self._own:
            return True
        if not self.english:
            return self.general.cost(word) <= (_FAMILIAR_STRETCHED - 1 if STRETCH.search(word) else _SOLID_ELSEWHERE)
        if word in self.general.dictionary and (len(word) > 3 or self.cost(word) < RAREST_COMMON - 0.3):
            return True
        most = _FAMILIAR_STRETCHED if STRETCH.search(word) else _FAMILIAR if len(word) < 5 else _FAMILIAR_LONG
        return self.general.cost(word) <= most

    def is_plain(self, core: str) -> bool:
        """Whether `core` is surely no disguise and no part of one: a word in usual letter case, or a number."""
        if not (core[1:].islower() or core.isupper()):
            return not core or bool(_NUMBER.fullmatch(core))
        if (folded := core.casefold()) in self.solid or (word := folded.removesuffix("'s")) in self.solid:
            return True
        return self.english and len(word) > 4 and word in self.general.dictionary and word not in self.doubles

    def looks_disguised(self, spelling: str) -> bool:
        """Whether a `spelling` is, at a glance, a word under a simple disguise."""
        spelling = spelling.casefold()
        return any(len(one) > 2 and one in self.solid and one != spelling for one in shapes.plain_spellings(spelling))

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
        spoken = min(max(self._informality(word), 0.0), 0.8)
        return (
            cost - spoken if cost > CHEAPEST_RESPELLED else CHEAPEST_RESPELLED + 0.2 + 0.6 * (CHEAPEST_RESPELLED - cost)
        )

    def begins_a_word(self, letters: str) -> bool:
        return self._starts.node(letters) >= 0 or self._own_starts.node(letters) >= 0

    def preceding(self, word: str) -> list[str]:
        """For each end of `word`, from the empty one on, the letters that stand before it in the spelled words.

        The list stops at the longest end that a spelled word has.
        """
        backwards = word[::-1]
        return [*starmap(add, zip_longest(self._ends.along(backwards), self._own_ends.along(backwards), fillvalue=""))]

    def with_outline(self, letters: str) -> list[str]:
        """The solid words with the length of `letters`, and the same first and last one."""
        words = self._by_outline.get(_outline(letters), "").split()
        return [word for word in words if word not in self.doubles]

    @cached_property
    def _by_outline(self) -> dict[str, str]:
        groups: dict[str, str] = json.loads(text_of(self._arrays["outlines"]))
        return groups | {key: f"{groups.get(key, '')} {words}" for key, words in _outlines(self._own_solid).items()}

    def _informality(self, word: str) -> float:
        """How much commoner `word` is in all that people write than in print."""
        return 0.0 if (printed := self.general.dictionary.of(word)) == math.inf else printed - self.targets[word]

    def _doubles(self, tied: Set[str], words: list[str]) -> dict[str, str]:
        """People respell the words that decide a class. A real word is taken for one only if that is informal, too."""
        common, doubles = self.general.common, {}
        unfamiliar = set(compress(words, ((common.column > _FAMILIAR) & (common.column < math.inf)).tobytes()))
        for word in sorted(tied, key=lambda word: (-self.targets[word], word)):
            if len(word) > 2 and CHEAPEST_RESPELLED < (cost := self.targets[word]) < _FAMILIAR:
                for spelling in unfamiliar & _respellings(word):
                    rare = min(common[spelling], self._own.get(spelling, RAREST)) > max(_FAMILIAR, cost + _DOUBLE_LEAD)
                    real = spelling in self.general.dictionary and self._informality(word) < _INFORMAL
                    if rare and not real and len(spelling) > 2:
                        doubles[spelling] = word
        return doubles

    def _following(self, prefix: str) -> dict[str, float]:
        """The letters that can follow `prefix` in a target, each with the cost of the commonest such target."""
        letters = self._starts.following(prefix)
        if own := self._own_starts.following(prefix):
            letters = dict(sorted((letters | {a: min(cost, letters.get(a, cost)) for a, cost in own.items()}).items()))
        return letters

    def _stems(self, word: str) -> Iterable[str]:
        if not self.english:  # the last part of a compound, after a word and perhaps a linking letter
            cuts = range(4, len(word) - 3)
            return [word[cut:] for cut in cuts if word[:cut] in self.solid or word[: cut - 1] in self.solid]
        stems = [word.removeprefix(prefix) for prefix in filter(word.startswith, _PREFIXES)]
        for suffix in filter(word.endswith, _SUFFIXES):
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


@loaded_once
def _general_vocabulary(general: Frequencies) -> Vocabulary:
    return Vocabulary(general)


def _respellings(word: str) -> set[str]:
    """The `word` with a vowel dropped, a double letter made single or the reverse, or a sound spelled otherwise."""
    found = {word[:place] + word[place + 1 :] for place in range(1, len(word) - 1) if word[place] in "aeiou"}
    found |= {word[:place] + word[place + 1 :] for place in range(1, len(word)) if word[place] == word[place - 1]}
    found |= {word[:place] + word[place - 1 :] for place in range(2, len(word) + 1)}
    return found | {word.replace(meant, written) for written, meant in _PLAIN_RESPELLINGS if meant in word}


def _alphabet(general: Frequencies) -> Alphabet:
    script = next((name for name in _VOWELS if general.language in LANGUAGES[name]), "Latin")
    if general.language == ENGLISH:
        return Alphabet(script, _VOWELS[script])
    counts = Counter("".join(islice(general.common, 5000)))
    accented = "".join(letter for letter, count in counts.most_common() if count > 5 and shapes.base(letter) != letter)
    vowels = "".join(letter for letter in accented if shapes.base(letter) in _VOWELS[script])
    return Alphabet(script, _VOWELS[script] + vowels, accented)


def _outline(word: str) -> str:
    return f"{word[0]}{word[-1]}{len(word)}"


def _outlines(words: Iterable[str]) -> dict[str, str]:
    groups = defaultdict(list)
    for word in words:
        groups[_outline(word)].append(word)
    return {outline: " ".join(group) for outline, group in groups.items()}


def _backwards(words: Iterable[str]) -> dict[str, float]:
    return {word[::-1]: 0.0 for word in words}


@loaded_once
def _general_arrays(general: Frequencies) -> Arrays:
    """All that a vocabulary derives from the `general` lexicon."""

    def build() -> Arrays:
        targets, spelled, solid = _general_words(general)
        words = [*general.words]
        return {
            "targets": WordList.column(targets, words),
            "spelled": WordList.column(dict.fromkeys(spelled, 0.0), words),
            "solid": WordList.column(dict.fromkeys(solid, 0.0), words),
            "alphabet": text_array(json.dumps(_alphabet(general))),
            "outlines": text_array(json.dumps(_outlines(solid), ensure_ascii=False)),
            **WordTree.arrays(targets),
            **WordTree.arrays(_backwards(spelled), _ENDS),
        }

    return stored_list(f"{general.language}-{'brief' if general.brief else 'common'}-targets", build)


def _general_words(general: Frequencies) -> tuple[dict[str, float], Set[str], Set[str]]:
    """The targets, the spelled words and the solid ones."""
    common = general.common.as_dict()
    if general.language != ENGLISH:
        words = {
            word: cost
            for word, cost in common.items()
            if cost <= _SOLID.get(len(word), RAREST) + 1 and word.isalpha() and not STRETCH.search(word)
        }
        return words, words.keys(), {w for w, cost in words.items() if cost <= _SOLID.get(len(w), _SOLID_ELSEWHERE)}
    dictionary, targets, solid = general.dictionary.as_dict(), {}, []
    for word, cost in common.items():
        most = _SOLID.get(len(word), _SOLID_LONG)
        if cost <= most + 1 and (word in dictionary or (word.isalpha() and not STRETCH.search(word))):
            targets[word] = cost
            if cost <= most and (cost <= _FAMILIAR or word in dictionary):
                solid.append(word)
    contractions = {word: cost for word, cost in islice(common.items(), 3000) if "'" in word}
    targets, solid = targets | contractions, [*solid, *contractions]
    rare = [word for word in dictionary if len(word) > 3 and word not in targets]
    spelled = [word for word, cost in targets.items() if cost <= _FAMILIAR or word in dictionary]
    # The cost in print stands in for a rare word's, so that the list of rare words need not be loaded yet.
    for word in rare:
        targets[word] = common.get(word) or min(max(dictionary[word], RAREST_COMMON), RAREST)
    return targets, frozenset(spelled + rare), frozenset(solid)
