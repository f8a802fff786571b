"""Disguised numbers. Phone numbers, short codes and prices are much of what gives spam away."""

import string
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import regex
from confusable_homoglyphs.confusables import confusables_data

from mc2f.models.text.reader.characters import INVISIBLE
from mc2f.models.text.reader.edits import Edit

# Before anything but ASCII, the character may be part of a keycap emoji or of another script's spelling.
_HIDING = regex.compile(rf"(?<=[0-9]){INVISIBLE}++(?!\P{{ASCII}})")
_TYPESETTING = regex.compile(r"[\xad\p{Bidi_Control}]+")
_STYLED = regex.compile(r"[\p{Nd}&&\p{Decomposition_Type=Font}]++", regex.V1)
_PASSES_FOR = {
    other: digit
    for digit in string.digits
    for entry in confusables_data[digit]
    if len(other := entry["c"]) == 1 and other.isalpha() and not other.isascii()
}
_FALSE = f"[{''.join(_PASSES_FOR)}]"
# A single Cyrillic letter after digits may end a house number.
_FALSE_DIGITS = regex.compile(rf"{_FALSE}{{3,}}+|{_FALSE}++(?=[0-9])|(?<=[0-9])(?!\p{{Cyrillic}}\b){_FALSE}++")
_FOREIGN_WORD = regex.compile(rf"\b(?!{_FALSE}++\b)[[\p{{L}}\p{{M}}]--\p{{Latin}}]{{2,}}+\b", regex.V1)
_SPACED = regex.compile(r"(?<!\w)[0-9]([ .\-_*])[0-9](?:\1[0-9](?!\w)){3,}+")


def invisible(text: str) -> Iterator[Edit]:
    for match in _HIDING.finditer(text):
        inside = text[match.end() : match.end() + 1].isalnum() and not _TYPESETTING.fullmatch(match[0])
        yield Edit(*match.span(), "", "invisible_characters" if inside else None)


def restyled(text: str) -> Iterator[Edit]:
    """A lone styled digit is a symbol."""
    for match in _STYLED.finditer(text):
        before, after = text[max(0, match.start() - 1) : match.start()], text[match.end() : match.end() + 1]
        if len(match[0]) > 1 or before.isdigit() or after.isdigit():
            yield Edit(*match.span(), unicodedata.normalize("NFKC", match[0]), "styled_letters")


def look_alikes(text: str) -> Iterator[Edit]:
    """Letters that pass for digits, beside a digit or three in a row, unless the text has words of another script."""
    for match in () if _FOREIGN_WORD.search(text) else _FALSE_DIGITS.finditer(text):
        yield Edit(*match.span(), "".join(_PASSES_FOR[letter] for letter in match[0]), "look_alikes")


def spaced(text: str) -> Iterator[Edit]:
    """Five or more digits set apart. People spell numbers out too, so it counts as a slip. Counting is left alone, and
    so are five digits with dots or dashes, which may be a version or a football formation.
    """
    for match in _SPACED.finditer(text):
        digits = match[0][::2]
        counting = len({int(second) - int(first) for first, second in pairwise(digits)}) == 1
        if not counting and len(digits) >= 5 + (match[1] in ".-"):
            yield Edit(*match.span(), digits, "split_word")
