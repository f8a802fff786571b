"""Characters that are not drawn. In Arabic, Persian and Indian scripts and in emoji they are spelling, and stay."""

from collections.abc import Iterator

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.words.vocabulary import Vocabulary

INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\u2800]"  # the blank Braille cell is no less invisible
# The alphabets in which no invisible character is part of spelling.
ALPHABETIC = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Block=Mathematical_Alphanumeric_Symbols}]"

_FIRST_TAG = 0xE0000
_ANY = regex.compile(rf"{INVISIBLE}++")
_AFTER_A_LETTER = regex.compile(rf"(?<={ALPHABETIC}[\p{{M}}--{INVISIBLE}]{{0,8}}[-.*_]?)", regex.V1)
_LETTER = regex.compile(ALPHABETIC)
_TAIL, _HEAD = regex.compile(r"\p{L}*", regex.REVERSE), regex.compile(r"\p{L}*")
# Only the flags of England, Scotland and Wales are made of tag characters. No writing has a row of variation selectors.
_FLAGS = "|".join("".join(chr(_FIRST_TAG + ord(letter)) for letter in name) for name in ("gbeng", "gbsct", "gbwls"))
_SMUGGLED = regex.compile(
    rf"\U0001f3f4(?:{_FLAGS})\U000e007f|(?P<tags>\p{{Block=Tags}}++)|(?P<bytes>[\ufe00-\ufe0f\U000e0100-\U000e01ef]{{4,}}+)"
)
_TAG_LETTERS = {_FIRST_TAG + code: chr(code) if chr(code).isprintable() else " " for code in range(128)}
_SELECTOR_BYTES = {code: byte for byte, code in enumerate([*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)])}
_SOFT_HYPHEN, _NON_JOINER = "\xad", "\u200c"

_OVERRIDE = "\u202e"
_OPENERS = "\u202a\u202b\u202d\u202e\u2066\u2067\u2068"
_CLOSERS = "\u202c\u2069"
_DEEPEST = 125  # Unicode's bidirectional algorithm ignores controls nested deeper
_FROM_A_CONTROL = regex.compile(f"[{_OPENERS}][^\n\r\u2029]*")
_UNIT = regex.compile(r"[\p{Bidi_Control}]|\P{M}\p{M}*|\p{M}+", regex.DOTALL)
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")


def smuggled(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Drop the tag characters and variation selectors that spell a text of their own, which a program can read."""
    for match in allowance.each(_SMUGGLED.finditer(text), 20):
        if match["tags"]:
            yield Edit(*match.span(), "", span_kinds.INVISIBLE, hides=match[0].translate(_TAG_LETTERS))
        elif match["bytes"] and len(set(match[0])) > 2:
            hides = match[0].translate(_SELECTOR_BYTES).encode("latin-1").decode(errors="ignore")
            yield Edit(*match.span(), "", span_kinds.INVISIBLE, hides=hides)


def hidden(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Drop invisible characters at a word of an alphabet. They are a disguise inside it."""
    for match in allowance.each(_ANY.finditer(text), 12):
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
        deliberate = inside and not typeset
        yield Edit(start, end, " " if apart and not typeset else "", span_kinds.INVISIBLE if deliberate else None)


def reordered(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Edits that put `text` in the order in which a right-to-left override shows it (Boucher et al. 2022).

    Right-to-left writing keeps its controls.
    """
    if _OVERRIDE not in text:
        return
    for line in _FROM_A_CONTROL.finditer(text):
        stack: list[tuple[str, list[str]]] = []
        start = 0
        for unit in allowance.each(_UNIT.finditer(text, *line.span()), 2):
            if unit[0] in _OPENERS and len(stack) < _DEEPEST:
                start = start if stack else unit.start()
                stack.append((unit[0], []))
            elif stack and unit[0] not in _CLOSERS:
                stack[-1][1].append(unit[0])
            while stack and (unit[0] in _CLOSERS or unit.end() == line.end()):
                opener, units = stack.pop()
                shown = "".join(reversed(units) if opener == _OVERRIDE else units)
                allowance.pay(len(shown) / 100)
                if stack:
                    stack[-1][1].append(shown)
                elif _OVERRIDE in text[start : unit.end()] and _is_left_to_right(shown):
                    yield Edit(start, unit.end(), shown, span_kinds.BIDI_OVERRIDE)
                if unit.end() < line.end():
                    break


def _is_left_to_right(text: str) -> bool:
    return bool(_LEFT_TO_RIGHT.search(text)) and not _RIGHT_TO_LEFT.search(text)
