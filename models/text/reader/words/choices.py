"""The ways to read one chunk of text, between two spaces, and what each gains over leaving it as written."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import regex

from mc2f.models.text.reader.lexicon import LONGEST_WORD
from mc2f.models.text.reader.words import search, shapes
from mc2f.models.text.reader.words.search import Candidate
from mc2f.models.text.reader.words.vocabulary import STRETCH, Vocabulary, unknown_cost

LONGEST_SPELLING = 4 * LONGEST_WORD
_FUNCTION_WORD = 3.0  # the cost up to which a word is one of the hundred commonest
_EVERYDAY_WORD, _SLANG = 3.45, 7.3
_CHEAPEST_CODE = 6.5
CONTEXT = 1.0  # a choice that loses by less than this may still win by its neighbours

LETTER = r"[\p{Alphabetic}\p{Nd}\p{Regional_Indicator}]"
CORE = regex.compile(rf"{LETTER}(?:.*{LETTER})?\p{{M}}*+(?<![\ufe00-\ufe0f])|{LETTER}(?:.*{LETTER})?", regex.DOTALL)
ADDRESS = regex.compile(
    r"\S{0,64}?(?:://|\bwww\.|\w@[\w-]{1,64}\.[a-z]{2}|\w\.(?:com|org|net|edu|gov|info|biz|io|co\.\w\w)\b|\w\.\w\w/)",
    regex.IGNORECASE,
)
_PART = regex.compile(r"[^.,;:/\\\-_()\[\]{}\"=~?\u2013\u2014\u2026\u201c\u201d]+")
_RUN = regex.compile(r"(?P<letters>[\p{Alphabetic}\p{M}]+(?:['\u2019]\p{L}{1,2}\b)?)|(?P<digits>\d+)|(?P<marks>(.)\4*)")
_WELL_JOINED = regex.compile(r"\p{L}+(?:(?:[-/'\u2019()]|[-.,]{2,}|[\u2013\u2014\u2026])\p{L}+)+")
_EVERYDAY_MARKS = regex.compile(r"\p{L}+[-.,;:/'\u2019()\[\]]+\p{L}+")
_WORD = regex.compile(r"\p{L}+")
_ENDING = regex.compile(r"(?<=\w\w)['\u2019](?:s|d|ll|re|ve)$", regex.IGNORECASE)
_SIGNS_BEFORE = regex.compile(r"(?:[$@\u20ac\xa3\xa2\xa7\xa1!|+(]|[|/\\()<>_-]{2,4})$")
_SIGNS_AFTER = regex.compile(r"[$@\u20ac\xa3\xa2\xa7\xa5|+]{1,3}|[*#]+|\|[<{)]")
_ONE_OTHER_SCRIPT = regex.compile(r"[\P{L}\p{Cyrillic}]+|[\P{L}\p{Greek}]+|[^\p{Latin}\p{Cyrillic}\p{Greek}]+")
_INITIALS = regex.compile(r"\p{L}(?:\.\p{L})+")
_USUAL_CASE = regex.compile(r"\p{Ll}?(?:\p{Lu}\p{Ll}+)+|\p{Lu}+(?:'?s|ed|ing)?|\P{Lu}+|(?:[EI]\p{Lu}\p{Ll}+|\p{Ll}+OS)")
_CAMEL_CASE = regex.compile(r"\p{Ll}\p{Lu}\p{Ll}|^\p{Lu}+\p{Ll}")
_CODE = regex.compile(
    r"[A-Z]{1,2}\d{2,}|[a-z](?!(\d)\1$)\d{2,3}|[a-z]{2}(?!(\d)\2$)\d\d"  # "B450" and "t34", but not "fr33"
    r"|\d{2,}(?:[a-zA-Z]|[A-Z]{2}|th|st|nd|rd|[ap]m|[kmgt][bgm]|px|hz|ft|lb|oz|ml|ms|hr|yr)"
    r"|\p{L}{1,2}[&/]\p{L}{1,2}|(?i:(\p{L})\3+)"  # "R&D", "s/he" and "zzzz"
)
_APOSTROPHES = str.maketrans("\u2019\u2018\xb4`", "''''")
_JUNK = regex.compile(r"\d*|[xqzjkvw]{2,}", regex.IGNORECASE)
_AFFIXES = frozenset(
    [
        "e",
        "x",
        "t",
        "o",
        "d",
        "l",
        "s",
        "y",
        "re",
        "co",
        "de",
        "un",
        "ex",
        "bi",
        "pre",
        "non",
        "mid",
        "ish",
        "esque",
        "ing",
        "ed",
        "er",
        "ers",
        "est",
        "ness",
        "ly",
        "ll",
        "ve",
    ]
)
_QUANTITIES = ("hundred", "thousand", "million", "billion", "trillion", "percent", "minute", "dollar", "pound")
_COST_OF_MARKS = dict.fromkeys("-'\u2019/", 0.3) | dict.fromkeys(".,:;()&", 1.0)


class Choice(NamedTuple):
    """Characters `start` to `end` read as `text`, which costs `gain` less than leaving them."""

    start: int
    end: int
    text: str
    gain: float
    tricks: int
    slips: float = 0.0


def choices(chunk: str, vocabulary: Vocabulary, thorough: bool = True) -> tuple[Choice, ...]:
    """Readings of `chunk` as a whole, and of its parts between punctuation marks. They may overlap.

    A search that is not `thorough` looks for no slips.
    """
    if ADDRESS.match(chunk):
        return ()
    found = [*_of_piece(chunk, 0, len(chunk), vocabulary, thorough)]
    parts = [*_PART.finditer(chunk)]
    for part in parts if len(parts) > 1 and not chunk.startswith("@") else ():
        found += _of_piece(chunk, part.start(), part.end(), vocabulary, thorough)
    return tuple(dict.fromkeys(choice for choice in found if choice.gain > -CONTEXT))


def cost_to_leave(spelling: str, vocabulary: Vocabulary) -> float:
    """What `spelling` costs as it stands: as a word, or as the words, numbers and marks that it is made of."""
    word = spelling.casefold().replace("\u2019", "'")
    if word.isalpha():
        return vocabulary.cost_to_leave(word) + bool(STRETCH.search(word))
    cost = 0.0
    for run in _RUN.finditer(word):
        if run["letters"]:
            cost += vocabulary.cost_to_leave(run[0]) + (len(run[0]) < 4 and run[0] not in vocabulary.solid)
        elif run["digits"]:
            cost += 1.5 if run.start() == 0 or run.end() == len(word) else 3.0
        else:
            cost += _COST_OF_MARKS.get(run[0][0], 2.5)
    if word.isalnum():
        cost = min(
            max(cost, _CHEAPEST_CODE) if len(word) < 5 and word[-1] == word[-2:-1] else cost, vocabulary.cost(word)
        )
    return min(cost, unknown_cost(len(word)) + 1)


def in_case_of(words: str, spelling: str) -> str:
    """`words` in the letter case of the `spelling` that they were read from."""
    letters = [letter for letter in spelling if letter.isalpha()]
    if "".join(letters).lower() == words.replace(" ", ""):
        own = iter(letters)
        return "".join(letter if letter == " " else next(own, "") for letter in words)
    words = regex.sub(r"(?<=\w)\u03c3\b", "\u03c2", words)  # casefold does away with the Greek final sigma
    if len(letters) > 1 and "".join(letters).isupper():
        return words.upper()
    return words.capitalize() if spelling[0].isupper() and "".join(letters[1:]).islower() else words


def _of_piece(chunk: str, start: int, end: int, vocabulary: Vocabulary, thorough: bool) -> Iterator[Choice]:
    """Readings of a piece of a chunk without its punctuation, and with the signs at its edges taken for letters."""
    if end - start > 8 * LONGEST_SPELLING or not (core := CORE.search(chunk, start, end)):
        return
    first, last = core.span()
    if ending := _ENDING.search(core[0]):
        last = first + ending.start()
    spelling = chunk[first:last]
    if not any(map(str.isalpha, spelling)) and spelling.isascii():
        return
    before, after = _SIGNS_BEFORE.search(chunk[max(0, first - 4) : first]), _SIGNS_AFTER.match(chunk, last)
    if after and chunk[first - 1 : first] == after[0][0] in "*#|":
        before = after = None  # emphasis, as in *this*
    elif (
        after and after[0][0] in "*#+" and (len(spelling) > 5 or (len(spelling) > 2 and vocabulary.is_common(spelling)))
    ):
        after = None  # a footnote
    handle = chunk[first - 1 : first] == "@"
    if not (before or after) and _is_ordinary(spelling, vocabulary):
        return
    leave = cost_to_leave(spelling, vocabulary)
    for left in {0, len(before[0]) if before else 0}:
        for right in {0, len(after[0]) if after else 0}:
            edges = chunk[first - left : first] + chunk[last : last + right]
            cost = leave + sum(0.0 if sign in "(!\xa1" else 1.0 if sign in "*@+" else 3.0 for sign in edges)
            wider = chunk[first - left : last + right]
            for found in _readings(wider, vocabulary, cost, thorough and not edges) if left or not handle else ():
                if edges and found.tricks & (search.RUN_ON | search.MARK):
                    continue
                if found.tricks & search.RUN_ON and chunk[first - 1 : first] == "#" and found.tricks == search.RUN_ON:
                    continue  # a hashtag is written so
                text = found.words if found.tricks == search.CASE else in_case_of(found.words, wider)
                if text != wider:
                    place = _with_wrapping(chunk, first - left, last + right)
                    yield Choice(*place, text, cost - found.cost, found.tricks, found.slips)


def _with_wrapping(chunk: str, start: int, end: int) -> tuple[int, int]:
    """A hash sign or underscores round a respelled word go with it."""
    if start == 1 and chunk[0] == "#":
        return 0, end
    return (0, end + 1) if start == 1 and chunk[0] == chunk[end : end + 1] == "_" else (start, end)


def _readings(spelling: str, vocabulary: Vocabulary, leave: float, thorough: bool) -> Iterator[Candidate]:
    word = spelling.casefold().translate(_APOSTROPHES)
    odd_case = spelling.isalpha() and not _USUAL_CASE.fullmatch(spelling)
    if vocabulary.is_settled(word):
        if (
            odd_case
            and word in vocabulary.solid
            and word in vocabulary.general.dictionary
            and len(word) > 2
            and spelling.lower() == word
        ):
            yield Candidate(leave - 2, word, search.CASE)
        return
    if _is_ordinary(spelling, vocabulary):
        return
    found = search.candidates(spelling, vocabulary, leave + CONTEXT + odd_case, thorough=thorough)
    found += _unstuck(spelling, vocabulary)
    found = [candidate for candidate in found if _is_plausible(candidate, spelling, vocabulary)]
    for candidate in found:
        if candidate.words != word and _stands_out(candidate, found, spelling):
            slip = candidate.slips or candidate.tricks == search.RUN_ON
            yield candidate._replace(cost=candidate.cost - odd_case + (2.0 if slip and not vocabulary.english else 0.0))


def _is_ordinary(spelling: str, vocabulary: Vocabulary) -> bool:
    """Whether a spelling is not worth a search: words properly joined, short initials, another script, or no word."""
    if len(spelling) < 3 or (spelling.islower() and vocabulary.is_settled(spelling)):
        return True
    if len(spelling) > LONGEST_SPELLING and len(regex.sub(r"(.)\1+", r"\1", spelling)) > LONGEST_SPELLING:
        return True
    if _WELL_JOINED.fullmatch(spelling):
        parts = _WORD.findall(spelling.casefold())
        if all(part in vocabulary.solid or part in _AFFIXES for part in parts) and max(map(len, parts)) > 2:
            return True
        if "".join(parts) not in vocabulary.targets and any(
            len(part) > 3 and part in vocabulary.solid for part in parts
        ):
            return True
    if _CODE.fullmatch(spelling) or (_INITIALS.fullmatch(spelling) and len(spelling) < 7 and spelling.isupper()):
        return True
    if spelling.isascii() or not _ONE_OTHER_SCRIPT.fullmatch(spelling):
        return False
    return vocabulary.english and not _is_fancy(spelling)


def _is_fancy(spelling: str) -> bool:
    """Whether letters of no European alphabet could all be there for their looks. Two flags side by side are flags."""
    if regex.fullmatch(r"\p{Regional_Indicator}{4}|[\P{L}\p{Cyrillic}\p{Greek}]*[\p{Cyrillic}\p{Greek}].*", spelling):
        return False
    return len(spelling) > 3 and all(shapes.resembles(one) for one in spelling if one.isalpha())


def _is_plausible(candidate: Candidate, spelling: str, vocabulary: Vocabulary) -> bool:
    """Whether people write a candidate so. Costs alone would find words in file names, codes and interjections."""
    words, tricks = candidate.words.split(), candidate.tricks
    parts = _WORD.findall(spelling.casefold())
    longest, letters = max(map(len, words)), sum(map(len, parts))
    has_word = any(len(part) > 3 and part in vocabulary.solid for part in parts)
    marked = tricks & (search.MARK | search.MASK)
    if longest < 3 and tricks != search.REPEAT:
        return False
    if tricks & search.SLIP and tricks & ~search.SLIP and (longest < (7 if marked else 5) or has_word):
        return False
    if tricks == search.SLIP and letters < 5 and vocabulary.targets[words[0]] < _EVERYDAY_WORD:
        # Short slang is often a slip away from such a word, which would seldom decide a label anyway.
        return vocabulary.cost(spelling.casefold()) > _SLANG
    if tricks & search.ACCENT and tricks & (search.MARK | search.MASK | search.RUN_ON):
        return False  # bytes that were decoded wrongly
    if tricks & search.SIGN and tricks & (search.ACCENT | search.MARK) and longest < 5:
        return False
    if tricks & search.SIGN and tricks != search.SIGN and min(longest, letters + 1) < 4 and len(spelling) < 5:
        return False  # "i18n"
    if tricks & (search.SIGN | search.MASK) and has_word and letters + 1 == longest and spelling[-1].isdigit():
        return False  # "power5"
    if marked and _EVERYDAY_MARKS.fullmatch(spelling) and not vocabulary.is_broken(words[0], parts):
        return False
    if marked and not (words[0] in vocabulary.solid or longest > 5):
        return False
    if tricks & search.RUN_ON:
        if marked and letters > 1.5 * len(parts):
            return False
        # Without a word such as "the" or "is" among them, they are more likely a compound or a name than a phrase.
        phrase = any(vocabulary.targets.get(word, math.inf) < _FUNCTION_WORD for word in words)
        if _CAMEL_CASE.search(spelling):
            return phrase and (len(words) > 2 or spelling.istitle())
        return phrase or spelling.casefold() not in vocabulary.general.costs
    return True


def _stands_out(candidate: Candidate, found: list[Candidate], spelling: str) -> bool:
    """Several masks fit many words, and are left unless one of those is clearly the likeliest."""
    masks = sum(not character.isalnum() for character in spelling)
    if not candidate.tricks & search.MASK or masks < 2:
        return True
    lead = min((other.cost for other in found if other != candidate), default=math.inf) - candidate.cost
    return lead > (1.2 if 2 * masks > len(candidate.words) else 0.4)


def _unstuck(spelling: str, vocabulary: Vocabulary) -> Iterator[Candidate]:
    """A word with digits or a few unlikely letters stuck to it. "5minutes" and "Windows10" mean their digits."""
    starts = [length for length in range(4) if _JUNK.fullmatch(spelling[:length])]
    ends = [len(spelling) - length for length in range(4) if _JUNK.fullmatch(spelling[len(spelling) - length :])]
    for start, end in product(starts, ends):
        written, junk = spelling[start:end], spelling[:start] + spelling[end:]
        if not junk or len(written) < 4 or (word := written.casefold()) not in vocabulary.solid:
            continue
        if junk.isalpha():
            yield Candidate(vocabulary.targets[word] + 3.5, word, search.STUCK)
            continue
        listed = len(junk) > 1 and regex.sub(r"\d", "0", spelling) in vocabulary.general.costs  # "covid19"
        counted = start > 1 or (start and (word.endswith("s") or word in _QUANTITIES))
        if len(word) > 4 and written.islower() and vocabulary.targets[word] > 3.8 and not (listed or counted):
            cost = 0.0 if len(junk) == 1 and len(word) > 5 else 1.0
            yield Candidate(vocabulary.appeal(word) + cost, word, search.STUCK)
