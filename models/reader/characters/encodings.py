"""Text that is escaped or encoded: for JSON, links and mail, or in Base64, hex or binary.

Much that is no text looks like these, so a decoding counts only if it gives language.
"""

import base64
import codecs
import quopri
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words.vocabulary import Vocabulary

_WORK = 40  # for each stretch that is tried
_DEEPEST = 3  # encodings of encodings
_MOST_WORDS = 40  # that are looked at, to tell language
_WORD = regex.compile(r"[\p{L}\p{Nd}@$']+")

_ESCAPED = re.compile(r"(?<!\S)[^\s\\]*+\\\S++")
_ESCAPE = re.compile(r"\\\\|(?P<code>(?:\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\U000[0-9a-fA-F]{5})+)|\\(?P<space>[nrt])")
_PATH_OR_FORMULA = re.compile(r"\b[A-Za-z]:\\(?![nrt]\\)|(?<!\\)\\(?![nrtuxU\"'/\\])\w|\\[a-z]+\{")
_LETTERS = re.compile(r"[a-zA-Z]{0,30}")
_PERCENT = re.compile(r"(?<![^\s\"'(])[a-zA-Z0-9,.!'+-]*+(?:%[0-9a-fA-F]{2}[a-zA-Z0-9,.!'+-]*+)++(?![\w%/=&])")
_ESCAPED_LETTER = re.compile(r"[%=](?:[46][1-9a-fA-F]|[57][0-9aA])")
_QUOTED_PRINTABLE = re.compile(r"(?:=(?:[0-9A-F]{2}|\r?\n))++")
_SIGN_OF_QUOTED_PRINTABLE = re.compile(r"=[C-F][0-9A-F]=[89AB][0-9A-F]|\w=\r?\n\w|=3D[\"']|[a-z]=20(?:[a-z]|\r?\n)")
_MOJIBAKE = regex.compile(
    r"(?:[\xc2-\xc5\xce-\xd1\xe2\xef\xf0][\x80-\xbf\u0152-\u0192\u02c6\u02dc\u2013-\u203a\u20ac\u2122]{1,3}+)++"
)

_Decoder = Callable[[str], bytes]
_NOT_A_DIGIT = re.compile(r"0x|\\x|[\s:,]")
_ENCODINGS: tuple[tuple[re.Pattern[str], _Decoder], ...] = (
    (
        re.compile(r"(?<!\w)[01]{8}(?:\s?[01]{8}){3,}+(?!\w)"),
        lambda text: bytes(int(bits, 2) for bits in re.findall("[01]{8}", text)),
    ),
    (
        re.compile(r"(?<![\w-])(?:0x)?[0-9a-fA-F]{2}(?:[ :,]{0,2}(?:0x)?[0-9a-fA-F]{2}(?![g-zG-Z])){3,}+(?![\w-])"),
        lambda text: bytes.fromhex(_NOT_A_DIGIT.sub("", text)),
    ),
    (
        re.compile(r"(?<![\w+/-])(?:[\w+/-]{60,76}+\r?\n)*+(?=[\w+/-]{7}|(?<=\n))[\w+/-]++={0,2}", re.ASCII),
        lambda text: base64.b64decode("".join(text.split()).rstrip("=") + "==", altchars=b"-_"),
    ),
)
_A_WORD_AS_IT_IS = re.compile(r"[A-Z]?[a-z]+(?:[-_/][A-Z]?[a-z]+)*|[A-Z]+|[0-9]{1,7}")


