"""Links and mail addresses that were broken up to get past a filter, as in `example (dot) com`."""

import re
from collections.abc import Iterator

import regex

from mc2f.models.text.reader import kinds
from mc2f.models.text.reader.edits import Edit
from mc2f.models.text.reader.words.vocabulary import Vocabulary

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
_TELLTALES = (
    "dot",
    "d0t",
    "hxxp",
    "www",
    "\u3002",
    "\uff0e",
    "\u2024",
    "(at",
    "[at",
    "( at",
    "[ at",
    " @ ",
    "@)",
    "@]",
)
_LOOSE_DOT = re.compile(rf"\.(?: ?[)\]}}>] ?\w|(?:(?<= \.)| {{1,2}})(?:{_ENDING})\b|c[0 ])")
_BRACKET = regex.compile(r"[(\[{<]")
_EVERYDAY_DOT_COM = regex.compile(r"[ -](?:bubble|boom|bust|crash|era|days|compan|firm|start|stock|million)", regex.I)


def mended(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Edits that put the broken links of `text` together again."""
    lower, position = text.lower(), 0
    if not (any(map(lower.__contains__, _TELLTALES)) or _LOOSE_DOT.search(lower)):
        return
    while match := _LINK.search(text, position):
        edit = _mended(match, vocabulary)
        position = match.end() if edit else match.ends("label")[0]
        if edit and edit.text != match[0]:
            yield edit


def _mended(match: regex.Match[str], vocabulary: Vocabulary) -> Edit | None:
    labels, dots = match.captures("label"), match.captures("dot")
    ending = match["ending"].replace(" ", "").replace("0", "o")
    bracketed = bool(_BRACKET.search(match[0]))
    plainly_a_link = bool(match["scheme"]) or labels[0].lower() == "www"
    if not plainly_a_link:
        # A full stop before a link most often ends a sentence.
        if any(dot != "." and dot.strip() == "." for dot in dots[:-1]) and labels[-1].lower() not in ("co", "com"):
            return None
        if match["at"] and " " in match["at"] and not bracketed and match["at"] != " @ ":
            return None
    spaced = dots[-1] != "." and dots[-1].strip() == "."
    name = not vocabulary.is_settled(labels[-1].casefold()) and labels[-1].isalnum() and not labels[-1].isdigit()
    everyday = vocabulary.cost(labels[-1].casefold()) < 3.3 or _EVERYDAY_DOT_COM.match(match.string, match.end())
    sure = plainly_a_link or bracketed or bool(match["user"])
    if spaced and not sure:
        sure = (ending.lower() in _PLAIN_ENDINGS and not ending.istitle()) or bool(match["slash"] and ending.islower())
        if not sure or (everyday and dots[-1] == " ."):
            return None
    elif not sure and dots[-1] != ".":
        sure = name or bool(match["slash"]) or not dots[-1].isascii() or len(dots) > 1
        if not sure and (everyday or ending.lower() not in (*_PLAIN_ENDINGS, "net")):
            return None
    elif (
        spaced
        and ending.istitle()
        and not bracketed
        and not (plainly_a_link and len(labels) == 1 + (labels[0].lower() == "www"))
    ):
        return None
    scheme = regex.sub(r"[ \[\]]", "", match["scheme"] or "").lower().replace("xx", "tt")
    user = f"{match['user']}@" if match["user"] else ""
    link = scheme + user + ".".join([*labels, ending]) + ("/" if match["slash"] else "")
    if link.lower() == match[0].lower() or (set(dots) == {"."} and link == match[0].replace(" ", "") and not scheme):
        link = match[0] if match["ending"] == ending else link
    return Edit(*match.span(), link, kinds.BROKEN_LINK, disguise=bracketed, sure=sure or set(dots) == {"."})
