"""What a character may stand for in a word: by its shape, or by its sound."""

import json
import re
import unicodedata
from functools import lru_cache

import regex
from anyascii import anyascii

from mc2f.models.reader.words.stored import Arrays, folder_of, loaded_once, stored, text_array, text_of

SCRIPTS = {name: regex.compile(rf"\p{{{name}}}") for name in ("Latin", "Cyrillic", "Greek")}

# Digits and signs with the letters that they are drawn like, the most usual first.
SIGNS = {
    "0": "o",
    "1": "ily",
    "2": "z",
    "3": "e",
    "4": "a",
    "5": "s",
    "6": "gb",
    "7": "tl",
    "8": "b",
    "9": "g",
    "@": "ao",
    "$": "s",
    "!": "ily",
    "|": "li",
    "+": "t",
    "(": "c",
    "<": "c",
    "#": "h",
    "^": "a",
    "\u20ac": "ec",
    "\xa3": "le",
    "\xa2": "c",
    "\xa5": "y",
    "\xa7": "s",
    "\xa1": "i",
    "\xa9": "c",
    "\xae": "r",
    "\u2020": "t",
    "\xb0": "o",
    "\xd7": "x",
    "\u2b55": "o",
    "\u274c": "x",
    "\u2757": "i",
    "\U0001f4b2": "s",
}
USUAL_SIGNS = "013457@$"
DRAWINGS = {
    "|<": "k",
    "|{": "k",
    "()": "o",
    "[]": "o",
    "/\\": "a",
    "/-\\": "a",
    "\\/": "v",
    "\\/\\/": "w",
    "|-|": "h",
    "|\\|": "n",
    "/\\/": "n",
    "|\\/|": "m",
    "/\\/\\": "m",
    "|_": "l",
    "|_|": "u",
    "(_)": "u",
    "|)": "d",
    "><": "x",
    "|3": "b",
    "13": "b",
    "|2": "r",
    "|=": "f",
    "}{": "h",
}

# Spellings that sound or look alike in English: what is written, what is meant, and the cost.
RESPELLINGS = (
    *(("ph", "f", 2.2), ("f", "ph", 2.5), ("k", "c", 2.4), ("c", "k", 2.8), ("k", "ck", 2.0), ("c", "ck", 2.4)),
    *(("cc", "ck", 2.0), ("kk", "ck", 2.0), ("q", "ck", 2.6), ("q", "k", 2.8), ("q", "g", 2.8), ("kw", "qu", 2.4)),
    *(("x", "cks", 2.2), ("x", "ks", 2.4), ("x", "ck", 2.8), ("ks", "x", 2.6), ("z", "s", 2.2), ("zz", "ss", 2.2)),
    *(("s", "c", 3.0), ("s", "z", 2.8), ("j", "g", 3.2), ("w", "wh", 2.8), ("h", "wh", 3.0), ("n", "kn", 2.8)),
    *(("y", "i", 2.4), ("i", "y", 2.6), ("ee", "y", 2.4), ("ie", "y", 2.4), ("ey", "y", 2.4), ("ee", "ea", 2.4)),
    *(("ee", "i", 2.8), ("oo", "u", 2.4), ("u", "oo", 2.6), ("ew", "oo", 2.6), ("ew", "u", 2.8), ("aw", "o", 2.8)),
    *(("ah", "er", 2.8), ("uh", "er", 2.8), ("shun", "tion", 2.2), ("ite", "ight", 2.2), ("ff", "gh", 3.0)),
    *(("v", "u", 2.2), ("vv", "w", 1.5), ("rn", "m", 2.4), ("l", "i", 2.8), ("i", "l", 3.0), ("cl", "d", 3.2)),
)

