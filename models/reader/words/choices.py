"""The ways to read one chunk of text, between two spaces, and what each gains over leaving it as written."""

import math
import string
from bisect import bisect_right
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import regex

from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.words import conventions, search, shapes
from mc2f.models.reader.words.search import Candidate
from mc2f.models.reader.words.vocabulary import STRETCH, Vocabulary, unknown_cost

CONTEXT = 1.0  # a choice that loses by less than this may still win by its neighbours
LETTER = r"[\p{Alphabetic}\p{Nd}\p{Regional_Indicator}]"

_LONGEST_PIECE = 8 * conventions.LONGEST_SPELLING  # before repeats are taken out
_CORE = regex.compile(rf"{LETTER}(?:.*{LETTER})?[\p{{M}}--\p{{Variation_Selector}}]*", regex.DOTALL | regex.V1)
_ADDRESS = regex.compile(
    r"(?<![\w.@-])[\w.-]{0,64}?"
    r"(?:://|\bwww\.|\w@[\w-]{1,64}\.[a-z]{2}|\w\.(?:com|org|net|edu|gov|info|biz|io|co\.\w\w)\b|\w\.\w\w/)",
    regex.IGNORECASE,
)
_MARKS = r".,;:/\\\-_()\[\]{}\"=~?\u2013\u2014\u2026\u201c\u201d"
# An exclamation mark or an emoji may stand for a letter or between two words, so a chunk is cut both ways.
_PARTS = regex.compile(f"[^{_MARKS}]+"), regex.compile(rf"[^{_MARKS}!|+&\p{{So}}]+")
_ANY_LETTER = regex.compile(r"[\p{Alphabetic}\p{Regional_Indicator}]")
_IN_CODE = regex.compile(r"[\p{L}\p{Nd}@]{5,30}")
_RUN = regex.compile(r"(?P<letters>[\p{Alphabetic}\p{M}]+(?:'\p{L}{1,2}\b)?)|(?P<digits>\d+)|(.)\3*")
_ENDING = regex.compile(r"(?<=\w\w)['\u2019](?:s|d|ll|re|ve)$", regex.IGNORECASE)
_SIGNS_BEFORE = regex.compile(r"(?:[$@]{1,3}|[\u20ac\xa3\xa2\xa7\xa1!|+(]|[|/\\()<>_-]{2,4})$")
_SIGNS_AFTER = regex.compile(r"\|[<{)]|[$@\u20ac\xa3\xa2\xa7\xa5|+]{1,3}|[*#]{1,12}")
_JUNK = regex.compile(r"\d*|[xqzjkvw]{2,}", regex.IGNORECASE)
_JUNK_AT_AN_EDGE = regex.compile(r"^(?:\d|[xqzjkvw]{2})|(?:\d|[xqzjkvw]{2})$", regex.IGNORECASE)
_APOSTROPHES = str.maketrans("\u2019\u2018\xb4`", "''''")
_QUANTITIES = ("hundred", "thousand", "million", "billion", "trillion", "percent", "minute", "dollar", "pound")

# What marks cost where they are left as they are: inside a spelling, and at its edges.
_INSIDE, _ODD_INSIDE = dict.fromkeys("-'/", 0.3) | dict.fromkeys(".,:;()&", 1.0), 2.5
_AT_AN_EDGE, _ODD_AT_AN_EDGE = dict.fromkeys("(!\xa1", 0.0) | dict.fromkeys("*@+", 1.0), 3.0
_NUMBER_AT_AN_EDGE, _NUMBER_INSIDE, _DOUBLE_DIGIT_CODE = 1.5, 3.0, 6.5
_ODD_CASE, _JUNK_LETTERS = 1.0, 3.5
# Other lexicons lack many inflections and compounds, which must not pass for slips.
_PLAIN_SLIP_ELSEWHERE, _SLIP_ELSEWHERE = 0.6, 3.0
_PLAINEST = 2.0  # a doubled letter or a dropped vowel costs less
_LONGEST_NAME = 11  # longer ones may be several words, run together
_DOUBLE = 0.9  # what a rare word gains by being read as the one that it is a respelling of
_WORK_FOR_A_PIECE = 60


