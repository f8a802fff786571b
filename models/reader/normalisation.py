"""What happens to every text before the reader and the tokenizer see it."""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple

import regex

from mc2f.common.characters import has_surrogate, is_readable
from mc2f.common.errors import TextError

_CONTROL = regex.compile(r"[^\P{Cc}\s]")
_COLOUR_CODE = regex.compile(r"\x03[0-9]{1,2}(?:,[0-9]{1,2})?|\x1b\[[0-9;]{0,20}m")
# Normalising takes quadratic time in a run of marks. No writing has more than 30 (Unicode's stream-safe format).
_SURPLUS_MARK = regex.compile(r"(?<=\p{M}{30})\p{M}")
_TYPOGRAPHY = str.maketrans("\xa0\u202f\u2018\u2019\u201c\u201d", "  ''\"\"")


class Prepared(NamedTuple):
    """A text without control characters; `offsets[i]` is where its character `i` stood in the original.

    `codes` are the ranges of `text` that followed a control character as the colour codes of IRC or of a terminal.
    """

    text: str
    offsets: Sequence[int]
    codes: tuple[tuple[int, int], ...] = ()


def prepare(text: str) -> Prepared:
    """Drop control characters other than white space, and refuse a text with nothing to read."""
    if text.isprintable() and (text.strip() if text.isascii() else is_readable(text)):
        return Prepared(text, range(len(text)))
    if has_surrogate(text):
        raise TextError("the text holds a lone surrogate, which is not Unicode; send well-formed UTF-8")
    if not is_readable(text):
        raise TextError("the text is empty, blank or only invisible characters; give a text with something to read")
    dropped = {match.start() for match in _CONTROL.finditer(text)}
    if not dropped:
        return Prepared(text, range(len(text)))
    offsets = [place for place in range(len(text)) if place not in dropped]
    codes = ((bisect_left(offsets, code.start()), len(code[0]) - 1) for code in _COLOUR_CODE.finditer(text))
    return Prepared(_CONTROL.sub("", text), offsets, tuple((start, start + length) for start, length in codes))


def normalized(form: Literal["NFC", "NFD"], text: str) -> str:
    return unicodedata.normalize(form, _SURPLUS_MARK.sub("", text))


def plain_form(text: str) -> str:
    """One spelling for what keyboards and word processors write in several ways, as the tokenizer gets it."""
    return text if text.isascii() else normalized("NFC", text).translate(_TYPOGRAPHY)


def identity(text: str) -> int:
    """A 64-bit hash that copies of a text share, whatever their letter case, spacing and Unicode form."""
    folded = " ".join(plain_form(prepare(text).text).casefold().split())
    return int.from_bytes(blake2b(folded.encode(), digest_size=8).digest(), signed=True)
