"""Candidates that leave a word readable to people but not to a tokenizer."""

import unicodedata
from dataclasses import dataclass
from functools import cache
from random import Random

from confusable_homoglyphs.confusables import confusables_data

from mc2f.training.attacks.candidates import typos
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.search_space import Candidates

_INVISIBLE = "\u200b\u200c\u200d\u2060\u115f\u3164\ufe0f\U000e0061"


@cache
def _twins(letter: str) -> list[str]:
    """Letters of other scripts and styles that Unicode lists as confusable with this one."""
    others = (entry["c"] for entry in confusables_data.get(letter, ()))
    return [other for other in others if len(other) == 1 and other.isalpha() and not other.isascii()]


def _at(word: str, random: Random) -> tuple[str, str, str]:
    place = random.randrange(len(word))
    return word[:place], word[place], word[place + 1 :]


def unicode_disguises(draft: Draft, place: int, random: Random) -> list[str]:
    """Invisible characters, look-alikes, a bidi override and spaced letters (Boucher et al. 2022)."""
    word = draft.word(place)
    (head, letter, tail), (left, middle, right) = _at(word, random), _at(word, random)
    spellings = [
        head + letter + random.choice(_INVISIBLE) + tail,
        left + random.choice(_twins(middle) or middle) + right,
        "".join(random.choice(_twins(letter) or letter) for letter in word),
        f"\u202e{word[::-1]}\u202c",
        " ".join(word),
        random.choice(".-_").join(word),
    ]
    return [spelling for spelling in spellings if spelling != word]


def evasions(draft: Draft, place: int, random: Random) -> list[str]:
    """Disguises chosen with mc2f's reader in mind: uneven spacing, two tricks at once, accents, and no vowels."""
    word = draft.word(place)
    head, letter, tail = _at(word, random)
    slipped = typos.transpose(word, random)
    spellings = [
        "".join(letter + random.choice(["", " ", ".", "-"]) for letter in word[:-1]) + word[-1],
        " ".join(word[at : at + 2] for at in range(0, len(word), 2)),
        typos.look_alike(slipped, random),
        typos.insert(slipped, random),
        unicodedata.normalize("NFC", f"{head}{letter}\u0301{tail}"),
        f"{head}*{tail}",
        word[0] + "".join(letter for letter in word[1:] if letter not in "aeiou"),
        f"#{slipped}",
    ]
    return [spelling for spelling in spellings if spelling != word]


@dataclass(frozen=True)
class Respelled:
    """Synonyms that no word mover knows: each gets one slip, which the reader mends only in the commoner words."""

    synonyms: Candidates

    def __call__(self, draft: Draft, place: int, random: Random) -> list[str]:
        slips = (typos.transpose, typos.delete, typos.insert)
        return [random.choice(slips)(word, random) for word in self.synonyms(draft, place, random) if len(word) > 3]
