"""Text that a right-to-left override shows in another order than it is stored in (Boucher et al. 2022)."""

from collections.abc import Iterator

import regex

from mc2f.models.reader import kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words.vocabulary import Vocabulary

_OVERRIDE = "\u202e"
_OPENERS = "\u202a\u202b\u202d\u202e\u2066\u2067\u2068"
_CLOSERS = "\u202c\u2069"
_DEEPEST = 125  # Unicode's bidirectional algorithm ignores controls nested deeper
_FROM_A_CONTROL = regex.compile(f"[{_OPENERS}][^\n\r\u2029]*")
_UNIT = regex.compile(r"[\p{Bidi_Control}]|\P{M}\p{M}*|\p{M}+", regex.DOTALL)
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")


def reordered(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Edits that put `text` in the order in which it is shown. Right-to-left writing keeps its controls."""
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
                    yield Edit(start, unit.end(), shown, kinds.BIDI_OVERRIDE)
                if unit.end() < line.end():
                    break


def _is_left_to_right(text: str) -> bool:
    return bool(_LEFT_TO_RIGHT.search(text)) and not _RIGHT_TO_LEFT.search(text)
