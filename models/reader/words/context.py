"""What the rest of a text says about a reading: through its neighbours, its capitals and its language."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import regex

from mc2f.models.reader.words import search
from mc2f.models.reader.words.choices import Choice
from mc2f.models.reader.words.conventions import PLAIN_SLIP
from mc2f.models.reader.words.vocabulary import STRETCH, Vocabulary

NAME_LIKE = regex.compile(r"\p{Lu}\p{Ll}|\p{Ll}\p{Lu}\p{Ll}")

_AFFINITY_WEIGHT, _LEAST_AFFINITY, _MOST_AFFINITY = 0.5, -1.5, 2.0
_MOST_WORDS = 8  # of a reading, whose pairs count
NEIGHBOURS = 6  # on each side, that decide whether a word is in another language, or in code
NAME, _FIRST_WORD, _CARELESS, _ABBREVIATION = 2.5, 0.8, 0.3, 1.0
_NO_NAME_HAS = search.SPACING | search.LOOK_ALIKE | search.SIGN | search.MASK | search.CASE
_WITH_CAPITAL_NOUNS = "de"
_USUAL_WORD = 5.3
_TITLE = regex.compile(r"(?:Mr|Mrs|Ms|Miss|Dr|Prof|Sir|St|Sen|Rep|Gen|Gov)\.?")
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\P{L}]{2}")
_FOREIGN, _ACCENTED, _UNKNOWN, _NATIVE = -1.0, -0.9, -0.5, 1.0


def fit(before: str, reading: str, after: str, written: str, vocabulary: Vocabulary) -> float:
    """How much better a `reading` goes between the words `before` and `after` than what is `written` there."""
    affinity = vocabulary.general.affinity
    words, own = reading.casefold().split()[:_MOST_WORDS], written.casefold().split()
    pairs = sum(
        min(max(affinity(*pair), _LEAST_AFFINITY), _MOST_AFFINITY) for pair in pairwise([before, *words, after])
    )
    return _AFFINITY_WEIGHT * (pairs - max(affinity(before, own[0]), 0.0) - max(affinity(own[-1], after), 0.0))


def cost_of_capitals(text: str, choice: Choice, before: str, vocabulary: Vocabulary) -> float:
    """Capitals mark names, abbreviations and codes, which are no slips however near they come to a word.

    `before` is the chunk of `text` before the `choice`, and empty at the start.
    """
    written = text[choice.start : choice.end]
    if written.isupper() and len(written) < 6 and choice.tricks & (search.SLIP | search.SIGN | search.RUN_ON):
        return _ABBREVIATION
    if choice.tricks == search.REPEAT or choice.tricks & _NO_NAME_HAS or not NAME_LIKE.match(written):
        return 0.0
    if _TITLE.fullmatch(before):
        return 2 * NAME
    if text[0].islower() or vocabulary.general.language == _WITH_CAPITAL_NOUNS:
        return _CARELESS  # whoever begins a text in lower case does not keep capitals for names either
    # A name that no list has is seldom a common word with two letters swapped.
    slipped = 0 < choice.slips < PLAIN_SLIP and len(written) > 5 and not vocabulary.general.lists(written.casefold())
    return _FIRST_WORD if slipped or not before or before[-1] in ".!?" else NAME


def stands_as_a_name(text: str, word: str, before: str, vocabulary: Vocabulary) -> bool:
    """Whether a `word` of `text`, after the chunk `before`, has the capital of a name."""
    plain = word.istitle() and word.isascii() and word.isalpha() and "I" not in word and not STRETCH.search(word)
    careless = text[0].islower() or vocabulary.general.language == _WITH_CAPITAL_NOUNS
    return plain and not careless and before[-1:] not in ".!?"


def is_a_stranger(word: str, vocabulary: Vocabulary) -> bool:
    """Whether `word` is neither a name nor one that is usual in the language."""
    return (
        len(word) > 1
        and word.isalpha()
        and word.islower()
        and vocabulary.cost(word) > _USUAL_WORD
        and word not in vocabulary.general.dictionary
    )


def nativeness(word: str, vocabulary: Vocabulary) -> float:
    """The vote of `word` on whether its text is in the language of the `vocabulary`."""
    if len(word) < 2 or not word.isalpha():
        return 0.0
    own, other = vocabulary.cost(word), vocabulary.general.cost_abroad(word)
    if other < min(own - 1, 5.0):
        return _FOREIGN
    if word in vocabulary.solid:
        return _NATIVE if own < other + 0.2 else 0.0
    if vocabulary.is_settled(word):
        return 0.0
    if not vocabulary.english:
        return _UNKNOWN
    return _UNKNOWN if word.isascii() else _FOREIGN if _OTHER_SCRIPT.match(word) else _ACCENTED


def is_foreign(words: Sequence[str], place: int, readable: set[int], vote: Callable[[str], float]) -> bool:
    """Whether the `words` round `place` are of another language, by the `vote` of each.

    Being unknown is not held against that word or the `readable` ones, or a text with a slip in every word would pass
    for foreign.
    """
    near = range(max(place - NEIGHBOURS, 0), min(place + NEIGHBOURS + 1, len(words)))
    votes = ((vote(words[index]), index == place or index in readable) for index in near)
    return sum(value for value, excused in votes if not (excused and value in (_UNKNOWN, _ACCENTED))) < 0
