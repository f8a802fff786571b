"""Words with spaces in them: spelled out letter by letter, or broken into a few fragments."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.words import search, shapes
from mc2f.models.reader.words.choices import CONTEXT, LETTER, Choice, cost_to_leave, in_case_of
from mc2f.models.reader.words.vocabulary import Vocabulary, unknown_cost

_FIRST_GAP, _FURTHER_GAP = 3.8, 1.5
_LETTERS_IN_A_ROW, _EACH_LETTER = 3.0, 1.5  # the cost of lone letters that spell nothing
_UNEVEN, _UNKNOWN_WORD = 1.5, 2.5
_LONGEST_RUN = 200
_LISTING = regex.compile(r"[,;/^&.]")
_LONE = rf"(?<!{LETTER}|{LETTER}['\u2019])(?:{LETTER}|[@$!](?= \p{{L}}\b))(?!{LETTER}|['\u2019]{LETTER})"
_BETWEEN = r"[^\p{Alphabetic}\p{Nd}\p{Regional_Indicator}'\u2018\u2019\"=()]{1,5}?"
_LETTERS_APART = regex.compile(rf"(?P<letter>{_LONE})(?:{_BETWEEN}(?P<letter>{_LONE})){{2,{_LONGEST_RUN}}}")
_PRONOUNCEABLE = regex.compile(r"(?=.*[aeiouy].*[aeiouy])(?!.*[^aeiouy]{5})[a-z]{6,30}")
_FRAGMENT = regex.compile(r"(?P<before>[\"'(\[\u2018\u201c]?)(?P<core>[\w@$](?:\S{0,40}[\w$])?)(?P<after>\W*)")
_PLAIN = str.maketrans({sign: shapes.SIGNS[sign][0] for sign in shapes.USUAL_SIGNS} | dict.fromkeys(".-_*", ""))


class Chunk(NamedTuple):
    """What stands between two stretches of white space."""

    start: int
    text: str


def located(pieces: Iterable[str], text: str) -> list[Chunk]:
    """The `pieces` that `text` splits into at white space, each with its place."""
    chunks, end = [], 0
    for piece in pieces:
        start = text.find(piece, end)
        end = start + len(piece)
        chunks.append(Chunk(start, piece))
    return chunks


def may_be_spelled_out(cores: Sequence[str], doubtful: Iterable[int]) -> bool:
    """Whether a `doubtful` one of the chunks' `cores` and its neighbour meet in lone letters or marks."""
    return any(
        not cores[first][-2:-1].isalpha() and not cores[first + 1][1:2].isalpha()
        for index in doubtful
        for first in (index - 1, index)
        if 0 <= first < len(cores) - 1
    )


def spelled_out(text: str, vocabulary: Vocabulary) -> Iterator[Choice]:
    """Readings of three or more letters set apart, as in `b a d`."""
    for run in _LETTERS_APART.finditer(text):
        places = run.starts("letter")
        gaps = [text[first + 1 : second] for first, second in pairwise(places)]
        if len(set(gaps)) == 1:
            # Without spaces they are one chunk, which is read by itself. A few with commas are a list, or initials.
            if any(map(str.isspace, gaps[0])) and (len(places) > 3 or not _LISTING.search(gaps[0])):
                yield from _letter_by_letter(text, places, vocabulary)
            continue
        if len(places) > 4 and not _LISTING.search("".join(gaps).replace(".", "")):
            yield from (one._replace(gain=one.gain - _UNEVEN) for one in _letter_by_letter(text, places, vocabulary))
        # A gap unlike the others is likely to be one between words.
        usual, count = Counter(gaps).most_common(1)[0]
        if 2 * count > len(gaps) and not _LISTING.search(usual.replace(".", "")):
            bounds = [0, *(index + 1 for index, gap in enumerate(gaps) if gap != usual), len(places)]
            words = [places[first:last] for first, last in pairwise(bounds)]
            shortest = 2 if max(map(len, words)) > 3 else 3
            for word in words:
                yield from _letter_by_letter(text, word, vocabulary, shortest)


