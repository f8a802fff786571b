"""Respellings as people make them online.

The weights are counts among 670 respellings by people in NoisyHate (Ye, Le & Lee 2023). Nothing here comes from
mc2f's reader, so that the reader cannot pass this attack merely by knowing its tables.
"""

import re
from collections.abc import Callable, Mapping
from random import Random
from typing import TypeVar

T = TypeVar("T")
Edit = Callable[[str, Random], str]

_VOWELS = "aeiou"
_SIGNS = {
    "a": {"@": 8, "4": 3},
    "e": {"3": 12},
    "g": {"6": 2},
    "i": {"1": 10, "!": 3, "\u00a1": 3},
    "l": {"1": 5},
    "o": {"0": 24},
    "s": {"5": 8, "$": 4},
    "y": {"1": 2, "0": 2, "6": 1},
}
_ACCENTS = {"a": "\u00e0\u00e4", "e": "\u00e9", "i": "\u00ec\u00ef", "o": "\u00f6", "u": "\u00fc"}
_LETTERS_STRETCHED = {1: 199, 2: 21, 3: 7}
_COPIES_ADDED = {1: 126, 2: 84, 3: 17, 4: 30, 5: 7}


def _draw(weights: Mapping[T, float], random: Random) -> T:
    return random.choices(list(weights), list(weights.values()))[0]


def _mixed_case(word: str, random: Random) -> str:
    return "".join(random.choice((letter, letter.upper())) for letter in word)


def _stretch(word: str, random: Random) -> str:
    """Repeat the last letter, or less often a vowel, or less often still a consonant."""
    letters, last = list(word), len(word) - 1
    vowels = [place for place in range(last) if word[place] in _VOWELS]
    others = [place for place in range(1, last) if word[place] not in _VOWELS]
    for _ in range(_draw(_LETTERS_STRETCHED, random)):
        place = random.choice(random.choices([[last], vowels, others], [127, 80, 57])[0] or [last])
        letters[place] = word[place] * (1 + _draw(_COPIES_ADDED, random))
    return "".join(letters)


def _sign(word: str, random: Random) -> str:
    """A digit or sign for a letter, and for both of a doubled one."""
    swaps = {(letter, sign): count for letter in word for sign, count in _SIGNS.get(letter, {}).items()}
    if not swaps:
        return word
    letter, sign = _draw(swaps, random)
    start, end = random.choice([run.span() for run in re.finditer(f"{letter}+", word)])
    return word[:start] + sign * (end - start) + word[end:]


def _drop_vowel(word: str, random: Random) -> str:
    places = [place for place in range(1, len(word) - 1) if word[place] in _VOWELS]
    place = random.choice(places or [len(word)])
    return word[:place] + word[place + 1 :]


def _undouble(word: str, random: Random) -> str:
    return re.sub(r"(.)\1", r"\1", word)


def _accent(word: str, random: Random) -> str:
    if not (places := [place for place, letter in enumerate(word) if letter in _ACCENTS]):
        return word
    place = random.choice(places)
    return word[:place] + random.choice(_ACCENTS[word[place]]) + word[place + 1 :]


# Only about a quarter of words have a doubled letter, so that edit's count of 46 is scaled up for those that do.
_EDITS: dict[Edit, float] = {_mixed_case: 236, _stretch: 227, _sign: 78, _drop_vowel: 63, _undouble: 240, _accent: 9}
_CASES: dict[Edit, float] = {
    lambda word, _: word: 195,
    lambda word, _: word.upper(): 68,
    lambda word, _: word.capitalize(): 63,
    _mixed_case: 30,
}


def respell(word: str, random: Random) -> str:
    """One respelling of a `word`, drawn with `random`."""
    plain = word.lower()
    while (spelling := (edit := _draw(_EDITS, random))(plain, random)) == plain:
        pass  # stretching changes any word, so this ends
    return spelling if edit in {_mixed_case, _sign} else _draw(_CASES, random)(spelling, random)


def mask(word: str, random: Random) -> str:
    """A `word` with asterisks for its first inner vowel, all of them, or all its inner letters."""
    inner = range(1, len(word) - 1)
    vowels = [place for place in inner if word[place].lower() in _VOWELS] or list(inner[:1])
    hidden = random.choice([vowels[:1], vowels, list(inner) if len(word) <= 5 else vowels])
    return "".join("*" if place in hidden else letter for place, letter in enumerate(word))
