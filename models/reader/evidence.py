"""What the wording of a text tells the detector's probe."""

import math

import regex

EVIDENCE = 7  # numbers in `Reading.evidence`

# The first branch passes over addresses, handles, tags and entities, whose spelling is not prose.
_ADDRESS = r"(?<!\S)(?:(?=[^\s/.@]{0,64}+[/.@])\S{0,64}?(?://|www\.|\w@[\w-]{1,64}\.\w)|[@#])\S*+|&#?\w{1,32};"
_ASCII_WORDS = "".join(one.lower() if one.isalnum() or one in "_'" else " " for one in map(chr, range(128)))
_PROSE = regex.compile(rf"{_ADDRESS}|(?P<word>(?<![\w'\u2019])[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}]++(?![\w'\u2019]))")


def placed_words(text: str) -> list[tuple[int, str]]:
    """Each plain word of `text`, with its place."""
    return [(match.start(), match[0]) for match in _PROSE.finditer(text) if match["word"]]


def plain_words(text: str) -> list[str]:
    """The words of `placed_words` in lower case. Most texts allow a way that is ten times as fast."""
    if text.isascii() and not any(map(text.__contains__, ("@", "#", "&", "//", "www."))):
        return [*filter(str.isalpha, text.translate(_ASCII_WORDS).split())]
    return [word.lower() for _, word in placed_words(text)]


def evidence(odds: list[float], slips: int, unknown: int) -> tuple[float, ...]:
    """Shares and largest values, so that padding with plain words neither hides a swap nor passes for one.

    `odds` are each word's odds of being a swap, `slips` counts the mended words, and `unknown` those in no lexicon.
    """
    words = len(odds) + 1
    first, second = [*sorted(odds, reverse=True), 0.0, 0.0][:2]
    excess = sum(value for value in odds if value > 0)
    return first, second, excess / words, sum(odds) / words, slips / words, unknown / words, math.log(words)
