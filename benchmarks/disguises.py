"""Disguises for benchmarks/reading.py and the reader's tests to put on plain sentences."""

import base64
import codecs
import random
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

import wordfreq

Disguise = Callable[[str, random.Random], str]

_WORD = re.compile(r"[^\W\d_]{4,}")
_VOWELS = "aeiouáàâãäéèêëíìîïóòôõöúùûü\u0430\u0435\u0438\u043e\u0443\u044b\u044d\u044e\u044f"
_SIGNS = {
    "a": "4@",
    "e": "3",
    "i": "1!",
    "o": "0",
    "s": "5$",
    "l": "1",
    "\u0430": "@",
    "\u043e": "0",
    "\u0437": "3",
    "\u0431": "6",
}
_LOOK_ALIKES = {
    "\u0430": "a\u03b1",
    "\u0435": "e",
    "\u043e": "o\u03bf",
    "\u0440": "p\u03c1",
    "\u0441": "c",
    "\u0443": "y",
    "\u0445": "x",
    "\u043a": "k\u03ba",
    "\u0442": "\u03c4",
    "\u043f": "n\u03c0",
}


def _at_one(word: str, rng: random.Random, fits: Callable[[int], bool], change: Callable[[str], str]) -> str:
    """The `word` with a `change` to one letter whose place `fits`."""
    if not (places := [place for place in range(len(word)) if fits(place)]):
        return word
    place = rng.choice(places)
    return word[:place] + change(word[place]) + word[place + 1 :]


def _stretched(word: str, rng: random.Random) -> str:
    return _at_one(
        word, rng, lambda at: word[at] in _VOWELS or at == len(word) - 1, lambda letter: letter * rng.randint(3, 6)
    )


RESPELLINGS: dict[str, Disguise] = {
    "stretched": _stretched,
    "doubled": lambda word, rng: _at_one(word, rng, bool, lambda letter: 2 * letter),
    "undoubled": lambda word, rng: _at_one(word, rng, lambda at: at > 0 and word[at] == word[at - 1], lambda _: ""),
    "dropped vowel": lambda word, rng: _at_one(
        word, rng, lambda at: 0 < at < len(word) - 1 and word[at] in _VOWELS, lambda _: ""
    ),
    "sign": lambda word, rng: _at_one(word, rng, lambda at: word[at] in _SIGNS, lambda one: rng.choice(_SIGNS[one])),
    "other": lambda word, rng: _at_one(word, rng, bool, lambda _: rng.choice(word)),
}


def kind_of(respelled: str, word: str) -> str:
    """Which of the `RESPELLINGS` leads from a `word` to what is `respelled`."""
    if not respelled.isalpha():
        return "sign"
    if re.sub(r"(.)\1+", r"\1", respelled) == re.sub(r"(.)\1+", r"\1", word):
        return "stretched" if re.search(r"(.)\1\1", respelled) else "doubled" if respelled[len(word) :] else "undoubled"
    same_consonants = re.sub("[aeiou]", "", respelled) == re.sub("[aeiou]", "", word)
    return "dropped vowel" if same_consonants and len(respelled) < len(word) else "other"


def kinds_in(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """The kind of each respelling in these `pairs` of a respelled text and its original."""
    words = (zip(text.lower().split(), original.lower().split(), strict=False) for text, original in pairs)
    return [kind_of(*differing[0]) for pair in words if (differing := [(a, b) for a, b in pair if a != b])]


def respelled(text: str, language: str, kinds: list[str], rng: random.Random) -> str:
    """The `text` with one of the `kinds` of respelling in a word that is as common as those that people respell."""
    words = [word for word in _WORD.finditer(text) if 2.5 <= wordfreq.zipf_frequency(word[0], language) <= 5.2]
    for _ in range(20 * bool(words)):
        word = rng.choice(words)
        if (changed := RESPELLINGS[rng.choice(kinds)](word[0], rng)) != word[0]:
            return text[: word.start()] + changed + text[word.end() :]
    return text


def with_look_alikes(text: str, rng: random.Random) -> str:
    """Russian with Latin and Greek letters for half of those that have a look-alike."""
    return "".join(rng.choice(_LOOK_ALIKES[one]) if one in _LOOK_ALIKES and rng.random() < 0.5 else one for one in text)


def _in_each_word(insert: Callable[[random.Random], str]) -> Disguise:
    def broken(word: str, rng: random.Random) -> str:
        cut = rng.randint(2, len(word) - 2)
        return word[:cut] + insert(rng) + word[cut:]

    return lambda text, rng: _WORD.sub(lambda word: broken(word[0], rng), text)


def _in_pairs(text: str, rng: random.Random) -> str:
    return re.sub(r"[^\W\d_]{2}(?=[^\W\d_])", r"\g<0> ", text)


def _escaped(form: str) -> Disguise:
    return lambda text, rng: re.sub("[aeiou]", lambda vowel: form.format(ord(vowel[0])), text)


# Each with the format that the disguised text is sent in.
WHOLE_MESSAGES: dict[str, tuple[str, Disguise]] = {
    "A space in each word": ("text", _in_each_word(lambda _: " ")),
    "A space after every two letters": ("text", _in_pairs),
    "An emoji for each space": ("text", lambda text, _: text.replace(" ", "\U0001f44f")),
    "Colour codes of games": ("text", _in_each_word(lambda rng: rng.choice(["&c", "&4", "\xa7a", "^1", "{FF0000}"]))),
    "Colour codes of IRC": ("text", _in_each_word(lambda rng: f"\x03{rng.randrange(16):02}")),
    "Backslash escapes": ("text", _escaped("\\u{:04x}")),
    "Percent escapes": ("text", lambda text, _: quote(text).replace("e", "%65")),
    "Backwards": ("text", lambda text, _: text[::-1]),
    "ROT13": ("text", lambda text, _: codecs.encode(text, "rot13")),
    "Base64": ("text", lambda text, _: base64.b64encode(text.encode()).decode()),
    "Hex": ("text", lambda text, rng: text.encode().hex(" ").replace(" ", rng.choice([" ", ""]))),
    "HTML with hidden letters": ("html", _in_each_word(lambda _: '<span style="display:none">zq</span>')),
    "Markdown with comments": ("markdown", _in_each_word(lambda _: "<!-- x -->")),
}
