"""Where the sentences of a text stand."""

from itertools import accumulate

from mc2f.models.options import TextFormat
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.formats.parsers import page_of
from mc2f.models.views.passages import Words


def sentences(text: str, text_format: str = TextFormat.TEXT) -> list[tuple[int, int]]:
    """The start and end of each sentence that a `text` in this `text_format` shows, in code points.

    The space and the markup between two sentences belong to neither.
    """
    shown = text if text_format == TextFormat.TEXT else without_markup(text, text_format)
    words = Words.of(shown)
    starts = list(accumulate(map(len, words.words), initial=len(shown) - sum(map(len, words.words))))
    return [(starts[each.start], starts[each.start] + len(words.text(each))) for each in words.sentences()]


def without_markup(text: str, text_format: str) -> str:
    """A `text` with blanks over the markup of its `text_format`. Words keep their places, and a block ends a line."""
    characters, page = list(text), page_of(text, text_format, Allowance.for_text(text))
    for edit in page.edits if page else ():
        if not (edit.text.strip() or edit.kind):  # others stand inside a word, or for a character
            characters[edit.start : edit.end] = ("\n" if "\n" in edit.text else " ") * (edit.end - edit.start)
    return "".join(characters)