class Choice(NamedTuple):
    """Characters `start` to `end` read as `text`, which costs `gain` less than leaving them."""

    start: int
    end: int
    text: str
    gain: float
    tricks: int
    slips: float = 0.0


def choices(chunk: str, vocabulary: Vocabulary, allowance: Allowance, handicap: float = 0.0) -> tuple[Choice, ...]:
    """Readings of `chunk` as a whole, and of its parts between punctuation marks. They may overlap.

    The search skips what cannot win if a `handicap` is later taken off its gain. In code and paths, only the parts that
    are plainly disguised are read.
    """
    word = chunk.casefold()
    usual = word.isalpha() and (chunk[1:].islower() or chunk.isupper()) and word not in vocabulary.doubles
    if (usual and vocabulary.is_settled(word)) or not _ANY_LETTER.search(chunk):
        allowance.pay(_WORK_FOR_A_PIECE / 10)
        return ()
    if ("." in chunk or "/" in chunk) and (address := _ADDRESS.search(chunk)):
        chunk = chunk[: address.start()]
    pieces = [(0, len(chunk))]
    for pattern in () if chunk.isalpha() or chunk.startswith("@") else _PARTS:
        if len(parts := [(part.start(), part.end()) for part in pattern.finditer(chunk)]) > 1:
            pieces += sorted({*parts} - {*pieces})
    if conventions.is_identifier(chunk):
        return ()
    if conventions.is_technical(chunk, vocabulary):
        words = allowance.each(_IN_CODE.finditer(chunk), _WORK_FOR_A_PIECE / 4)
        pieces = [word.span() for word in words if _is_disguised_in_code(word[0], vocabulary)]
    found = (
        choice
        for start, end in allowance.each(pieces, _WORK_FOR_A_PIECE)
        for choice in _of_piece(chunk, start, end, vocabulary, allowance, handicap)
    )
    return tuple(dict.fromkeys(choice for choice in found if choice.gain > -CONTEXT))


def best_apart(found: list[Choice]) -> Iterator[Choice]:
    """The choices that do not overlap and gain the most together, in order (weighted interval scheduling)."""
    found.sort(key=lambda choice: choice.end)
    ends, totals = [choice.end for choice in found], [0.0]
    for choice in found:
        totals.append(max(totals[-1], totals[bisect_right(ends, choice.start)] + choice.gain))
    chosen, count = [], len(found)
    while count:
        if totals[count] > totals[count - 1]:
            chosen.append(found[count - 1])
            count = bisect_right(ends, chosen[-1].start)
        else:
            count -= 1
    return reversed(chosen)


def cost_to_leave(spelling: str, vocabulary: Vocabulary) -> float:
    """What `spelling` costs as it stands: as a word, or as the words, numbers and marks that it is made of."""
    word = spelling.casefold().replace("\u2019", "'")
    if word.isalpha():
        return vocabulary.cost_to_leave(word) + bool(STRETCH.search(word))
    cost = 0.0
    for run in _RUN.finditer(word):
        if run["letters"]:
            # The lexicon overrates short strings, as it counts every fragment and abbreviation.
            cost += vocabulary.cost_to_leave(run[0]) + (len(run[0]) < 4 and run[0] not in vocabulary.solid)
        elif run["digits"]:
            cost += _NUMBER_INSIDE if run.start() and run.end() < len(word) else _NUMBER_AT_AN_EDGE
        else:
            cost += _INSIDE.get(run[0][0], _ODD_INSIDE)
    if word.isalnum():
        doubled = len(word) < 5 and word[-1] == word[-2:-1]
        cost = min(max(cost, _DOUBLE_DIGIT_CODE) if doubled else cost, vocabulary.cost(word))
    return min(cost, unknown_cost(len(word)) + 1)


