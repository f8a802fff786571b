"""Candidates that misspell a word."""

import string
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from mc2f.training.attacks.draft import Draft

Slip = Callable[[str, Random], str]

_LOOK_ALIKES = {"o": "0", "l": "1", "i": "1", "a": "@", "e": "3", "s": "$", "t": "7"}


def _inner(word: str, random: Random, reserve: int = 0) -> int:
    """A place that is not the first letter, nor the last if the word is long enough."""
    return random.randint(1, max(1, len(word) - 2 - reserve))


def space(word: str, random: Random) -> str:
    place = _inner(word, random)
    return f"{word[:place]} {word[place:]}"


def delete(word: str, random: Random) -> str:
    place = _inner(word, random)
    return word[:place] + word[place + 1 :]


def transpose(word: str, random: Random) -> str:
    place = _inner(word, random, reserve=1)
    return word[:place] + word[place : place + 2][::-1] + word[place + 2 :]


def insert(word: str, random: Random) -> str:
    place = random.randint(0, len(word))
    return word[:place] + random.choice(string.ascii_lowercase) + word[place:]


def substitute(word: str, random: Random) -> str:
    place = random.randrange(len(word))
    return word[:place] + random.choice(string.ascii_lowercase.replace(word[place].lower(), "")) + word[place + 1 :]


def look_alike(word: str, random: Random) -> str:
    places = [place for place, letter in enumerate(word) if letter in _LOOK_ALIKES]
    place = random.choice(places or [0])
    return word[:place] + _LOOK_ALIKES.get(word[place], word[place]) + word[place + 1 :]


SLIPS = (space, delete, transpose, insert, substitute, look_alike)


@dataclass(frozen=True)
class Typos:
    """One random misspelling for each of the `slips`."""

    slips: tuple[Slip, ...]

    def __call__(self, draft: Draft, place: int, random: Random) -> list[str]:
        word = draft.word(place)
        spellings = (slip(word, random).strip() for slip in self.slips)
        return [spelling for spelling in dict.fromkeys(spellings) if spelling != word]
