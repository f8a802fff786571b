"""Short, overlapping passages of a text. Padding dilutes a window, but not the passage that holds the point."""

import regex

from mc2f.models.text.rows import spread_starts

PASSAGE_WORDS = 12
_STRIDE = 6

# Scripts that are written without spaces count two characters as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]{{1,30}}")


def passages(text: str) -> list[tuple[int, int]]:
    """The start and end of each passage of `text`. A text that is no longer than a passage has none."""
    words = [word.span() for word in _WORD.finditer(text)]
    if len(words) <= PASSAGE_WORDS:
        return []
    starts = spread_starts(len(words), PASSAGE_WORDS, _STRIDE)
    return [(words[start][0], words[start + PASSAGE_WORDS - 1][1]) for start in starts]