def _letter_by_letter(text: str, places: Sequence[int], vocabulary: Vocabulary, shortest: int = 3) -> Iterator[Choice]:
    written = "".join(text[place] for place in places)
    letters = "".join(map(shapes.plain_letter, written))
    word = letters.casefold()
    alphabet = all(ord(second) - ord(first) == 1 for first, second in pairwise(word))
    if len(set(word)) < 2 or (alphabet and len(word) > 2) or 2 * sum(map(str.isdigit, word)) >= len(word):
        return
    if len(word) < 5 and not any(map(shapes.SCRIPTS["Latin"].match, word)) and word not in vocabulary.targets:
        return
    leave = _LETTERS_IN_A_ROW + _EACH_LETTER * len(word)
    found = search.candidates(" ".join(letters), vocabulary, leave + CONTEXT)
    if _PRONOUNCEABLE.fullmatch(word):
        found.append(search.Candidate(unknown_cost(len(word)) + _UNKNOWN_WORD, word, search.SPACING))
    for candidate in found:
        words = candidate.words.split()
        longest = max(words, key=len)
        unlikely = len(longest) < 4 and (longest not in vocabulary.spelled or candidate.tricks & search.SIGN)
        if len(longest) >= shortest and 2 * len(words) <= len(word) and not unlikely:
            tricks = candidate.tricks | search.SPACING | (search.LOOK_ALIKE if letters != written else 0)
            yield Choice(
                places[0], places[-1] + 1, in_case_of(candidate.words, letters), leave - candidate.cost, tricks
            )


def first_fragments(cores: Sequence[str], doubtful: Sequence[int], vocabulary: Vocabulary) -> list[int]:
    """The chunks that may begin a word with one of the `doubtful` ones in it. `cores` are all, without punctuation."""
    firsts: set[int] = set()
    for index in doubtful:
        # Any short word before it may be a fragment as well.
        first = index - 1
        while first > 0 and first not in firsts and index - first < LONGEST_WORD and len(cores[first]) < 4:
            first -= 1
        firsts.update(range(max(first, 0), min(index + 1, len(cores) - 1)))
    pairs = ((first, (cores[first] + cores[first + 1]).casefold()) for first in sorted(firsts))
    return [
        first
        for first, letters in pairs
        if cores[first + 1] and vocabulary.begins_a_word(letters if letters.isalpha() else letters.translate(_PLAIN))
    ]


def fragments(chunks: Sequence[Chunk], first: int, vocabulary: Vocabulary) -> Iterator[Choice]:
    """Readings of chunk `first` together with those after it as one word, as in `horr ible`."""
    parts: list[str] = []
    word, start, end = "", 0, 0
    for chunk in chunks[first : first + LONGEST_WORD]:
        match = _FRAGMENT.fullmatch(chunk.text)
        if not match or (parts and (match["before"] or chunk.start - end > 2)):
            return
        core = match["core"]
        if (core.isdigit() and len(core) > 1) or "'" in core:
            return
        word += core.casefold().translate(_PLAIN)
        if not word or not vocabulary.begins_a_word(word):
            return
        start = start if parts else chunk.start + match.start("core")
        end = chunk.start + match.end("core")
        parts.append(core)
        if len(parts) > 1 and word in vocabulary.spelled and (gain := _gain(word, parts, vocabulary)) > -CONTEXT:
            trick = search.GAP if len(parts) == 2 else search.SPACING
            yield Choice(start, end, in_case_of(word, "".join(parts)), gain, trick, _FIRST_GAP)
        if match["after"] not in ("", "-"):
            return


def _gain(word: str, parts: list[str], vocabulary: Vocabulary) -> float:
    folded = [part.casefold() for part in parts]
    loose = [part for part in folded if part not in vocabulary.solid]
    if (
        not loose
        or not (len(set(folded)) > 2 or vocabulary.is_broken(word, folded))
        or len(word) < 3
        or any(map(str.isdigit, (parts[0], parts[-1])))
        or max(map(len, parts)) < 2
    ):
        return -CONTEXT
    if len(parts) == 2 and (parts[1].istitle() or parts[0].isupper() != parts[1].isupper()) and len(parts[0]) > 1:
        return -CONTEXT  # a name of two words, or a word beside an abbreviation
    leave = sum(cost_to_leave(part, vocabulary) for part in parts)
    leave -= sum(max(vocabulary.general.affinity(*pair), 0.0) for pair in pairwise(folded))
    signs = sum(not character.isalpha() for part in parts for character in part)
    return (
        leave
        - max(vocabulary.targets[word], vocabulary.appeal(word))
        - _FIRST_GAP
        - _FURTHER_GAP * (len(parts) - 2)
        - signs
    )
