"""Words with spaces in them: spelled out letter by letter, or broken into a few fragments."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import regex

from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.words import search, shapes
from mc2f.models.reader.words.choices import CONTEXT, LETTER, Choice, best_apart, cost_to_leave, in_case_of
from mc2f.models.reader.words.vocabulary import Vocabulary, unknown_cost

Chunk = re.Match[str]  # what stands between two stretches of white space

_CHUNK = re.compile(r"\S+")
_FIRST_GAP, _FURTHER_GAP = 3.8, 1.5
_LETTERS_IN_A_ROW, _EACH_LETTER = 3.0, 1.5  # the cost of lone letters that spell nothing
_UNEVEN, _UNKNOWN_WORD = 1.5, 2.5
_LONGEST_RUN, _LONGEST_FRAGMENT = 200, 12
_HABITUAL_GAP, _HABIT = 0.7, 7.5  # in a message where every word is broken: the cost of each space, and of the habit
_WORK_FOR_A_PAIR, _WORK_FOR_A_FRAGMENT, _WORK_FOR_A_WORD, _WORK_FOR_A_RUN = 3, 7, 40, 40
_LISTING = regex.compile(r"[,;/^&.]")
_LONE = rf"(?<!{LETTER}|{LETTER}['\u2019])(?:{LETTER}|[@$!](?= \p{{L}}\b))(?!{LETTER}|['\u2019]{LETTER})"
_BETWEEN = r"[^\p{Alphabetic}\p{Nd}\p{Regional_Indicator}'\u2018\u2019\"=()]{1,5}?"
_LETTERS_APART = regex.compile(rf"(?P<letter>{_LONE})(?:{_BETWEEN}(?P<letter>{_LONE})){{2,{_LONGEST_RUN}}}")
_PRONOUNCEABLE = regex.compile(r"(?=.*[aeiouy].*[aeiouy])(?!.*[^aeiouy]{5})[a-z]{6,30}")
_FRAGMENT = regex.compile(
    r"(?P<before>[\"'(\[\u2018\u201c]?)(?P<core>[\w@$](?:\S{0,40}?[\w$])??)(?P<after>(?:'[sd]|'ll|'[rv]e)?\W*)"
)
_PLAIN = str.maketrans({sign: shapes.SIGNS[sign][0] for sign in shapes.USUAL_SIGNS} | dict.fromkeys(".-_*", ""))


class Joined(NamedTuple):
    """A word that the `chunks` at these places spell together.

    Its `choice` gains what it would as the only broken word of its text, and `among_others` what it would if all were.
    """

    choice: Choice
    among_others: Choice
    chunks: range


class Located:
    """Called, it gives the pieces of `text.split()` with their places. Few texts need them."""

    def __init__(self, text: str) -> None:
        self._text, self._chunks = text, list[Chunk]()

    def __call__(self) -> list[Chunk]:
        self._chunks = self._chunks or [*_CHUNK.finditer(self._text)]
        return self._chunks


def lone_letters(cores: Sequence[str], doubtful: Iterable[int]) -> list[int]:
    """The chunks that meet the next one in lone letters or marks, where either is `doubtful`."""
    return [
        first
        for index in doubtful
        for first in (index - 1, index)
        if 0 <= first < len(cores) - 1
        and not (cores[first][-2:-1].isalpha() or cores[first + 1][1:2].isalpha())
        and not (cores[first] + cores[first + 1]).isdigit()
    ]


def spelled_out(text: str, hints: Iterable[Chunk], vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Choice]:
    """Readings of three or more letters set apart, as in `b a d`, near the `hints`."""
    runs = (
        run for stretch in allowance.around(hints, text, 24, 0.5) for run in _LETTERS_APART.finditer(text, *stretch)
    )
    read = partial(_letter_by_letter, text, vocabulary, allowance)
    for run in allowance.each(runs, _WORK_FOR_A_RUN):
        places = run.starts("letter")
        gaps = [text[first + 1 : second] for first, second in pairwise(places)]
        if len(set(gaps)) == 1:
            # Without spaces they are one chunk, which is read by itself. A few with commas are a list, or initials.
            if any(map(str.isspace, gaps[0])) and (len(places) > 3 or not _LISTING.search(gaps[0])):
                yield from read(places)
            continue
        if len(places) > 4 and not _LISTING.search("".join(gaps).replace(".", "")):
            yield from (one._replace(gain=one.gain - _UNEVEN) for one in read(places))
        # A gap unlike the others is likely to be one between words.
        usual, count = Counter(gaps).most_common(1)[0]
        if 2 * count > len(gaps) and not _LISTING.search(usual.replace(".", "")):
            bounds = [0, *(index + 1 for index, gap in enumerate(gaps) if gap != usual), len(places)]
            words = [places[first:last] for first, last in pairwise(bounds)]
            shortest = 2 if max(map(len, words)) > 3 else 3
            for word in allowance.each(words, _WORK_FOR_A_FRAGMENT):
                yield from read(word, shortest)


def _letter_by_letter(
    text: str, vocabulary: Vocabulary, allowance: Allowance, places: Sequence[int], shortest: int = 3
) -> Iterator[Choice]:
    written = "".join(text[place] for place in places)
    letters = "".join(map(shapes.plain_letter, written))
    word = letters.casefold()
    alphabet = all(ord(second) - ord(first) == 1 for first, second in pairwise(word))
    if len(set(word)) < 2 or (alphabet and len(word) > 2) or 2 * sum(map(str.isdigit, word)) >= len(word):
        return
    if len(word) < 5 and not any(map(shapes.SCRIPTS["Latin"].match, word)) and word not in vocabulary.targets:
        return
    leave = _LETTERS_IN_A_ROW + _EACH_LETTER * len(word)
    found = search.candidates(" ".join(letters), vocabulary, leave + CONTEXT, allowance)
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


def joined_words(
    located: Located, cores: Sequence[str], doubtful: Sequence[int], vocabulary: Vocabulary, allowance: Allowance
) -> list[Joined]:
    """The words that one of the `doubtful` chunks spells with its neighbours. `cores` are all, without punctuation."""
    firsts = _first_fragments(cores, doubtful, vocabulary, allowance)
    return [one for first in firsts for one in _fragments(located(), first, vocabulary, allowance)]


def _first_fragments(
    cores: Sequence[str], doubtful: Sequence[int], vocabulary: Vocabulary, allowance: Allowance
) -> list[int]:
    """The chunks that may begin a word with one of the `doubtful` ones in it."""
    firsts: set[int] = set()
    for index in doubtful:
        core = cores[index]
        if len(core) > _LONGEST_FRAGMENT or (core.isdigit() and len(core) > 1):
            continue
        # Any short word before a fragment may be one as well.
        first, short = index - 1, len(core) < 4
        while (
            first > 0
            and first not in firsts
            and index - first < (LONGEST_WORD if short else 2)
            and len(cores[first]) < 4
        ):
            first -= 1
        firsts.update(range(max(first, 0), min(index + 1 + short, len(cores) - 1)))
    found = []
    for first in sorted(firsts) if allowance.pay(_WORK_FOR_A_PAIR * len(firsts)) else ():
        head, second = cores[first].casefold(), cores[first + 1].partition("'")[0].casefold()
        if not second:
            continue
        if not (letters := head + second).isalpha():
            letters = letters.translate(_PLAIN)
        elif second[0] not in vocabulary.following(head):  # which is remembered for common words
            continue
        if vocabulary.begins_a_word(letters):
            found.append(first)
    return found


def _fragments(chunks: Sequence[Chunk], first: int, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Joined]:
    """Readings of chunk `first` together with those after it as one word, as in `horr ible`."""
    parts: list[str] = []
    word, start, end = "", 0, 0
    for chunk in allowance.each(chunks[first : first + LONGEST_WORD], _WORK_FOR_A_FRAGMENT):
        match = _FRAGMENT.fullmatch(chunk[0])
        if not match or (parts and (match["before"] or chunk.start() - end > 2)):
            return
        core = match["core"]
        if core.isdigit() and len(core) > 1:
            return
        word += core.casefold().translate(_PLAIN)
        if not word or not vocabulary.begins_a_word(word):
            return
        start = start if parts else chunk.start() + match.start("core")
        end = chunk.start() + match.end("core")
        parts.append(core)
        if len(parts) > 1 and word in vocabulary.spelled and allowance.pay(_WORK_FOR_A_WORD):
            folded = [part.casefold() for part in parts]
            leave = sum(cost_to_leave(part, vocabulary) for part in parts)
            leave -= sum(max(vocabulary.general.affinity(*pair), 0.0) for pair in pairwise(folded))
            leave -= sum(not character.isalpha() for part in parts for character in part)
            cost = max(vocabulary.targets[word], vocabulary.appeal(word)) + _FIRST_GAP + _FURTHER_GAP * (len(parts) - 2)
            trick = search.GAP if len(parts) == 2 else search.SPACING
            gain = leave - cost if _may_be_broken(word, parts, vocabulary) else -CONTEXT
            alone = Choice(start, end, in_case_of(word, "".join(parts)), gain, trick, _FIRST_GAP)
            habitual = leave - vocabulary.targets[word] - _HABITUAL_GAP * (len(parts) - 1)
            yield Joined(alone, alone._replace(gain=habitual), range(first, first + len(parts)))
        if match["after"] not in ("", "-"):
            return


def broken_throughout(joined: Sequence[Joined], cores: Sequence[str], vocabulary: Vocabulary) -> Iterator[Choice]:
    """The words of the stretches in which nearly every word is broken, as in `ea rn mo ney fr om ho me`.

    Whoever broke a few words in a row is likely to have broken the next, even if its fragments are words themselves.
    """
    places = {one.among_others: one.chunks for one in joined if one.among_others.gain > 0}
    groups: list[list[Choice]] = []
    for choice in best_apart([*places]):
        between = cores[places[groups[-1][-1]].stop : places[choice].start] if groups else ()
        if groups and len(between) < 4 and sum(not vocabulary.is_common(core) for core in between) < 2:
            groups[-1].append(choice)
        else:
            groups.append([choice])
    for group in groups:
        parts = [cores[index] for choice in group for index in places[choice]]
        stretch = cores[max(places[group[0]].start - 1, 0) : places[group[-1]].stop + 1]
        loose, all_loose = (sum(not vocabulary.is_common(one) for one in some if one) for some in (parts, stretch))
        proof = [choice for choice in group if cores[places[choice][-1]].lower() != "n't"]  # tokenised text has those
        varied = len(proof) > 1 and max(len(choice.text) for choice in proof) > 3 and len(set(parts)) > 0.6 * len(parts)
        if varied and loose >= max(2, 0.75 * all_loose) and sum(choice.gain for choice in proof) > _HABIT:
            yield from group


def _may_be_broken(word: str, parts: list[str], vocabulary: Vocabulary) -> bool:
    """Whether `parts` may be the fragments of `word` in a text whose other words are whole."""
    folded = [part.casefold() for part in parts]
    if (
        all(part in vocabulary.solid for part in folded)
        or not (len(set(folded)) > 2 or vocabulary.is_broken(word, folded))
        or len(word) < 3
        or "'" in word
        or any(map(str.isdigit, (parts[0], parts[-1])))
        or max(map(len, parts)) < 2
    ):
        return False
    # A name of two words, or a word beside an abbreviation.
    return not (
        len(parts) == 2 and len(parts[0]) > 1 and (parts[1].istitle() or parts[0].isupper() != parts[1].isupper())
    )
