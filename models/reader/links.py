"""Links and mail addresses that were broken up to get past a filter, as in `example (dot) com`."""

import re
from collections.abc import Iterator

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words.vocabulary import Vocabulary

_PLAIN_ENDINGS = ("com", "org", "biz", "xyz", "ru")  # no sentence begins with these
_ENDINGS = (
    *_PLAIN_ENDINGS,
    *("net", "info", "edu", "gov", "io", "co", "uk", "us", "me", "tv", "ly", "gg", "cc", "tk", "de", "fr", "br", "cn"),
    *("in", "be", "to", "app", "top", "site", "online", "club", "shop", "link", "live"),
)
_OPEN, _CLOSE = r" ?[(\[{<] ?", r" ?[)\]}>] ?"
_DOT = rf"{_OPEN}(?:d[o0]t|\.){_CLOSE}|[ _-]d[o0]t[ _-]| {{0,2}}[.\u3002\uff0e\u2024] {{0,2}}"
_AT = rf"{_OPEN}(?:at|@){_CLOSE}| ?@ ?"
_ENDING = "|".join([*_ENDINGS, "c0m", r"c\ o\ m"])
_LABEL = r"[a-z0-9][a-z0-9-]{0,62}+"
_LINK = regex.compile(
    r"(?<![\w-])(?P<scheme>h(?:tt|xx)ps? ?(?:\[:\]|:) ?/ ?/ ?)?"
    rf"(?:(?P<user>\w[\w.]{{0,63}}+)(?P<at>{_AT}))?"
    rf"(?:(?P<label>{_LABEL})(?P<dot>{_DOT})){{1,3}}(?P<ending>{_ENDING})(?![\w'-])"
    r"(?P<slash> ?/ ?(?=\w)| slash (?=\w))?",
    regex.IGNORECASE,
)
_LOOSE_DOT = rf"\.(?: ?[)\]}}>] ?\w|(?:(?<= \.)| {{1,2}})(?:{_ENDING})\b|c[0 ]|(?<=www\.) |(?<=www \.)|\w+ /)"
_TELLTALES = ("dot", "d0t", "xxp", "@", "at)", "at]", "at )", "at ]", " //", "/ /", "\u3002", "\uff0e", "\u2024")
_HINT = re.compile(
    rf"{_LOOSE_DOT}|(?<![a-z])d[o0]t(?![a-z])|hxxp|[(\[] ?(?:at|@) ?[)\]]"
    rf"| @ |: //|/ /|[\u3002\uff0e\u2024] {{0,2}}(?:{'|'.join(_PLAIN_ENDINGS)}|net|cn)(?![a-z])",
    re.IGNORECASE,
)
_ANY_LOOSE_DOT = re.compile(_LOOSE_DOT)
_FUNCTION_WORD = 3.3  # the cost up to which a word is one such as "the" or "my"
_BRACKET = regex.compile(r"[(\[{<]")
_EVERYDAY_DOT_COM = regex.compile(r"[ -](?:bubble|boom|bust|crash|era|days|compan|firm|start|stock|million)", regex.I)


def mended(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Edits that put the broken links of `text` together again."""
    lower = text.lower()
    if not (any(map(lower.__contains__, _TELLTALES)) or _ANY_LOOSE_DOT.search(lower)):
        return
    for position, end in allowance.around(_HINT.finditer(text), text, 70, 2):
        while (match := _LINK.search(text, position, end)) and allowance.pay(25):
            edit = _mended(match, vocabulary)
            position = match.end() if edit else match.ends("label")[0]
            if edit and edit.text != match[0]:
                yield edit


def _mended(match: regex.Match[str], vocabulary: Vocabulary) -> Edit | None:
    labels, dots = match.captures("label"), match.captures("dot")
    bracketed = bool(_BRACKET.search(match[0]))
    announced = bool(match["scheme"]) or labels[0].lower() == "www"
    if not announced and not _is_whole(match, labels, dots, bracketed):
        return None
    if not (bracketed or _is_a_link(match, labels, dots, announced, vocabulary)):
        return None
    scheme = regex.sub(r"[ \[\]]", "", match["scheme"] or "").replace("xx", "tt")
    user = f"{match['user']}@" if match["user"] else ""
    link = scheme + user + ".".join([*labels, match["ending"].replace(" ", "").replace("0", "o")])
    # The spaces round a slash after an unbroken name are more likely those of "this / that".
    path = match["slash"] if set(dots) == {"."} and not announced else "/" if match["slash"] else None
    return Edit(*match.span(), link + (path or ""), span_kinds.BROKEN_LINK, disguise=bracketed)


def _is_whole(match: regex.Match[str], labels: list[str], dots: list[str], bracketed: bool) -> bool:
    """False if the match begins with the end of the sentence before the link, or with a word before a handle."""
    if any(map(_is_full_stop, dots[:-1])) and labels[-1].lower() not in ("co", "com"):
        return False
    return bracketed or match["at"] in (None, "@", " @ ")


def _is_a_link(
    match: regex.Match[str], labels: list[str], dots: list[str], announced: bool, vocabulary: Vocabulary
) -> bool:
    name, dot, ending = labels[-1].casefold(), dots[-1], match["ending"]
    everyday = vocabulary.cost(name) < _FUNCTION_WORD or _EVERYDAY_DOT_COM.match(match.string, match.end())
    if _is_full_stop(dot):
        if ending.istitle() or (everyday and dot == " .") or (announced and name in _ENDINGS and name != "co"):
            return False  # the next sentence, or "the .com boom"
        return bool(announced or match["user"] or match["slash"] or ending.lower() in _PLAIN_ENDINGS)
    unknown = not vocabulary.is_settled(name) and not name.isdigit()
    if dot == "." or announced or unknown or match["user"] or match["slash"] or len(dots) > 1 or not dot.isascii():
        return True
    return ending.lower() in (*_PLAIN_ENDINGS, "net") and not everyday


def _is_full_stop(dot: str) -> bool:
    """Whether a dot has spaces beside it, as the end of a sentence has."""
    return dot != "." and dot.strip() == "."
