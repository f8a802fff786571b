"""Choosing among the readings of a text's words, by their neighbours, their letter case and their language."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise

import regex

from mc2f.models.text.reader import kinds
from mc2f.models.text.reader.edits import Edit
from mc2f.models.text.reader.words import gaps, search
from mc2f.models.text.reader.words.choices import Choice, choices
from mc2f.models.text.reader.words.gaps import Chunk
from mc2f.models.text.reader.words.vocabulary import Vocabulary

PUNCTUATION = ".,;:!?\"'()[]-`\u2018\u2019\u201c\u201d\u2026\u2013\u2014"
_LONGEST_CACHED = 40
# Of a text's distinct unusual chunks. Honest prose at the length limit has fewer; junk would take many seconds.
_THOROUGH_CHARACTERS = 15_000
_NEIGHBOURS = 6  # on each side, that decide which language a word is in
_AFFINITY_WEIGHT = 0.5
_SURE_GAIN, _SURE_LEAD = 1.2, 0.7
_NAME, _FIRST_WORD, _CARELESS, _ABBREVIATION = 2.5, 0.8, 0.3, 1.0

_KINDS = {
    search.SPACING: kinds.SPACED,
    search.LOOK_ALIKE: kinds.LOOK_ALIKES,
    search.SIGN: kinds.SIGNS,
    search.MASK: kinds.MASKED,
    search.MARK: kinds.INSERTED_MARKS,
    search.STUCK: kinds.STUCK,
    search.REPEAT: kinds.STRETCHED,
    search.RUN_ON: kinds.RUN_TOGETHER,
    search.GAP: kinds.SPLIT,
    search.SLIP: kinds.TYPO,
    search.ACCENT: kinds.LOOK_ALIKES,
    search.CASE: kinds.MIXED_CASE,
}
_DELIBERATE = search.SPACING | search.LOOK_ALIKE | search.SIGN | search.MASK | search.MARK
_TAG_OR_ENTITY = regex.compile(r"</?[a-zA-Z][a-zA-Z0-9]*+(?:\s[^<>]{0,300}+)?/?>|(?:&|(?<!\S)(?=#\d))#?\w{1,10};")
_EVERYDAY_MARKS = regex.compile(r"[\p{L}\p{M}]+(?:(?:[-.,;:'\u2019/\\ ()\[\]!?=&\u2026]|\p{So})+[\p{L}\p{M}]+){1,2}")
_LETTERS_APART = regex.compile(r"\w(?:[\W_]\w){2,}")
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\P{L}]{2}")
_TITLE = regex.compile(r"(?:Mr|Mrs|Ms|Miss|Dr|Prof|Sir|St|Sen|Rep|Gen|Gov)\.?")
_NAME_LIKE = regex.compile(r"\p{Lu}\p{Ll}|\p{Ll}\p{Lu}\p{Ll}")


class ProseReader:
    """Finds the edits that restore the words of a text. It remembers the latest chunks, and threads may share it."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._recent_choices = lru_cache(maxsize=2**14)(partial(choices, vocabulary=vocabulary))
        self._nativeness = lru_cache(maxsize=2**13)(self._nativeness_of)

    def for_one_text(self) -> Callable[[str, Vocabulary], list[Edit]]:
        """A stage that gives a text's edits in order, and looks at no chunk twice however often it is called."""
        budget = _THOROUGH_CHARACTERS

        @cache
        def choices_of(chunk: str) -> tuple[Choice, ...]:
            nonlocal budget
            budget -= len(chunk)
            if budget < 0 or len(chunk) > _LONGEST_CACHED:
                return choices(chunk, self._vocabulary, thorough=budget >= 0)
            return self._recent_choices(chunk)

        return lambda text, _: self._edits(text, choices_of)

    def _edits(self, text: str, choices_of: Callable[[str], tuple[Choice, ...]]) -> list[Edit]:
        if ";" in text or "<" in text:
            text = _TAG_OR_ENTITY.sub(lambda match: "\n" * len(match[0]), text)
        solid, pieces = self._vocabulary.solid, text.split()
        cores = [piece.strip(PUNCTUATION) for piece in pieces]
        doubtful = [
            index
            for index, core in enumerate(cores)
            if core not in solid and core and not ((core.istitle() or core.isupper()) and core.lower() in solid)
        ]
        in_chunks = [(index, choice) for index in doubtful for choice in choices_of(pieces[index])]
        pairs = {first for index in doubtful for first in (index - 2, index - 1, index) if 0 <= first < len(cores) - 1}
        broken = [
            first for first in sorted(pairs) if gaps.may_continue(cores[first], cores[first + 1], self._vocabulary)
        ]
        spelled_out = any(gaps.may_be_spelled_out(cores[first], cores[first + 1]) for first in pairs)
        if not (in_chunks or broken or spelled_out):
            return []
        chunks = _located(pieces, text)
        found = [
            choice._replace(start=chunks[index].start + choice.start, end=chunks[index].start + choice.end)
            for index, choice in in_chunks
        ]
        found += [choice for first in broken for choice in gaps.fragments(chunks, first, self._vocabulary)]
        found += gaps.spelled_out(text, self._vocabulary) if spelled_out else ()
        return self._decided(text, chunks, [core.casefold() for core in cores], found) if found else []

    def _decided(self, text: str, chunks: list[Chunk], words: list[str], found: list[Choice]) -> list[Edit]:
        starts = [chunk.start for chunk in chunks]
        places = [(bisect_right(starts, one.start) - 1, bisect_right(starts, one.end - 1) - 1) for one in found]
        readable = {
            index
            for choice, (first, last) in zip(found, places, strict=True)
            if choice.gain > _SURE_GAIN
            for index in range(first, last + 1)
        }
        is_foreign = cache(partial(self._is_foreign, words, readable))
        rivals = defaultdict(list)
        for choice, (first, last) in zip(found, places, strict=True):
            before, after = words[first - 1] if first else "", words[last + 1] if last + 1 < len(words) else ""
            gain = choice.gain + self._fit(before, choice.text.casefold(), after, text[choice.start : choice.end])
            gain -= _cost_of_capitals(text, choice, chunks[first - 1].text if first else ".")
            if (
                gain > 0
                and not (_are_initials(text, choice) and len(choice.text) < 4)
                and (choice.tricks & search.LOOK_ALIKE or not is_foreign(first))
            ):
                rivals[choice.start, choice.end].append(choice._replace(gain=gain))
        for group in rivals.values():
            group.sort(key=lambda choice: -choice.gain)
        return [_edit(text, rivals[best.start, best.end]) for best in _best_apart([one[0] for one in rivals.values()])]

    def _fit(self, before: str, reading: str, after: str, written: str) -> float:
        """How much better a reading goes with its neighbours than what is written."""
        affinity = self._vocabulary.general.affinity
        pairs = sum(min(max(affinity(*pair), -1.5), 2.0) for pair in pairwise([before, *reading.split()[:8], after]))
        own = written.casefold().split()
        return _AFFINITY_WEIGHT * (pairs - max(affinity(before, own[0]), 0.0) - max(affinity(own[-1], after), 0.0))

    def _is_foreign(self, words: Sequence[str], readable: set[int], place: int) -> bool:
        """Whether the words round `place` are of another language. One that has a good reading is not held against
        the text for being unknown, or a text with every word disguised would pass for foreign.
        """
        near = range(max(place - _NEIGHBOURS, 0), min(place + _NEIGHBOURS + 1, len(words)))
        votes = [(self._nativeness(words[index][:_LONGEST_CACHED]), index) for index in near]
        return (
            sum(vote for vote, index in votes if vote <= -1 or vote > 0 or index not in {place} | (readable & {index}))
            < 0
        )

    def _nativeness_of(self, word: str) -> float:
        """1 for a word of the reader's language, -1 for one of another, and -0.5 for one that no language has."""
        if len(word) < 2 or not word.isalpha():
            return 0.0
        own, other = self._vocabulary.cost(word), self._vocabulary.general.others.cost(word)
        if other + 1 < own and other < 5:
            return -1.0
        if word in self._vocabulary.solid:
            return 1.0 if own < other + 0.2 else 0.0
        return 0.0 if self._vocabulary.is_settled(word) else -1.0 if _OTHER_SCRIPT.match(word) else -0.5


