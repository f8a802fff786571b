"""Disguised numbers. Phone numbers, short codes and prices are much of what gives spam away."""

import re
import string
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.characters.invisible import INVISIBLE
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words.shapes import confusables
from mc2f.models.reader.words.vocabulary import Vocabulary

# Before anything but ASCII, the character may be part of a keycap emoji or of another script's spelling.
_HIDING = regex.compile(rf"(?<=[0-9]){INVISIBLE}++(?!\P{{ASCII}})")
_TYPESETTING = regex.compile(r"[\xad\p{Bidi_Control}]+")
_NON_JOINER = "\u200c"
_STYLED = regex.compile(r"[\p{Nd}&&\p{Decomposition_Type=Font}]++", regex.V1)
_RARE_LETTER = regex.compile(r"[\p{L}--[\x00-\u017f]]", regex.V1)
_CIRCLED = r"[\p{Numeric_Type=Digit}--\p{Decomposition_Type=Super}--\p{Decomposition_Type=Sub}]"
_ANY_ENCLOSED = regex.compile(rf"[\u20e3{_CIRCLED}]", regex.V1)
_ENCLOSED = rf"(?P<digit>[0-9]\ufe0f?\u20e3|{_CIRCLED}|[0-9])"
_ENCLOSED_RUN = regex.compile(
    rf"{_ENCLOSED}(?:(?:(?<![0-9])[ \-](?![0-9](?![\ufe0f\u20e3])))?{_ENCLOSED}){{2,}}+", regex.V1
)

_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_DIGIT_WORDS = dict(zip(_NAMES, string.digits, strict=True)) | {"oh": "0", "o": "0"}
_DIGIT = rf"(?P<digit>{'|'.join(_DIGIT_WORDS)}|[0-9])"
_SPELLED = regex.compile(rf"(?<!\w){_DIGIT}(?:[ .\-_*]?{_DIGIT}){{4,24}}(?!\w)", regex.IGNORECASE)
_DIGITS_APART = re.compile(r"[0-9](?:o|(?<=o.)|[ .\-_*][0-9][ .\-_*][0-9]\b)")
_TWO_NAMES = re.compile(rf"(?:{'|'.join(_NAMES)})[ .\-_*]?(?:{'|'.join(_NAMES)}|oh|[0-9])")
_HINT = re.compile(f"{_DIGITS_APART.pattern}|{_TWO_NAMES.pattern}", re.IGNORECASE)
_DIALLED = regex.compile(r"\b(?:call|dial|ring|phone|te?xt|sms|whatsapp|number|code|to|on)\W{1,3}$", regex.IGNORECASE)
_SHORT_CODE, _PHONE_NUMBER = 5, 7


def invisible(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Invisible characters after a digit. They are a disguise inside a number, unless typesetting puts them there."""
    for match in allowance.each(_HIDING.finditer(text), 4):
        inside = text[match.end() : match.end() + 1].isalnum() and not _TYPESETTING.fullmatch(match[0])
        if match[0] == _NON_JOINER:  # newsletters put one in dates and amounts, to keep phones from linking them
            inside = inside and text.count(_NON_JOINER, max(match.start() - 6, 0), match.end() + 6) > 2
        yield Edit(*match.span(), "", span_kinds.INVISIBLE if inside else None)


def restyled(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """A lone styled digit is a symbol."""
    for match in allowance.each(_STYLED.finditer(text), 4):
        before, after = text[max(0, match.start() - 1) : match.start()], text[match.end() : match.end() + 1]
        if len(match[0]) > 1 or before.isdigit() or after.isdigit():
            yield Edit(*match.span(), unicodedata.normalize("NFKC", match[0]), span_kinds.STYLED)


def look_alikes(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Letters that pass for digits, beside a digit or three in a row, unless the text has words of another script."""
    if not _RARE_LETTER.search(text):
        return
    passes_for, false_digits, foreign_word = _false_digits()
    for match in () if foreign_word.search(text) else allowance.each(false_digits.finditer(text), 4):
        yield Edit(*match.span(), "".join(passes_for[letter] for letter in match[0]), span_kinds.LOOK_ALIKES)


@cache
def _false_digits() -> tuple[dict[str, str], regex.Pattern[str], regex.Pattern[str]]:
    """The digit that each letter passes for, a pattern for such letters in a number, and one for a foreign word."""
    passes_for = {
        other: digit
        for digit in string.digits
        for other in confusables(digit)
        if len(other) == 1 and _RARE_LETTER.match(other)
    }
    false = f"[{''.join(passes_for)}]"
    # A single Cyrillic letter after digits may end a house number.
    digits = regex.compile(rf"{false}{{3,}}+|{false}++(?=[0-9])|(?<=[0-9])(?!\p{{Cyrillic}}\b){false}++")
    return passes_for, digits, regex.compile(rf"\b(?!{false}++\b)[[\p{{L}}\p{{M}}]--\p{{Latin}}]{{2,}}+\b", regex.V1)


def enclosed(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Three or more digits in circles or on keycaps. Fewer, or counted in order, they number a list."""
    for match in allowance.each(_ENCLOSED_RUN.finditer(text), 8) if _ANY_ENCLOSED.search(text) else ():
        digits = "".join(str(unicodedata.digit(digit[0])) for digit in match.captures("digit"))
        if not match[0].isascii() and not _is_counting(digits):
            yield Edit(*match.span(), digits, span_kinds.STYLED, disguise=len(digits) >= _SHORT_CODE)


def spelled(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """A number whose digits are set apart, written as words, or have an O for zero.

    People dictate numbers so too, so it counts as a slip. Scores, versions and counting are left alone.
    """
    lower = text.lower()
    if not _DIGITS_APART.search(lower) and not _TWO_NAMES.search(lower):
        return
    stretches = allowance.around(_HINT.finditer(text), text, 40, 0.4)
    for match in allowance.each((match for stretch in stretches for match in _SPELLED.finditer(text, *stretch)), 20):
        pieces = [piece.lower() for piece in match.captures("digit")]
        digits = "".join(_DIGIT_WORDS.get(piece, piece) for piece in pieces)
        words = sum(len(piece) > 1 for piece in pieces)
        apart = len(match[0]) >= 2 * len(digits) - 1 and len(set(match[0][1::2])) == 1
        dialled = _DIALLED.search(text, max(0, match.start() - 16), match.start())
        if (
            len(digits) < (_SHORT_CODE if dialled else _PHONE_NUMBER)
            or _is_counting(digits)
            or 2 * pieces.count("o") > len(pieces)
        ):
            continue
        if words > 1 or (words and len(digits) >= _PHONE_NUMBER and dialled):
            yield Edit(*match.span(), digits, span_kinds.SPELLED_NUMBER, disguise=False)
        elif apart and len(digits) >= _SHORT_CODE + (match[0][1] in ".-"):
            yield Edit(*match.span(), digits, span_kinds.SPLIT, disguise=False)
        elif "o" in pieces and not words and len(digits) >= _PHONE_NUMBER:
            yield Edit(*match.span(), match[0].lower().replace("o", "0"), span_kinds.LOOK_ALIKES, disguise=False)


def _is_counting(digits: str) -> bool:
    return len({int(second) - int(first) for first, second in pairwise(digits)}) == 1