# Letters that generators of fancy text borrow for their looks, and that Unicode does not list as confusable.
_BORROWED = {
    "a": "\u03b1\u0434\u0414\u0394\u039b\u03bb\u0e04\u5342",
    "b": "\u0432\u044a\u044c\u0431\u03b2\xdf\u0e52\u4e43\u10a6",
    "c": "\u03c2\u531a",
    "d": "\u03b4\u0e54\u2202\u0503",
    "e": "\u0454\u03b5\u03a3\u039e\u044d\u042d\u0417\u0437\u0259\u01dd\u4e47",
    "f": "\u0493\u0492\u5343\u03dd",
    "h": "\u043d\u0452\u045b\u5344\u050b",
    "i": "\u03b9\u0e40\u4e28",
    "k": "\u043a\u03ba",
    "l": "\u3125\u0285",
    "m": "\u043c\u0e53\u722a",
    "n": "\u0438\u0418\u043f\u041f\u03b7\u03c0\u0e20\u0e01\u51e0",
    "o": "\u03c3\u03b8\u0398\u03a9\u0444\u0424\u0e4f\u3116",
    "p": "\u03c1\u05e7\xfe\u5369",
    "q": "\u01eb",
    "r": "\u044f\u042f\u0433\u5c3a",
    "s": "\u0e23\u4e02",
    "t": "\u0442\u03c4\u3112",
    "u": "\u03c5\u03bc\xb5\u0446\u0426\u0e22\u3129",
    "w": "\u03c9\u0448\u0428\u0449\u0429\u0e2c\u5c71",
    "x": "\u03c7\u0436\u0416\u4e42",
    "y": "\u0447\u0427\u03b3\u03c8\u311a\u10e7",
}
_LOOKS = {other: letter for letter, others in _BORROWED.items() for other in others}
# What Russian spam writes for each Cyrillic letter: Latin and Greek letters, small capitals and digits.
_FOR_CYRILLIC = {
    "\u0430": "aA\u03b1\u1d00@",
    "\u0431": "6\u03b4\u0183",
    "\u0432": "B\u03b2\u0299",
    "\u0433": "r\u0393\u1d26",
    "\u0434": "gD\u0394\u2202",
    "\u0435": "eE\u03b5\u1d07",
    "\u0451": "\xeb\xcb",
    "\u0437": "3\u025c",
    "\u0438": "uUN\u03c5\u1d0e",
    "\u043a": "kK\u03ba\u1d0b",
    "\u043b": "\u039b\u03bb\u1d27\u028c",
    "\u043c": "M\u03bc\u1d0d",
    "\u043d": "Hh\u029c",
    "\u043e": "oO0\u03bf\u03c3\u1d0f",
    "\u043f": "n\u03c0\u03a0\u1d28\u03b7",
    "\u0440": "pP\u03c1\u1d18\u1d29",
    "\u0441": "cC\u03c2\u1d04",
    "\u0442": "Tmt\u03c4\u1d1b",
    "\u0443": "yY\u03b3",
    "\u0444": "\u03c6\u03a6\u0278",
    "\u0445": "xX\u03c7",
    "\u0447": "4",
    "\u0448": "wW\u03c9\u026f",
    "\u044c": "b",
    "\u044f": "R",
}
_AS_CYRILLIC = {other: letter for letter, others in _FOR_CYRILLIC.items() for other in others}
_TO_CYRILLIC = str.maketrans({other.lower(): letter for other, letter in _AS_CYRILLIC.items()} | _AS_CYRILLIC)
_ROUND = regex.compile(r"CIRCLE|BALL|MOON|DOUGHNUT|COOKIE|GLOBE|FACE")
_TO_LETTERS = [str.maketrans({sign: SIGNS[sign][0] for sign in USUAL_SIGNS + "!"} | {"1": one}) for one in "il"]
_NO_LETTER = regex.compile(r"[^\p{L}]+")
_RUN = re.compile(r"(.)\1+")
_STYLED_NAME = regex.compile(
    r"(?:.*(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN (\w+) LETTER|LATIN LETTER SMALL CAPITAL|"
    r"REGIONAL INDICATOR SYMBOL LETTER) (\w)"
)
_STYLES = ("<font>", "<wide>", "<super>", "<sub>")
_STROKED = regex.compile(r"[\p{Latin}\p{Sc}]")


def plain_spellings(spelling: str) -> tuple[str, ...]:
    """What a `spelling` in lower case is without the simplest tricks: signs for letters, marks and stretched letters.

    This is a glance, to tell where a search is worth while.
    """
    signs = (spelling,) if spelling.isalpha() else dict.fromkeys(spelling.translate(table) for table in _TO_LETTERS)
    bare = [_NO_LETTER.sub("", one) for one in signs]
    return (*bare, *(_RUN.sub(kept, bare[0]) for kept in (r"\1\1", r"\1") if _RUN.search(bare[0])))


