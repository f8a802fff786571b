"""What the wording of a text tells the detector's probe."""

import math
from collections.abc import Set

import regex

EVIDENCE = 7  # numbers in `Reading.evidence`

# The first branch passes over addresses, handles, tags and entities, whose spelling is not prose.
_ADDRESS = r"(?<!\S)(?:(?=[^\s/.@]{0,64}+[/.@])\S{0,64}?(?://|www\.|\w@[\w-]{1,64}\.\w)|[@#])\S*+|&#?\w{1,32};"
_ASCII_WORDS = bytes(ord(one.lower() if one.isalnum() or one in "_'" else " ") for one in map(chr, range(128))) * 2
_FEW_WORDS = 16
_PROSE = regex.compile(rf"{_ADDRESS}|(?P<word>(?<![\w'\u2019])[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}]++(?![\w'\u2019]))")


def placed_words(text: str) -> list[tuple[int, str]]:
    """Each plain word of `text`, with its place."""
    return [(match.start(), match[0]) for match in _PROSE.finditer(text) if match["word"]]


def places_of(words: Set[str], text: str) -> list[tuple[int, str]]:
    """Those of `placed_words` that are among the `words` in lower case."""
    if (spaced := _words_and_spaces(text)) is None or len(words) > _FEW_WORDS:
        return [(start, word) for start, word in placed_words(text) if word.lower() in words]
    places, spaced = [], f" {spaced} "
    for word in words:
        start = -1
        while (start := spaced.find(f" {word} ", start + 1)) >= 0:
            places.append((start, text[start : start + len(word)]))
    return sorted(places)


def plain_words(text: str) -> list[str]:
    """The words of `placed_words` in lower case."""
    if (spaced := _words_and_spaces(text)) is None:
        return [word.lower() for _, word in placed_words(text)]
    return [*filter(str.isalpha, spaced.split())]


def _words_and_spaces(text: str) -> str | None:
    """The `text` in lower case with spaces for its punctuation, if it allows this way, which is ten times as fast."""
    if not text.isascii():
        text = text.replace("\u2019", "'").replace("\u201c", '"').replace("\u201d", '"')
    if not text.isascii() or "@" in text or "#" in text or "&" in text or "//" in text or "www." in text:
        return None
    return text.encode().translate(_ASCII_WORDS).decode()


def excess(odds: list[float]) -> float:
    """The sum of those `odds` that speak for a swap."""
    return sum(filter((0.0).__lt__, odds))


def evidence(odds: list[float], slips: int, unknown: int) -> tuple[float, ...]:
    """Shares and largest values, so that padding with plain words neither hides a swap nor passes for one.

    `odds` are each word's odds of being a swap, `slips` counts the mended words, and `unknown` those in no lexicon.
    """
    words = len(odds) + 1
    first, second = [*sorted(odds, reverse=True), 0.0, 0.0][:2]
    return first, second, excess(odds) / words, sum(odds) / words, slips / words, unknown / words, math.log(words)
