"""A page as a person sees it, built from the elements and text that a parser meets."""

import re
from collections import Counter
from typing import NamedTuple

from mc2f.models.reader import span_kinds
from mc2f.models.reader.edits import Edit, Range
from mc2f.models.reader.formats.styles import Look

BLOCKS = frozenset(
    {
        *("address", "article", "aside", "blockquote", "body", "br", "caption", "center", "dd", "details", "div", "dl"),
        *("dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header"),
        *(
            "hr",
            "html",
            "li",
            "main",
            "nav",
            "ol",
            "option",
            "p",
            "pre",
            "section",
            "summary",
            "table",
            "td",
            "textarea",
        ),
        *("th", "tr", "ul"),
    }
)
_QUOTATION, _CODE = ("blockquote", "q"), ("code", "pre", "kbd", "samp", "tt")
_LINE = re.compile(r"[^ \t\n\r\f]+(?: [^ \t\n\r\f]+)*")
_LAST_LETTERS, _FIRST_LETTERS = re.compile(r"[^\W\d]*$"), re.compile(r"[^\W\d]{0,30}")


class _Element(NamedTuple):
    tag: str
    look: Look
    start: int
    shown_before: int  # how far the source had been shown when it opened


class Page:
    """Parts of the `source` are shown in order, and whatever lies between them is markup.

    `edits` turn the source into what is seen. `quoted` and `code` are ranges of the source.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.edits: list[Edit] = []
        self.quoted: list[Range] = []
        self.code: list[Range] = []
        self._hidden: list[str] = []
        self._open = [_Element("", Look(), 0, 0)]
        self._counts = Counter[str]()
        self._shown = 0
        self._last = ""  # the end of what has been shown
        self._space = ""  # what stands for the markup since then
        self._interruption: str | None = None  # the text that this markup hides, if it shows nothing of its own

    @property
    def look(self) -> Look:
        return self._open[-1].look

    @property
    def innermost(self) -> str:
        return self._open[-1].tag

    @property
    def hidden_text(self) -> str:
        return " ".join("".join(self._hidden).split())

    def open(self, tag: str, start: int, look: Look | None = None) -> None:
        """Begin an element at `start`, inside which text has this `look`, or else that of its parent."""
        self._open.append(_Element(tag, look or self.look, start, self._shown))
        self._counts[tag] += 1
        self._part(tag)

    def close(self, tag: str, end: int) -> None:
        """End the latest element `tag` at `end`, with all that are open inside it."""
        while self._counts[tag]:
            self._part(self.innermost)
            element = self._open.pop()
            self._counts[element.tag] -= 1
            if element.shown_before == self._shown and element.tag != "wbr":
                self._interruption = self._interruption or ""
            if element.look.hidden and not self.look.hidden:
                self._hidden.append(" ")
            for tags, ranges in ((_QUOTATION, self.quoted), (_CODE, self.code)):
                inside_a_word = self.source[element.start - 1 : element.start].isalpha()
                if element.tag in tags and not any(map(self._counts.__getitem__, tags)):
                    ranges += [(element.start, end)] * (tags is _QUOTATION or not inside_a_word)
            if element.tag == tag:
                return

    def write(self, start: int, end: int, text: str) -> None:
        """The source from `start` to `end` stands for `text`, which is shown unless the present look hides it."""
        if self.look.hidden:
            self._hidden.append(text)
            self._interruption = (self._interruption or "")[:30] + text[:30]
        elif text != self.source[start:end]:
            self._show(start, end, text) if text.strip(" \t\n\r\f") else self.space()
        else:
            position = start
            for line in _LINE.finditer(self.source, start, end):
                if line.start() > position:
                    self.space("\n" if self._counts["pre"] and "\n" in self.source[position : line.start()] else " ")
                self._show(line.start(), position := line.end(), line[0])
            if position < end:
                self.space("\n" if self._counts["pre"] else " ")

    def hide(self, text: str) -> None:
        """Keep `text` that is never shown, such as a comment."""
        self._hidden.append(f" {text} ")
        self._interruption = self._interruption or ""

    def space(self, space: str = " ") -> None:
        """Part what is shown next from what was shown last."""
        self._space = "\n" if "\n" in (space, self._space) else " "

    def finish(self, parsed: int) -> None:
        """Close all elements. The source beyond `parsed` is shown as it stands."""
        while len(self._open) > 1:
            self.close(self.innermost, parsed)
        if parsed < len(self.source):
            self._show(max(parsed, self._shown), len(self.source), self.source[max(parsed, self._shown) :])
        elif self._shown < parsed:
            self.edits.append(Edit(self._shown, parsed, "", None, disguise=False))

    def _part(self, tag: str) -> None:
        if tag in BLOCKS:
            self._hidden.append(" ") if self.look.gone else self.space("\n")

    def _show(self, start: int, end: int, text: str) -> None:
        if start < self._shown or start == end:
            return
        if start > self._shown:
            space = self._space if self._last else ""
            in_a_word = not space and self._interruption is not None and self._last[-1:].isalpha() and text[0].isalpha()
            self.edits.append(Edit(self._shown, start, space, span_kinds.MARKUP if in_a_word else None, in_a_word))
            if in_a_word and self._interruption:
                # A platform that strips styles shows these letters as part of the word.
                before, after = _LAST_LETTERS.findall(self._last)[0], _FIRST_LETTERS.findall(text)[0]
                self._hidden.append(f" {before}{self._interruption}{after} ")
        if text != self.source[start:end]:
            needless = text.isascii() and text.isalpha()  # as a reference for a plain letter is
            self.edits.append(Edit(start, end, text, span_kinds.MARKUP if needless else None, needless))
        self._last = (self._last + self._space + text[-30:])[-30:]
        self._shown, self._space, self._interruption = end, "", None
