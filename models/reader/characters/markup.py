"""Markup in plain text that shows as a plain word. Other tags and references, such as `<br>` and `&amp;`, stay."""

import html
import re
from collections.abc import Iterator

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.characters.invisible import INVISIBLE
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.words.vocabulary import Vocabulary

_REFERENCE = regex.compile(
    r"&(?:amp;){0,3}(#0{0,32}\d{1,7};?|#[xX]0{0,32}[0-9a-fA-F]{1,6};?|[a-zA-Z][a-zA-Z0-9]{1,30};)"
)
_OF_A_WORD = regex.compile(rf"[\p{{Alphabetic}}\p{{Nd}}\p{{M}}\p{{Regional_Indicator}}{INVISIBLE}]+", regex.V1)
_INLINE = "a|b|big|del|em|font|i|ins|mark|s|small|span|strike|strong|sub|sup|tt|u|wbr"
_TAGS = rf"(?:</?(?:{_INLINE})(?:\s[^<>]{{0,100}}+)?/?>|<!--[^<>]{{0,100}}?-->|\[/?[bisu]\])++"
_TAGGED_WORD = regex.compile(
    rf"(?<!\w)(?P<part>\w{{1,{LONGEST_WORD}}}+)(?:{_TAGS}(?P<part>\w{{1,{LONGEST_WORD}}}+)){{1,{LONGEST_WORD}}}+",
    regex.IGNORECASE,
)
_TAG_IN_A_WORD = re.compile(r"[<\[](?<=\w.)")
# Those of Minecraft, Quake, GTA, Warcraft, Unity and forums.
_CODE = regex.compile(
    r"[&\xa7](?:#[0-9a-f]{6}|[0-9a-fk-or])|\^[0-9]|~[a-z]~|\{#?[0-9a-f]{6}\}|\|c[0-9a-f]{8}"
    r"|\[/?(?:colou?r|size|font)(?:=[^\[\]]{1,20})?\]|</?(?:color|size)(?:=[^<>]{1,20})?>|<#[0-9a-f]{6}>",
    regex.IGNORECASE,
)
_CODED = regex.compile(r"(?<!\S)[^\s&\xa7^~{|\[<]*+[&\xa7^~{|\[<]\S++")
_NO_CODE = regex.compile(r"&#?\w{2,8};|://|[?&]\w+=")
_LETTERS = regex.compile(r"[\p{L}']+")


def references(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Character references for letters, digits and invisible characters. Nobody needs one for a letter of ASCII."""
    for match in allowance.each(_REFERENCE.finditer(text), 5) if "&" in text else ():
        if _OF_A_WORD.fullmatch(character := html.unescape(f"&{match[1]}")):
            yield Edit(*match.span(), character, span_kinds.MARKUP, disguise=character.isascii())


def tags(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Tags inside a word. They are emphasis where each part is a word, or the first letter is set off."""
    for match in allowance.each(_TAGGED_WORD.finditer(text), 15) if _TAG_IN_A_WORD.search(text) else ():
        parts = match.captures("part")
        word, common = "".join(parts), all(map(vocabulary.is_common, parts))
        if len(word) > 2 and (vocabulary.knows(word) or (not common and not any(map(str.isdigit, parts)))):
            disguise = not common and vocabulary.knows(word) and len(parts[0]) > 1 and len(parts[-1]) > 1
            yield Edit(*match.span(), word, span_kinds.MARKUP, disguise)


def colour_codes(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """The colour codes of games and forums. "R&D" and "x^2" look like them, so one must first uncover a word."""
    if not _CODE.search(text):
        return
    chunks = [chunk for chunk in allowance.each(_CODED.finditer(text), 15) if not _NO_CODE.search(chunk[0])]
    if any(_uncovers_a_word(chunk[0][:200], vocabulary) for chunk in chunks):
        for code in allowance.each((code for chunk in chunks for code in _CODE.finditer(text, *chunk.span())), 2):
            yield without_code(text, *code.span())


def without_code(text: str, start: int, end: int) -> Edit:
    """Drop the colour code from `start` to `end` of `text`. It is a disguise inside a word."""
    inside = text[start - 1 : start].isalpha() and text[end : end + 1].isalpha()
    return Edit(start, end, "", span_kinds.COLOUR_CODE, disguise=inside)


def _uncovers_a_word(chunk: str, vocabulary: Vocabulary) -> bool:
    bare, codes = _CODE.subn("", chunk)
    if not codes or not any(len(word) > 2 and vocabulary.is_common(word) for word in _LETTERS.findall(bare)):
        return False
    written = _LETTERS.findall(chunk)
    joined = _LETTERS.findall(bare) != written or chunk[0] in "&\xa7^"
    return joined and (
        codes > 1 or chunk[0] == "^" or chunk[1].isdigit() or not all(map(vocabulary.is_common, written))
    )
