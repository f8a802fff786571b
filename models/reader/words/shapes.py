"""What a character may stand for in a word: by its shape, or by its sound."""

import unicodedata
from functools import lru_cache

import regex
from anyascii import anyascii
from confusable_homoglyphs.confusables import confusables_data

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
_STYLED_NAME = regex.compile(
    r"(?:.*(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN (\w+) LETTER|LATIN LETTER SMALL CAPITAL|"
    r"REGIONAL INDICATOR SYMBOL LETTER) (\w)"
)
_STYLES = ("<font>", "<wide>", "<super>", "<sub>")
_STROKED = regex.compile(r"[\p{Latin}\p{Sc}]")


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
    """Letters of `script` that look like `letter`, by Unicode's table of confusables (UTS #39)."""
    own = SCRIPTS[script].match(letter)
    if own and (letter.isascii() or script != "Latin"):
        return (letter, "l") if letter == "I" else (letter,)
    near = [entry["c"] for entry in confusables_data.get(letter, ())]
    near += [entry["c"] for other in near for entry in confusables_data.get(other, ())]
    found = [plain_letter(other) for other in near if len(other) == 1]
    alike = [other for other in found if SCRIPTS[script].match(other) and (other.isascii() or script != "Latin")]
    alike += ["i"] * ("l" in alike)
    by_case = sorted(dict.fromkeys(alike), key=lambda other: other.isupper() != letter.isupper())
    distinct = [*{other.lower(): other for other in by_case[::-1]}.values()]
    distinct.sort(key=by_case.index)
    return (*distinct[:3], letter) if own else tuple(distinct[:3])


@lru_cache(maxsize=4096)
def resembles(character: str) -> str:
    """The small ASCII letters that a character outside ASCII could be taken for, however loosely."""
    plain = plain_letter(character)
    base = unicodedata.normalize("NFD", plain)[0]
    stripped = anyascii(base) if _STROKED.match(base) else ""
    letters = [_LOOKS.get(base, ""), *passes_for(base, "Latin"), stripped]
    return "".join(dict.fromkeys(one.lower() for one in letters if len(one) == 1 and one.isascii() and one.isalpha()))


def is_accented(character: str) -> bool:
    """Whether `character` is a letter that some language in the Latin alphabet spells with."""
    marked = unicodedata.normalize("NFD", character)
    return character.isalpha() and ("\xc0" <= character <= "\u017f" or (len(marked) > 1 and marked[0].isascii()))