def _located(pieces: list[str], text: str) -> list[Chunk]:
    chunks, end = [], 0
    for piece in pieces:
        start = text.find(piece, end)
        end = start + len(piece)
        chunks.append(Chunk(start, piece))
    return chunks


def _cost_of_capitals(text: str, choice: Choice, before: str) -> float:
    """Capitals mark names, abbreviations and codes, which are no slips however near they come to a word."""
    written = text[choice.start : choice.end]
    if written.isupper() and choice.tricks & (search.SLIP | search.SIGN | search.RUN_ON) and len(written) < 6:
        return _ABBREVIATION
    if (
        not choice.tricks & ~search.REPEAT
        or choice.tricks & (_DELIBERATE & ~search.MARK)
        or choice.tricks == search.CASE
    ):
        return 0.0
    if not _NAME_LIKE.match(written):
        return 0.0
    if _TITLE.fullmatch(before):
        return 2 * _NAME
    # Whoever begins a text in lower case does not keep capitals for names either.
    return _CARELESS if text[0].islower() else _FIRST_WORD if before[-1] in ".!?" else _NAME


def _are_initials(text: str, choice: Choice) -> bool:
    return text[choice.start + 1 : choice.start + 2] == "." == text[choice.end : choice.end + 1]


def _best_apart(found: list[Choice]) -> Iterator[Choice]:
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


def _edit(text: str, rivals: list[Choice]) -> Edit:
    """The edit for the first of the readings of one place, which are in order of gain."""
    best, written = rivals[0], text[rivals[0].start : rivals[0].end]
    lead = best.gain - max((other.gain for other in rivals if other.text != best.text), default=0.0)
    tricks = best.tricks
    if tricks & search.MARK and _LETTERS_APART.fullmatch(written):
        tricks |= search.SPACING
    initials = _are_initials(text, best) and written.isupper()
    deliberate = tricks & _DELIBERATE
    if deliberate in (search.MARK, search.MASK) and _EVERYDAY_MARKS.fullmatch(written):
        deliberate = 0
    name = best.slips > 0 and bool(_NAME_LIKE.match(written)) and best.gain < 2 * _SURE_GAIN
    clear = best.gain >= _SURE_GAIN and not initials and not name
    kind = next(kind for trick, kind in _KINDS.items() if tricks & trick or trick == search.CASE)
    return Edit(best.start, best.end, best.text, kind, clear and bool(deliberate), clear and lead >= _SURE_LEAD)
