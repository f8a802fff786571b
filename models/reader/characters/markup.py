"""HTML that a browser shows as a plain word. Other tags and references, such as `<br>` and `&amp;`, stay."""

import html
from collections.abc import Iterator

import regex

from mc2f.models.reader import kinds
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
_PERCENT_WORD = regex.compile(r"(?<![^\s\"'(])(?:[a-zA-Z]{0,30}+%[4-7][0-9a-fA-F]){1,30}+[a-zA-Z]{0,30}+(?![\w%/=&])")


def references(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Character references for letters, digits and invisible characters. Nobody needs one for a letter of ASCII."""
    for match in _REFERENCE.finditer(text) if "&" in text else ():
        if _OF_A_WORD.fullmatch(character := html.unescape(f"&{match[1]}")):
            yield Edit(*match.span(), character, kinds.MARKUP, disguise=character.isascii())


def escapes(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """A word with letters escaped as in a link, such as `b%61d`."""
    for match in _PERCENT_WORD.finditer(text) if "%" in text else ():
        word = regex.sub("%(..)", lambda escape: chr(int(escape[1], 16)), match[0])
        if vocabulary.is_common(word):
            yield Edit(*match.span(), word, kinds.MARKUP)


def tags(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Tags inside a word. They are emphasis where each part is a word, or the first letter is set off."""
    for match in _TAGGED_WORD.finditer(text) if "<" in text or "[" in text else ():
        parts = match.captures("part")
        word, common = "".join(parts), all(map(vocabulary.is_common, parts))
        if len(word) > 2 and (vocabulary.knows(word) or (not common and not any(map(str.isdigit, parts)))):
            disguise = not common and vocabulary.knows(word) and len(parts[0]) > 1 and len(parts[-1]) > 1
            yield Edit(*match.span(), word, kinds.MARKUP, disguise)
