"""What the wording of a text tells the detector's probe."""

import math
import re

import regex

EVIDENCE = 7  # numbers in `Reading.evidence`

# The first branch passes over addresses, handles, tags and entities, whose spelling is not prose.
_ADDRESS = r"(?<!\S)(?:(?=[^\s/.@]{0,64}+[/.@])\S{0,64}?(?://|www\.|\w@[\w-]{1,64}\.\w)|[@#])\S*+|&#?\w{1,32};"
_ASCII_WORD = re.compile(r"(?<![\w'])[a-zA-Z]++(?![\w'])", re.ASCII)
_PROSE = regex.compile(rf"{_ADDRESS}|(?P<word>(?<![\w'\u2019])[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}]++(?![\w'\u2019]))")


def prose_words(text: str) -> list[tuple[int, str]]:
    """Each plain word of `text` with its place."""
    if text.isascii() and not any(mark in text for mark in ("@", "#", "&", "//", "www.")):
        return [(match.start(), match[0]) for match in _ASCII_WORD.finditer(text)]  # the same, five times as fast
    return [(match.start(), match[0]) for match in _PROSE.finditer(text) if match["word"]]


def evidence(odds: list[float], slips: int, unknown: int) -> tuple[float, ...]:
    """Shares and largest values, so that padding with plain words neither hides a swap nor passes for one.

    `odds` are each word's odds of being a swap, `slips` counts the mended words, and `unknown` those in no lexicon.
    """
    words = len(odds) + 1
    first, second = [*sorted(odds, reverse=True), 0.0, 0.0][:2]
    excess = sum(value for value in odds if value > 0)
    return first, second, excess / words, sum(odds) / words, slips / words, unknown / words, math.log(words)
