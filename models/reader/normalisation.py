"""What happens to every text before the reader and the tokenizer see it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

import regex

from mc2f.common.characters import has_surrogate, is_readable
from mc2f.common.errors import TextError

_CONTROL = regex.compile(r"[^\P{Cc}\s]")
# Normalising takes quadratic time in a run of marks. No writing has more than 30 (Unicode's stream-safe format).
_SURPLUS_MARK = regex.compile(r"(?<=\p{M}{30})\p{M}")
_TYPOGRAPHY = str.maketrans("\xa0\u202f\u2018\u2019\u201c\u201d", "  ''\"\"")


@dataclass(frozen=True)
class Prepared:
    """A text without control characters; `offsets[i]` is where its character `i` stood in the original."""

    text: str
    offsets: Sequence[int]


def prepare(text: str) -> Prepared:
    """Drop control characters other than white space, and refuse a text with nothing to read."""
    if has_surrogate(text):
        raise TextError("the text holds a lone surrogate, which is not Unicode; send well-formed UTF-8")
    if not is_readable(text):
        raise TextError("the text is empty, blank or only invisible characters; give a text with something to read")
    dropped = {match.start() for match in _CONTROL.finditer(text)}
    if not dropped:
        return Prepared(text, range(len(text)))
    return Prepared(_CONTROL.sub("", text), [place for place in range(len(text)) if place not in dropped])


def normalized(form: Literal["NFC", "NFD"], text: str) -> str:
    return unicodedata.normalize(form, _SURPLUS_MARK.sub("", text))


def plain_form(text: str) -> str:
    """One spelling for what keyboards and word processors write in several ways, as the tokenizer gets it."""
    return text if text.isascii() else normalized("NFC", text).translate(_TYPOGRAPHY)


def identity(text: str) -> int:
    """A 64-bit hash that copies of a text share, whatever their letter case, spacing and Unicode form."""
    folded = " ".join(plain_form(prepare(text).text).casefold().split())
    return int.from_bytes(blake2b(folded.encode(), digest_size=8).digest(), signed=True)