def in_case_of(words: str, spelling: str) -> str:
    """`words` in the letter case of the `spelling` that they were read from."""
    letters = "".join(filter(str.isalpha, spelling))
    if letters.lower() == words.replace(" ", ""):
        own = iter(letters)
        return "".join(letter if letter == " " else next(own, "") for letter in words)
    if len(letters) > 1 and letters.isupper():
        return words.upper()
    if "\xdf" in letters:
        words = words.replace("ss", "\xdf", 1)  # the lexicon folds the German sharp s away
    if "\u03c3" in words:
        words = words.upper().lower()  # this restores the Greek final sigma, which the lexicon folds away
    return words.capitalize() if spelling[0].isupper() and letters[1:].islower() else words


def _is_disguised_in_code(word: str, vocabulary: Vocabulary) -> bool:
    unusual = STRETCH.search(word) or not word.rstrip(string.digits).isalpha()
    return bool(unusual) and not conventions.is_identifier(word) and vocabulary.looks_disguised(word)


def _of_piece(
    chunk: str, start: int, end: int, vocabulary: Vocabulary, allowance: Allowance, handicap: float
) -> Iterator[Choice]:
    """Readings of a piece of a chunk without its punctuation, and with the signs at its edges taken for letters."""
    if end - start > _LONGEST_PIECE or not (core := _CORE.search(chunk, start, end)):
        return
    first, last = core.span()
    if ending := _ENDING.search(core[0]):
        last = first + ending.start()
    spelling, opener = chunk[first:last], chunk[first - 1 : first] if first else ""
    if spelling.isascii() and not any(map(str.isalpha, spelling)):
        return
    for left, right in product(*_edges(chunk, first, last, vocabulary)):
        wider, signs = chunk[left:right], chunk[left:first] + chunk[last:right]
        if (opener == "@" and left == first) or conventions.is_ordinary(wider, vocabulary):
            continue  # after an at sign stands a handle
        leave = cost_to_leave(spelling, vocabulary) + sum(_AT_AN_EDGE.get(sign, _ODD_AT_AN_EDGE) for sign in signs)
        for found in _readings(wider, vocabulary, leave, allowance, handicap, thorough=not signs):
            hashtag = opener == "#" and found.tricks == search.RUN_ON
            text = found.words if found.tricks == search.CASE else in_case_of(found.words, wider)
            if text != wider and not hashtag and not (signs and found.tricks & (search.RUN_ON | search.MARK)):
                yield Choice(*_with_wrapping(chunk, left, right), text, leave - found.cost, found.tricks, found.slips)


def _edges(chunk: str, first: int, last: int, vocabulary: Vocabulary) -> tuple[list[int], list[int]]:
    """Where a word may start and end, whose letters and digits run from `first` to `last`."""
    before, after = _SIGNS_BEFORE.search(chunk[max(0, first - 4) : first]), _SIGNS_AFTER.match(chunk, last)
    if after and after[0][0] in "*#|+":
        if first and chunk[first - 1] == after[0][0]:
            return [first], [last]  # emphasis, as in *this*
        word = chunk[first:last].casefold()
        footnote = word in vocabulary.solid if len(word) < 5 else vocabulary.is_settled(word) or STRETCH.search(word)
        after = None if footnote and len(word) > 2 and after[0][0] != "|" else after
    return [first, first - len(before[0])] if before else [first], [last, after.end()] if after else [last]


def _with_wrapping(chunk: str, start: int, end: int) -> tuple[int, int]:
    """A hash sign or underscores round a respelled word go with it."""
    if start == 1 and chunk[0] == "#":
        return 0, end
    return (0, end + 1) if start == 1 and chunk[0] == chunk[end : end + 1] == "_" else (start, end)