def backslashes(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """The escapes of JSON and of programs. Nobody needs one for a plain letter."""
    for chunk in allowance.each(_ESCAPED.finditer(text), _WORK) if "\\" in text else ():
        if _PATH_OR_FORMULA.search(chunk[0]):
            continue
        for match in allowance.each(_ESCAPE.finditer(text, *chunk.span()), _WORK / 4):
            if match["code"] and (decoded := _unescaped(match[0])):
                needless = any(letter.isascii() and letter.isalpha() for letter in decoded)
                yield Edit(*match.span(), decoded, span_kinds.ENCODED if needless else None, needless)
            elif match["space"]:
                rest = _LETTERS.findall(text, match.end(), match.end() + 30)[0].lower()
                if not rest or vocabulary.cost(rest) <= vocabulary.cost(match["space"] + rest) + 1:  # not "\new"
                    yield Edit(*match.span(), "\n" if match["space"] == "n" else " ", None, disguise=False)


def _unescaped(escapes: str) -> str:
    """A row of \\x escapes is UTF-8, and two \\u escapes may be the halves of one character."""
    with suppress(UnicodeError):
        decoded = codecs.decode(escapes, "unicode_escape")
        if "u" not in escapes.lower():
            return _if_text(decoded.encode("latin-1").decode())
        return _if_text(decoded.encode("utf-16", "surrogatepass").decode("utf-16"))
    return ""


def percents(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Words that are escaped as in a link, such as `b%61d` and `so%20bad`, where they stand in none."""
    for match in allowance.each(_PERCENT.finditer(text), _WORK) if "%" in text else ():
        written = match[0].rstrip(",.!")
        if _is_language(decoded := _if_text(unquote(written.replace("+", " "))), vocabulary, fewest_letters=3):
            yield Edit(
                match.start(),
                match.start() + len(written),
                decoded,
                span_kinds.ENCODED,
                disguise=bool(_ESCAPED_LETTER.search(match[0])),
            )


def quoted_printable(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """The source of a mail, with `=C3=A9` for an accented letter and `=` where a line was broken."""
    if "=" in text and _SIGN_OF_QUOTED_PRINTABLE.search(text):
        for match in allowance.each(_QUOTED_PRINTABLE.finditer(text), _WORK / 4):
            decoded = quopri.decodestring(match[0].encode()).decode(errors="replace")
            if decoded == _if_text(decoded):
                yield Edit(*match.span(), decoded, None, disguise=False)


def mojibake(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """UTF-8 that was taken for Windows-1252 on its way. ftfy tells it from honest accents."""
    for match in allowance.each(_MOJIBAKE.finditer(text), _WORK / 4):
        from ftfy import fix_encoding

        before, after = text[max(match.start() - 1, 0) : match.start()], text[match.end() : match.end() + 1]
        if not allowance.pay(_WORK + 8 * len(match[0])):
            return
        written = before + match[0] + after
        # The last byte of a closing quotation mark is a control character, which was dropped.
        fixed = fix_encoding(before + match[0] + "\x9d" * match[0].endswith("\xe2\u20ac") + after)
        if fixed != written and fixed.startswith(before) and fixed.endswith(after):
            yield Edit(*match.span(), _if_text(fixed[len(before) : len(fixed) - len(after)]), None, disguise=False)


def encoded(text: str, vocabulary: Vocabulary, allowance: Allowance) -> list[Edit]:
    """Binary, hex and Base64. The body of a mail that announces its encoding is no disguise."""
    edits = []
    for pattern, decode in _ENCODINGS:
        for match in pattern.finditer(text):
            if _A_WORD_AS_IT_IS.fullmatch(match[0]) or not allowance.pay(_WORK / 4):
                continue
            if decoded := _language_in(match[0], decode, vocabulary, allowance, _DEEPEST):
                announced = "encoding: base64" in text[max(match.start() - 300, 0) : match.start()].lower()
                edits.append(Edit(*match.span(), decoded, span_kinds.ENCODED, disguise=not announced))
    return sorted(edits)


def _language_in(code: str, decode: _Decoder, vocabulary: Vocabulary, allowance: Allowance, depth: int) -> str:
    try:
        decoded = _if_text(decode(code).decode())
    except ValueError:
        return ""
    if not decoded or not allowance.pay(_WORK + len(decoded)) or _is_language(decoded, vocabulary, fewest_letters=5):
        return "" if allowance.ran_out else decoded
    inner = (other for pattern, other in _ENCODINGS if depth > 1 and pattern.fullmatch(decoded))
    return next(filter(None, (_language_in(decoded, other, vocabulary, allowance, depth - 1) for other in inner)), "")


def _if_text(decoded: str) -> str:
    """Empty if `decoded` holds a control character or a byte that was no UTF-8."""
    return "" if regex.search(r"[^\P{Cc}\t\n\r]|\ufffd", decoded) else decoded


def _is_language(text: str, vocabulary: Vocabulary, fewest_letters: int) -> bool:
    """Whether `text` is mostly words, of any language and perhaps disguised, and not a password or a record."""
    chunks = text.split(maxsplit=_MOST_WORDS)[:_MOST_WORDS]
    words = [found[0].casefold() for chunk in chunks if len(found := _WORD.findall(chunk[:64])) == 1]
    known = [
        word
        for word in words
        if word in vocabulary.solid or vocabulary.looks_disguised(word) or vocabulary.general.cost_abroad(word) < 5
    ]
    return 2 * len(known) > len(chunks) and sum(map(len, known)) >= fewest_letters
