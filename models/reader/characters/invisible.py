"""Characters that are not drawn. In Arabic, Persian and Indian scripts and in emoji they are spelling, and stay."""

from collections.abc import Iterator

import regex

from mc2f.models.reader import kinds
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.words.vocabulary import Vocabulary

INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\u2800]"  # the blank Braille cell is no less invisible
# The alphabets in which no invisible character is part of spelling.
ALPHABETIC = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Block=Mathematical_Alphanumeric_Symbols}]"

_ANY = regex.compile(rf"{INVISIBLE}++")
_AFTER_A_LETTER = regex.compile(rf"(?<={ALPHABETIC}[\p{{M}}--{INVISIBLE}]{{0,8}}[-.*_]?)", regex.V1)
_LETTER = regex.compile(ALPHABETIC)
_TAIL, _HEAD = regex.compile(r"\p{L}*", regex.REVERSE), regex.compile(r"\p{L}*")
_TAG = regex.compile(r"\p{Block=Tags}")
_SOFT_HYPHEN, _NON_JOINER = "\xad", "\u200c"


def hidden(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Drop invisible characters at a word of an alphabet. They are a disguise inside it, or if they carry tags."""
    for match in _ANY.finditer(text):
        start, end = match.span()
        leading = not start or text[start - 1].isspace()
        if not (_LETTER.match(text, end) if leading else _AFTER_A_LETTER.match(text, start)):
            continue
        before = (_TAIL.match(text, max(0, start - LONGEST_WORD), start) or [""])[0]
        after = (_HEAD.match(text, end, end + LONGEST_WORD) or [""])[0]
        inside = not leading and bool(_LETTER.match(after))
        whole = vocabulary.knows(before + after)
        # German typesetting keeps an f from forming a ligature across the parts of a compound.
        ligature = match[0] == _NON_JOINER and before[-1:] == "f" and after[:1] in "filt"
        if ligature and after and not (whole and vocabulary.english):
            continue
        typeset = match[0] == _SOFT_HYPHEN
        apart = not whole and all(len(part) > 2 and vocabulary.is_common(part) for part in (before, after))
        deliberate = (inside and not typeset) or bool(_TAG.search(match[0]))
        yield Edit(start, end, " " if apart and not typeset else "", kinds.INVISIBLE if deliberate else None)