def _readings(
    spelling: str, vocabulary: Vocabulary, leave: float, allowance: Allowance, handicap: float, *, thorough: bool
) -> Iterator[Candidate]:
    word = spelling.casefold().translate(_APOSTROPHES)
    odd_case = _ODD_CASE * conventions.has_odd_case(spelling)
    if vocabulary.is_settled(word):
        if meant := vocabulary.doubles.get(word):
            yield Candidate(leave - _DOUBLE - odd_case, meant, search.SLIP, _DOUBLE)
        elif (
            odd_case and word == spelling.lower() and word in vocabulary.solid and word in vocabulary.general.dictionary
        ):
            yield Candidate(leave - 2 * odd_case, word, search.CASE)
        return
    # Most searches are for rare names, and find nothing. Their neighbours alone should not make slips of them.
    slack = CONTEXT / 2 if word.isalpha() and vocabulary.general.lists(word) else CONTEXT
    if handicap and not vocabulary.general.lists(word):  # a name that no list has may be a word with a plain slip
        handicap = 0.0 if len(word) > _LONGEST_NAME or search.is_near_a_word(word, vocabulary, leave) else math.inf
    found = search.candidates(spelling, vocabulary, leave + slack + odd_case - handicap, allowance, thorough=thorough)
    for candidate in conventions.plausible(
        [*found, *_unstuck(spelling, vocabulary), *_rare_forms(word, vocabulary)], spelling, vocabulary
    ):
        if candidate.words != word:
            risk = _SLIP_ELSEWHERE if candidate.slips > _PLAINEST else _PLAIN_SLIP_ELSEWHERE * (candidate.slips > 0)
            yield candidate._replace(cost=candidate.cost - odd_case + risk * (not vocabulary.english))


def _rare_forms(spelling: str, vocabulary: Vocabulary) -> Iterator[Candidate]:
    """Words too rare for the search, under a simple disguise. Languages that inflect much have many."""
    tricks = search.REPEAT if spelling.isalpha() else search.SIGN
    if not vocabulary.english and spelling.isalnum() and (tricks == search.SIGN or STRETCH.search(spelling)):
        for word in shapes.plain_spellings(spelling):
            whole = tricks == search.REPEAT or len(word) == len(spelling)
            if whole and len(word) > 5 and word not in vocabulary.targets and vocabulary.general.lists(word):
                yield Candidate(vocabulary.cost(word) + 1, word, tricks)


def _unstuck(spelling: str, vocabulary: Vocabulary) -> Iterator[Candidate]:
    """A word with digits or a few unlikely letters stuck to it. "5minutes" and "Windows10" mean their digits."""
    if not _JUNK_AT_AN_EDGE.search(spelling):
        return
    starts = [length for length in range(4) if _JUNK.fullmatch(spelling[:length])]
    ends = [len(spelling) - length for length in range(4) if _JUNK.fullmatch(spelling[len(spelling) - length :])]
    for start, end in product(starts, ends):
        written, junk = spelling[start:end], spelling[:start] + spelling[end:]
        if not junk or len(written) < 4 or (word := written.casefold()) not in vocabulary.solid:
            continue
        if junk.isalpha():
            yield Candidate(vocabulary.targets[word] + _JUNK_LETTERS, word, search.STUCK)
            continue
        listed = len(junk) > 1 and vocabulary.general.lists(regex.sub(r"\d", "0", spelling))  # "covid19"
        counted = start > 1 or (start and (word.endswith("s") or word in _QUANTITIES))
        if (
            vocabulary.english
            and len(word) > 4
            and written.islower()
            and vocabulary.targets[word] > 3.8
            and not (listed or counted)
        ):
            # Leaving it costs the word and a number, so only one digit on a long word makes a sure reading.
            cost = 0.0 if len(junk) == 1 and len(word) > 5 else 1.0
            yield Candidate(vocabulary.appeal(word) + cost, word, search.STUCK)
