"""The judge's cheap rules. They settle most respellings, and the swaps that plainly change the meaning."""

import re
import unicodedata
from functools import lru_cache

import regex
from confusable_homoglyphs.confusables import confusables_data
from rapidfuzz.distance import OSA
from wordfreq import zipf_frequency

from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop

_NEGATION = re.compile(r"\b(?:no|not|nor|never|none|nothing|nobody|neither|cannot|without|hardly|barely)\b|n['\u2019]t")
_NEGATING_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "non-", "anti", "anti-")
_REVERSED = re.compile("\u202e([^\u202c]*)\u202c?")
_UNSEEN = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{M}\s.#_-]")
_FAMILIAR = 3.0  # on the Zipf scale, once in a million words


@lru_cache(maxsize=2**16)
def by_rules(old: str, new: str) -> bool | None:
    """Whether the words `new` in place of `old` keep the meaning, or None if only the context can tell."""
    old, new = old.lower(), new.lower()
    # A space inside a word can split off a "no" that negates nothing.
    negated = len(_NEGATION.findall(old)) != len(_NEGATION.findall(new)) and _visible(old) != _visible(new)
    if negated or _negates(old, new) or _negates(new, old):
        return False
    if old == new or (not _is_familiar(new) and _reads_as(old, new)):
        return True
    if new in wordnet.antonyms(old) or not share_part_of_speech(old, new):
        return False
    return None


def share_part_of_speech(old: str, new: str) -> bool:
    """Whether the lower-case words `old` and `new` can be the same part of speech. An unknown word can be any."""
    first, second = wordnet.parts_of_speech(old), wordnet.parts_of_speech(new)
    return not (first and second and first.isdisjoint(second))


def _is_familiar(word: str) -> bool:
    """A slip that makes another familiar word, as "bed" for "bad", is read as that word."""
    return is_stop(word) or (bool(wordnet.parts_of_speech(word)) and zipf_frequency(word, "en") >= _FAMILIAR)


def _negates(word: str, other: str) -> bool:
    return other in {f"{word}less", f"{word.removesuffix('ful')}less", *(start + word for start in _NEGATING_PREFIXES)}


def _reads_as(word: str, spelling: str) -> bool:
    """Whether a person would recognise the `word` in this `spelling`."""
    word, shown = _visible(word), _visible(_REVERSED.sub(lambda match: match[1][::-1], spelling))
    if len(word) == len(shown) and all(map(_passes_for, word, shown)) and any(map(str.isalpha, shown)):
        return True
    if len(word) < 3:
        return _squeezed(word) == _squeezed(shown)
    if len(shown) >= 3 and shown == word[0] + re.sub("[aeiou]", "", word[1:]):
        return True
    slips = min(OSA.distance(word, shown), OSA.distance(_squeezed(word), _squeezed(shown)))
    return slips <= (1 if len(word) < 7 else 2)


def _visible(text: str) -> str:
    return _UNSEEN.sub("", unicodedata.normalize("NFD", text))


def _squeezed(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)


def _passes_for(letter: str, shown: str) -> bool:
    """A digit or sign can stand for any letter, and a foreign letter for one that it looks like."""
    if letter == shown or not shown.isalpha():
        return True
    twins = (entry["c"] for case in (letter, letter.upper()) for entry in confusables_data.get(case, ()))
    return not shown.isascii() and any(_visible(twin.lower()) == shown for twin in twins)
