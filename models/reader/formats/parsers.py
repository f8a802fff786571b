"""HTML and Markdown, parsed onto a page. Both parsers tell where in the source each piece stands."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

import pyromark
import regex
import turbohtml
from turbohtml import Token, TokenType

from mc2f.models.options import TextFormat
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.formats import styles
from mc2f.models.reader.formats.page import BLOCKS, Page
from mc2f.models.reader.formats.styles import Look

_WORK_FOR_A_TOKEN, _WORK_FOR_A_STYLE = 20, 25

_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
)
_NEVER_SHOWN = frozenset({"noembed", "noframes", "template", "title"})
_PROGRAMS = ("script", "style")
_CLOSED_BY_THE_NEXT = frozenset({"dd", "dt", "li", "option", "p", "td", "th", "tr"})
_DESCRIPTIONS = frozenset({"alt", "aria-label", "placeholder", "title"})
_NO_PROSE = frozenset({"class", "content", "face", "rel", "sandbox", "style"})
_PROSE = regex.compile(r"(?<![\w'])[\p{L}']{1,30}+(?:[,.:;!?]? [\p{L}']{1,30}+){2,}+")
_OLD_STYLES = {"color": "color", "bgcolor": "background", "background": "background"}
_LINE_BREAK = re.compile(r"\r\n?|\n")
_STYLE_SHEET = re.compile(r"<style[^<>]{0,200}>([^<]*)", re.IGNORECASE)

_MARKDOWN = pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TABLES
_ELEMENTS = {
    "Paragraph": "p",
    "Heading": "h1",
    "BlockQuote": "blockquote",
    "CodeBlock": "pre",
    "Item": "li",
    "TableCell": "td",
    "HtmlBlock": "",
    "Image": "img",
}
# Parsing takes quadratic time in the depth of quotations and lists.
_TOO_DEEP = regex.compile(r"(?<![^\r\n])(?:[ \t]*+(?:>|[-*+][ \t]|\d{1,9}[.)][ \t])){64}")


def page_of(source: str, text_format: str, allowance: Allowance) -> Page | None:
    """The page that a `source` in `text_format` shows, as far as the `allowance` goes. None if it nests too deeply."""
    if text_format == TextFormat.MARKDOWN and _TOO_DEEP.search(source):
        return None
    parser = _Parser(source, allowance)
    parser.page.finish(parser.markdown() if text_format == TextFormat.MARKDOWN else parser.html(0, len(source)))
    return parser.page


class _Parser:
    """Each way of parsing returns how far in the source it came."""

    def __init__(self, source: str, allowance: Allowance) -> None:
        self.source, self.allowance, self.page = source, allowance, Page(source)
        self.rules = styles.simple_rules("\n".join(_STYLE_SHEET.findall(source)))

    def markdown(self) -> int:
        page, source, in_html = self.page, self.source, False
        for label, link in pyromark.reference_definitions(source, options=_MARKDOWN).items():
            self._hide_prose(f"{label} {link['dest']}")
            page.hide(link["title"] or "")
        for name, content, start, end in _events(source):
            if not self.allowance.pay(_WORK_FOR_A_TOKEN):
                return start
            if name in ("Start", "End"):
                element, details = next(iter(content.items())) if isinstance(content, dict) else (content, None)
                in_html, tag = element == "HtmlBlock" and name == "Start", _ELEMENTS.get(element, "span")
                if element == "HtmlBlock":
                    page.space("\n")
                    if in_html and (parsed := self.html(start, end)) < end:
                        return parsed
                elif name == "End":
                    page.close(tag, end)
                else:
                    page.open(tag, start, Look(gone=True) if tag == "img" else None)
                    if isinstance(details, dict) and details.get("title"):
                        page.hide(details["title"])
            elif name == "InlineHtml":
                self.html(start, end)
            elif name == "Code":
                page.open("code", start)
                first = source.find(content, start, end)
                page.write(*((first, first + len(content)) if first >= 0 else (start, end)), content)
                page.close("code", end)
            elif name == "Text":
                self._hide_prose(content) if page.innermost in _PROGRAMS else page.write(start, end, content)
            elif not in_html:
                page.space("\n")
        return len(source)

    def html(self, first: int, last: int) -> int:
        page, source = self.page, self.source[first:last]
        lines = [first, *(first + match.end() for match in _LINE_BREAK.finditer(source))]
        tokens = turbohtml.tokenize(source, resolve_references=False, capture_source=True)
        placed = chain(((token, lines[token.line - 1] + token.col) for token in tokens), [(None, last)])
        for (token, start), (_, end) in pairwise(placed):
            if token is None or not self.allowance.pay(_WORK_FOR_A_TOKEN):
                return start
            text = token.data or ""
            if token.type == TokenType.START_TAG:
                self._open(token, start, end)
            elif token.type == TokenType.END_TAG:
                page.close(str(token.tag), end)
            elif page.innermost in _PROGRAMS:
                self._hide_prose(text)
            elif token.type in (TokenType.TEXT, TokenType.CHARACTER_REFERENCE):
                written = self.source[start:end]
                page.write(start, end, written if _LINE_BREAK.sub("\n", written) == text else text)
            elif text.startswith("[if "):  # a comment that holds markup for Outlook
                self._hide_prose(text)
            else:
                page.hide(text)
            if end == last and (rest := self.source[start + len(token.source or text) : end]):
                self._hide_prose(rest)  # a tag that never ends
        return last

    def _open(self, token: Token, start: int, end: int) -> None:
        page, tag, attributes = self.page, str(token.tag), dict(token.attrs or ())
        if page.innermost in _CLOSED_BY_THE_NEXT and (
            page.innermost == tag or (page.innermost == "p" and tag in BLOCKS)
        ):
            page.close(page.innermost, start)
        style: dict[str, str] = {}
        if attributes or self.rules:
            self.allowance.pay(_WORK_FOR_A_STYLE + 2 * len(attributes))
            style = {name: attributes[old].lower() for old, name in _OLD_STYLES.items() if old in attributes}
            classes = (f".{name}" for name in attributes.get("class", "").split())
            for selector in (tag, *classes, f"#{attributes.get('id')}"):
                style |= self.rules.get(selector, {})
            style |= styles.declarations(attributes["style"]) if "style" in attributes else {}
            for name, value in attributes.items():
                if name in _DESCRIPTIONS:
                    page.hide(value)
                elif name not in _NO_PROSE:
                    self._hide_prose(value)
            if sum(not value for value in attributes.values()) > 1:  # words in angle brackets, and no tag
                page.hide(" ".join([tag, *(name for name, value in attributes.items() if not value)]))
        if tag in _NEVER_SHOWN or "hidden" in attributes:
            style["display"] = "none"
        page.open(tag, start, page.look.within(style) if style else None)
        if tag in _VOID:
            page.close(tag, end)

    def _hide_prose(self, text: str) -> None:
        for prose in _PROSE.findall(text) if " " in text else ():
            self.page.hide(prose)


def _events(source: str) -> Iterator[tuple[str, Any, int, int]]:
    """The name, content, start and end of each of Markdown's events. The parser counts bytes, not characters."""
    data = source.encode()
    place = range(len(data) + 1) if source.isascii() else [0, *accumulate(byte & 0xC0 != 0x80 for byte in data)]
    for event, where in pyromark.events_with_range(source, options=_MARKDOWN):
        name, content = (event, None) if isinstance(event, str) else next(iter(event.items()))
        yield name, content, place[where["start"]], place[where["end"]]
