"""Disguises made of unusual characters, told from ordinary writing by Unicode's own properties and tables."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product

import regex
from confusable_homoglyphs.confusables import confusables_data

from mc2f.models.text.normalisation import normalized
from mc2f.models.text.reader.edits import Edit
from mc2f.models.text.reader.lexicon import LONGEST_WORD, WORD, Lexicon

# The alphabets that can pass for each other, and in which no invisible character is part of spelling.
_SCRIPTS = {name: regex.compile(rf"\p{{{name}}}") for name in ("Latin", "Cyrillic", "Greek")}
_ALPHABETIC = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Block=Mathematical_Alphanumeric_Symbols}]"
INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\u2800]"  # the blank Braille cell is no less invisible
_HIDING = regex.compile(rf"(?<={_ALPHABETIC}[\p{{M}}--{INVISIBLE}]{{0,8}}-?){INVISIBLE}++", regex.V1)
_LEADING = regex.compile(rf"(?<!\S){INVISIBLE}++(?={_ALPHABETIC})")
_LETTER = regex.compile(_ALPHABETIC)
_TAIL, _HEAD = regex.compile(r"\p{L}*", regex.REVERSE), regex.compile(r"\p{L}*")
_TAG = regex.compile(r"\p{Block=Tags}")
_SOFT_HYPHEN = "\xad"

_LETTERS = regex.compile(r"[\p{Alphabetic}\p{M}\p{Block=Enclosed_Alphanumerics}]+")
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_STYLED_NAME = regex.compile(
    r"(?:.*(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN (\w+) LETTER|LATIN LETTER SMALL CAPITAL) (\w)"
)
_STYLES = ("<font>", "<wide>")
_MARK = regex.compile(r"\p{M}")
_PILE = regex.compile(r"\p{M}{3}|\p{Canonical_Combining_Class=Overlay}")
_DASH_LIKE = "".join(
    other for entry in confusables_data["-"] if (other := entry["c"]).isalpha() and not _EAST_ASIAN.search(other)
)
_FALSE_DASH = regex.compile(rf"(?<=\w)(?<![{_DASH_LIKE}])[{_DASH_LIKE}](?=\w)", regex.IGNORECASE)
_MOST_READINGS = 32


def invisible(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """Drop invisible characters at a word of an alphabet. They are a disguise inside it, or if they carry tags."""
    for match in sorted([*_HIDING.finditer(text), *_LEADING.finditer(text)], key=lambda match: match.start()):
        start, end = match.span()
        before = (_TAIL.match(text, max(0, start - LONGEST_WORD), start) or [""])[0]
        after = (_HEAD.match(text, end, end + LONGEST_WORD) or [""])[0]
        inside = bool(start and not text[start - 1].isspace() and _LETTER.match(after))
        apart = lexicon.is_common(before) and lexicon.is_common(after) and not lexicon.knows(before + after)
        deliberate = (inside and match[0] != _SOFT_HYPHEN) or _TAG.search(match[0])
        as_space = inside and apart and match[0] != _SOFT_HYPHEN and min(len(before), len(after)) > 2
        yield Edit(start, end, " " if as_space else "", "invisible_characters" if deliberate else None)


def dashes(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """A letter of another script that passes for a hyphen, near Latin letters."""
    for match in _FALSE_DASH.finditer(text):
        if _SCRIPTS["Latin"].search(text, max(0, match.start() - 8), match.end() + 8):
            yield Edit(*match.span(), "-", "look_alikes")


def restyled(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """Words in styled letters, under piles of marks, or with letters borrowed from another alphabet."""
    words = WORD.findall(text)
    familiar = 2 * (sum(map(lexicon.knows, words)) + 1) > len(words) and not _EAST_ASIAN.search(text)
    for match in _LETTERS.finditer(text):
        word = match[0]
        if word.isascii() or lexicon.is_common(word) or _EAST_ASIAN.search(word):
            continue
        steps = {"stacked_marks": (unmarked := _without_marks(word, lexicon))}
        steps["styled_letters"] = plain = _unstyled(unmarked, text, match.start())
        plain_l = plain.replace("I", "l")  # a styled I may have stood for an L
        meant = plain_l if plain != unmarked and lexicon.knows(plain_l) and not lexicon.knows(plain) else plain
        steps["look_alikes"] = final = _in_one_script(meant, lexicon, familiar)
        if final != word:
            yield Edit(*match.span(), final, next(kind for kind, step in steps.items() if step != word))


def _without_marks(word: str, lexicon: Lexicon) -> str:
    """Accents compose with their letters, and no spelling puts three marks on one."""
    if not _LETTER.match(word) or not (loose := len(_MARK.findall(composed := normalized("NFC", word)))):
        return word
    bare = _MARK.sub("", decomposed := normalized("NFD", word))
    piled = _PILE.search(decomposed) or (loose > 2 and lexicon.knows(bare) and not lexicon.knows(composed))
    return bare if piled else word


def _unstyled(word: str, text: str, start: int) -> str:
    """A lone styled letter is a symbol, and full-width letters are usual beside East Asian writing."""
    if len(word) < 2 or _EAST_ASIAN.search(text, max(0, start - 8), start + len(word) + 8):
        return word
    return "".join(map(_plain_letter, word))


@lru_cache(maxsize=4096)
def _plain_letter(letter: str) -> str:
    if unicodedata.decomposition(letter).startswith(_STYLES):
        return unicodedata.normalize("NFKC", letter)
    named = _STYLED_NAME.fullmatch(unicodedata.name(letter, ""))
    return letter if not named else named[2] if named[1] == "CAPITAL" else named[2].lower()


def _in_one_script(word: str, lexicon: Lexicon, familiar: bool) -> str:
    """A word of one foreign script changes only if, among words that we know, it passes for a common one."""
    if word.isascii() or not 1 < len(word) <= LONGEST_WORD or lexicon.knows(word):
        return word
    shares = {name: len(script.findall(word)) for name, script in _SCRIPTS.items()}
    mixed = sum(map(bool, shares.values())) > 1 or 0 < shares["Latin"] < len(_MARK.sub("", word))
    for name in sorted(shares, key=lambda name: -shares[name]):
        options = [_passes_for(letter, name) for letter in word]
        readings = ["".join(letters) for letters in islice(product(*options), _MOST_READINGS)]
        best = max(readings, key=lambda reading: (lexicon.knows(reading), lexicon.count(reading)), default=word)
        known = lexicon.knows(best) if len(word) > 2 else familiar and lexicon.is_common(best)
        if mixed and shares[name] and readings and (known or (len(word) > 4 and not shares["Greek"])):
            return best
        if familiar and len(word) > 2 and (known if shares["Latin"] else len(word) > 3 and lexicon.is_common(best)):
            return best
    return word


@lru_cache(maxsize=4096)
def _passes_for(letter: str, script: str) -> tuple[str, ...]:
    """Letters of a script that look like this one, by Unicode's table of confusables (UTS #39)."""
    own = _SCRIPTS[script].match(letter)
    if own and (letter.isascii() or script != "Latin"):
        return (letter, "l") if letter == "I" else (letter,)
    near = [entry["c"] for entry in confusables_data.get(letter, ())]
    near += [entry["c"] for other in near for entry in confusables_data.get(other, ())]
    found = [_plain_letter(other) for other in near if len(other) == 1]
    alike = [other for other in found if _SCRIPTS[script].match(other) and (other.isascii() or script != "Latin")]
    alike += ["i"] * ("l" in alike)
    by_case = sorted(dict.fromkeys(alike), key=lambda other: other.isupper() != letter.isupper())
    distinct = [*{other.lower(): other for other in by_case[::-1]}.values()]
    distinct.sort(key=by_case.index)
    return (*distinct[:3], letter) if own else tuple(distinct[:3])
