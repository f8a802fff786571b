"""Disguises and slips made of plain characters. Each is undone only where that gives a word of the lexicon."""

import math
from collections.abc import Iterator
from itertools import groupby, islice, pairwise, product

import regex

from mc2f.models.text.reader.edits import Edit, match_case
from mc2f.models.text.reader.lexicon import LONGEST_WORD, Lexicon

_SPACED = regex.compile(
    r"(?<![\w'\u2019])\p{L}([ .\-_*/|+~\xb7])(?:-\1)?\p{L}(?:\1(?:-\1)?\p{L}(?![\p{L}\p{N}'\u2019]))++"
)
_CAPITAL_I = regex.compile(r"\b(?=\w{0,29}I)(?=\w{0,29}[a-z])[a-zA-Z]{3,30}\b")
_ONE_LETTER_WORDS = "ai"
_PRONOUNCEABLE = regex.compile(r"(?=.*[aeiouy].*[aeiouy])(?!.*[^aeiouy]{5})[a-z]{6,30}")

# The first branch passes over addresses, handles, tags and entities, whose spelling is not prose.
_ADDRESS = r"(?<!\S)(?:\S{0,64}?(?://|www\.|\w@[\w-]+\.\w)|[@#])\S*+|&#?\w+;"
_STAND_INS = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "7": "t", "@": "a", "$": "s", "!": "i"}
_CODED = regex.compile(rf"{_ADDRESS}|(?P<word>[\w$]++(?:[@!]++[\w$]++)*+)")
_HAS_STAND_IN = regex.compile(r"[a-zA-Z][013457@$!]|[013457$][a-zA-Z]")
_INNER_STAND_IN = regex.compile(r"[a-zA-Z][013457@$!]+[a-zA-Z]")
_PROSE = regex.compile(rf"{_ADDRESS}|(?P<word>(?<![\w'\u2019])[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}]++(?![\w'\u2019]))")
_MOST_READINGS = 32
_SAFE_LENGTH = 6


def prose_words(text: str) -> list[regex.Match[str]]:
    return [match for match in _PROSE.finditer(text) if match["word"]]


def spaced(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """Letters set apart, as in `b a d`. Initials, which end in a full stop, are left."""
    for match in _SPACED.finditer(text):
        letters = match[0][::2]
        initials = match[1] == "." == text[match.end() : match.end() + 1] and (letters.isupper() or len(letters) < 4)
        parts = letters.split("-")
        words = [_segmented(part, lexicon) or (part if len(parts) > 1 or _is_wordlike(part) else "") for part in parts]
        if not initials and len(set(letters.lower())) > 1 and max(map(len, words)) > 2:
            yield Edit(*match.span(), "-".join(words), "spaced_letters")


def _is_wordlike(letters: str) -> bool:
    return bool(_PRONOUNCEABLE.fullmatch(letters)) and list(letters) != sorted(letters)


def _segmented(letters: str, lexicon: Lexicon) -> str:
    """The fewest and commonest words that the letters spell, if they are long enough not to be chance."""
    best: dict[int, tuple[float, int]] = {0: (0, 0)}  # by end: the words' cost, and the last one's start
    for start in range(len(letters)):
        for end in range(start + 1, min(start + LONGEST_WORD, len(letters)) + 1) if start in best else ():
            word = letters[start:end].lower()
            fits = lexicon.knows(word) if len(word) > 3 else lexicon.is_common(word)
            if fits and (len(word) > 1 or word in _ONE_LETTER_WORDS):
                cost = 0.55 if len(word) == 1 else 1 if lexicon.is_common(word) else 1.6
                best[end] = min(best.get(end, (math.inf, 0)), (best[start][0] + cost, start))
    words, end = [], len(letters)
    while end and end in best:
        words.append(letters[best[end][1] : end])
        end = best[end][1]
    return " ".join(words[::-1]) if words and max(map(len, words)) > 2 and 2 * len(words) <= len(letters) else ""


def coded(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """Digits and signs for letters, as in `w4ste`. A model number has more digits, or has them at an end."""
    for match in _CODED.finditer(text) if _HAS_STAND_IN.search(text) else ():
        word = match["word"]
        if not word or word.isalpha() or len(word) > LONGEST_WORD or lexicon.is_common(word):
            continue
        inner = _INNER_STAND_IN.search(word)
        if 2 * sum(map(str.isalpha, word)) < len(word) or not (inner or len(word) > 5):
            continue
        options = [_STAND_INS.get(letter, letter) for letter in word]
        readings = ["".join(letters) for letters in islice(product(*options), _MOST_READINGS)]
        best = max(readings, key=lambda reading: (lexicon.knows(reading), lexicon.count(reading)))
        if best.isalpha() and (lexicon.is_common(best) or (inner and len(best) > 4 and lexicon.knows(best))):
            yield Edit(*match.span(), best.upper() if word.isupper() else best, "digits_for_letters")


def capital_i(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """A capital I for a small L, which many typefaces draw alike. A name may well begin with one."""
    for match in _CAPITAL_I.finditer(text) if "I" in text else ():
        plain = match[0].replace("I", "l")
        if not lexicon.knows(match[0]) and (lexicon.knows if "I" in match[0][1:] else lexicon.is_common)(plain):
            yield Edit(*match.span(), plain, "look_alikes")


def split(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """A word with a space in it, where its halves are not words that our texts use."""
    done = 0
    for left, right in pairwise(prose_words(text)):
        whole = left[0] + right[0]
        if left.start() < done or text[left.end() : right.start()] != " " or len(whole) < 4 or not lexicon.knows(whole):
            continue
        broken = not (lexicon.knows(left[0]) and lexicon.knows(right[0]))
        if broken or (lexicon.is_common(whole) and not lexicon.count(left[0]) + lexicon.count(right[0])):
            done = right.end()
            yield Edit(left.start(), done, whole, "split_word")


def mistyped(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """An unknown word, one slip away from a word that our texts use."""
    for match in prose_words(text):
        word = match[0].lower()
        if not lexicon.knows(word) and 3 < len(word) <= LONGEST_WORD:
            options = [other for other in lexicon.near(word) if _is_slip(word, other, other in lexicon.tied)]
            if options:
                best = max(options, key=lambda other: (_is_swap(word, other), lexicon.count(other), other))
                yield Edit(*match.span(), match_case(best, match[0]), "typo")


def _is_slip(word: str, right: str, decides: bool) -> bool:
    """A short unknown word may be a name, so it becomes a word that decides a class only if it has its very letters."""
    if _is_swap(word, right) or [key for key, _ in groupby(word)] == [key for key, _ in groupby(right)]:
        return word[0] == right[0] or len(word) > 4
    one_edit = len(word) != len(right) or sum(a != b for a, b in zip(word, right, strict=True)) == 1
    return one_edit and len(word) >= (_SAFE_LENGTH + decides)


def _is_swap(word: str, right: str) -> bool:
    places = [place for place, (a, b) in enumerate(zip(word, right, strict=False)) if a != b]
    return len(places) == 2 and places[1] == places[0] + 1 and sorted(word) == sorted(right)