def in_cyrillic(spelling: str) -> str:
    """A `spelling` with Cyrillic letters, in lower case, for the characters that are written for them."""
    return spelling.translate(_TO_CYRILLIC).lower()


def base(letter: str) -> str:
    """A `letter` without its accents."""
    return unicodedata.normalize("NFD", letter)[0]


def is_round(emoji: str) -> bool:
    return bool(_ROUND.search(unicodedata.name(emoji, "")))


def confusables(character: str) -> list[str]:
    """What Unicode's table (UTS #39) says that `character` can be taken for."""
    return _confusables().get(character, "").split("\0")[1:]


@loaded_once
def _confusables() -> dict[str, str]:
    """The package's own form of the table is slow to load, and takes far more memory."""

    def build() -> Arrays:
        from confusable_homoglyphs.confusables import confusables_data

        table = {one: "".join(f"\0{other['c']}" for other in others) for one, others in confusables_data.items()}
        return {"table": text_array(json.dumps(table, ensure_ascii=False))}

    size = (folder_of("confusable_homoglyphs") / "confusables.json").stat().st_size
    table: dict[str, str] = json.loads(text_of(stored("confusables", size, build)["table"]))
    return table


@lru_cache(maxsize=4096)
def plain_letter(character: str) -> str:
    """The letter that a styled one is: bold, circled, raised, full-width, a small capital or half of a flag."""
    if unicodedata.decomposition(character).startswith(_STYLES):
        plain = unicodedata.normalize("NFKC", character)
        return plain if len(plain) == 1 and plain.isalpha() else character
    named = _STYLED_NAME.fullmatch(unicodedata.name(character, ""))
    return character if not named else named[2] if named[1] == "CAPITAL" else named[2].lower()


@lru_cache(maxsize=4096)
def passes_for(letter: str, script: str) -> tuple[str, ...]:
    """Letters of `script` that look like `letter`, by Unicode's table and by custom."""
    own = SCRIPTS[script].match(letter)
    if own and (letter.isascii() or script != "Latin"):
        return (letter, "l") if letter == "I" else (letter,)
    near = confusables(letter)
    near += [further for other in near for further in confusables(other)]
    if script == "Cyrillic" and (custom := _AS_CYRILLIC.get(letter)):
        near.insert(0, custom.upper() if letter.isupper() else custom)
    found = [plain_letter(other) for other in near if len(other) == 1]
    alike = [other for other in found if SCRIPTS[script].match(other) and (other.isascii() or script != "Latin")]
    alike += ["i"] * ("l" in alike)
    by_case = sorted(dict.fromkeys(alike), key=lambda other: other.isupper() != letter.isupper())
    distinct = [*{other.lower(): other for other in by_case[::-1]}.values()]
    distinct.sort(key=by_case.index)
    return (*distinct[:3], letter) if own else tuple(distinct[:3])


@lru_cache(maxsize=4096)
def resembles(character: str, script: str = "Latin") -> str:
    """The small letters of `script` that a `character` could be taken for, however loosely."""
    if script != "Latin":
        alike = () if SCRIPTS[script].match(character) else passes_for(character, script)
        custom = in_cyrillic(character) if script == "Cyrillic" and alike else ""
        return "".join(dict.fromkeys(filter(SCRIPTS[script].match, (*custom, *map(str.lower, alike)))))
    bare = base(plain_letter(character))
    letters = [_LOOKS.get(bare, ""), *passes_for(bare, "Latin"), anyascii(bare) if _STROKED.match(bare) else ""]
    return "".join(dict.fromkeys(one.lower() for one in letters if len(one) == 1 and one.isascii() and one.isalpha()))


def is_accented(character: str) -> bool:
    """Whether `character` is a letter that some language in the Latin alphabet spells with."""
    marked = unicodedata.normalize("NFD", character)
    return character.isalpha() and ("\xc0" <= character <= "\u017f" or (len(marked) > 1 and marked[0].isascii()))
