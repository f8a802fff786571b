"""Choosing among the readings of a text's words, and telling sure ones from guesses and disguises from slips."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial

import regex

from mc2f.models.reader import kinds
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words import context, gaps, search
from mc2f.models.reader.words.choices import Choice, choices
from mc2f.models.reader.words.gaps import Chunk
from mc2f.models.reader.words.vocabulary import Vocabulary

_PUNCTUATION = ".,;:!?\"'()[]-`\u2018\u2019\u201c\u201d\u2026\u2013\u2014"
_LONGEST_CACHED = 40
# Of a text's distinct unusual chunks. Honest prose at the length limit has fewer; junk would take many seconds.
_THOROUGH_CHARACTERS = 15_000
_SURE_GAIN, _SURE_GAIN_IF_LONG, _SURE_LEAD, _IN_ANY_LANGUAGE = 1.2, 0.5, 0.7, 2.5

_KINDS = {  # where tricks combine, the first names the span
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
_ELEMENTS = "a|b|big|blockquote|br|code|div|em|font|h[1-6]|hr|i|img|li|ol|p|pre|s|small|span|strong|t[dhr]|table|u|ul"
_TAG_OR_ENTITY = regex.compile(
    rf"</?(?i:{_ELEMENTS})(?:\s[^<>]{{0,300}}+)?/?>|&(?:[a-z]{{2,6}}|#\w{{1,8}});|(?<!\S)(?:#\d+|amp|quot);"
)
# Honest writers miss a space after a mark, and star out a letter or a few of a coarse word.
_EVERYDAY_MARKS = regex.compile(
    r"[\p{L}\p{M}]+(?:(?:[-.,;:'\u2019/\\ ()\[\]!?=&\u2026]|\p{So})+[\p{L}\p{M}]+){1,2}"
    r"|(?=.{0,6}$)\p{L}+\*\p{L}*|\p{L}+\*{2,}\p{L}*"
)
_LETTERS_APART = regex.compile(r"\w(?:[\W_]\w){2,}")

_ChoicesOf = Callable[[str], tuple[Choice, ...]]


class ProseReader:
    """Finds the edits that restore the words of a text. It remembers the latest chunks, and threads may share it."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._recent_choices = lru_cache(maxsize=2**14)(partial(choices, vocabulary=vocabulary))
        self._vote = lru_cache(maxsize=2**13)(partial(context.nativeness, vocabulary=vocabulary))

    def for_one_text(self) -> Callable[[str, Vocabulary], list[Edit]]:
        """A stage that gives a text's edits in order, and searches no chunk twice however often it is called."""
        seen: dict[str, tuple[Choice, ...]] = {}
        budget = _THOROUGH_CHARACTERS

        def choices_of(chunk: str) -> tuple[Choice, ...]:
            nonlocal budget
            if chunk not in seen:
                budget -= len(chunk)
                cached = budget >= 0 and len(chunk) <= _LONGEST_CACHED
                seen[chunk] = self._recent_choices(chunk) if cached else choices(chunk, self._vocabulary, budget >= 0)
            return seen[chunk]

        return lambda text, _: self._edits(text, choices_of)

    def _edits(self, text: str, choices_of: _ChoicesOf) -> list[Edit]:
        if ";" in text or "<" in text:
            text = _TAG_OR_ENTITY.sub(lambda match: "\n" * len(match[0]), text)
        solid, pieces = self._vocabulary.solid, text.split()
        cores = [piece.strip(_PUNCTUATION) for piece in pieces]
        doubtful = [
            index
            for index, core in enumerate(cores)
            if core not in solid and core and not ((core.istitle() or core.isupper()) and core.lower() in solid)
        ]
        if not doubtful:
            return []
        in_chunks = [(index, choice) for index in doubtful for choice in choices_of(pieces[index])]
        broken = gaps.first_fragments(cores, doubtful, self._vocabulary)
        spelled_out = gaps.may_be_spelled_out(cores, doubtful)
        if not (in_chunks or broken or spelled_out):
            return []
        chunks = gaps.located(pieces, text)
        found = [
            choice._replace(start=chunks[index].start + choice.start, end=chunks[index].start + choice.end)
            for index, choice in in_chunks
        ]
        found += [choice for first in broken for choice in gaps.fragments(chunks, first, self._vocabulary)]
        found += gaps.spelled_out(text, self._vocabulary) if spelled_out else ()
        if not found:
            return []
        rivals = defaultdict(list)
        words = [core[:_LONGEST_CACHED].casefold() for core in cores]
        for choice in sorted(self._in_context(text, chunks, words, found), key=lambda choice: -choice.gain):
            rivals[choice.start, choice.end].append(choice)
        return [_edit(text, rivals[best.start, best.end]) for best in _best_apart([one[0] for one in rivals.values()])]

    def _in_context(self, text: str, chunks: list[Chunk], words: list[str], found: list[Choice]) -> Iterator[Choice]:
        """The choices that still gain when their surroundings are weighed, with that gain."""
        starts = [chunk.start for chunk in chunks]
        places = [range(bisect_right(starts, one.start) - 1, bisect_right(starts, one.end - 1)) for one in found]
        readable = {index for one, place in zip(found, places, strict=True) if one.gain > _SURE_GAIN for index in place}
        is_foreign = cache(partial(context.is_foreign, words, readable=readable, vote=self._vote))
        for choice, place in zip(found, places, strict=True):
            first, written = place.start, text[choice.start : choice.end]
            before, after = words[first - 1] if first else "", words[place.stop] if place.stop < len(words) else ""
            gain = choice.gain + context.fit(before, choice.text, after, written, self._vocabulary)
            gain -= context.cost_of_capitals(text, choice, chunks[first - 1].text if first else "", self._vocabulary)
            if gain <= 0 or (len(choice.text) < 4 and _are_initials(text, choice)):
                continue
            # A plain disguise is read in any company, or a few words of nonsense would be enough to hide it.
            plain = choice.tricks & _DELIBERATE and not choice.tricks & search.SLIP and gain > _IN_ANY_LANGUAGE
            if (
                choice.tricks & search.LOOK_ALIKE
                or (plain and _is_deliberate(choice, written))
                or not is_foreign(first)
            ):
                yield choice._replace(gain=gain)


def _are_initials(text: str, choice: Choice) -> bool:
    return text[choice.start + 1 : choice.start + 2] == "." == text[choice.end : choice.end + 1]


def _is_deliberate(choice: Choice, written: str) -> bool:
    tricks = choice.tricks & _DELIBERATE
    everyday = tricks in (search.MARK, search.MASK) and _EVERYDAY_MARKS.fullmatch(written)
    return bool(tricks) and (not everyday or bool(tricks == search.MARK and _LETTERS_APART.fullmatch(written)))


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
    if best.slips and context.NAME_LIKE.match(written):
        needed = 2 * _SURE_GAIN
    elif best.tricks == search.SLIP and len(written) > 5:
        needed = _SURE_GAIN_IF_LONG  # a common misspelling gains little, as the lexicon lists it, but is no less plain
    else:
        needed = _SURE_GAIN
    clear = best.gain >= needed and not (written.isupper() and _are_initials(text, best))
    tricks = best.tricks | (search.SPACING if best.tricks & search.MARK and _LETTERS_APART.fullmatch(written) else 0)
    kind = next((kind for trick, kind in _KINDS.items() if tricks & trick), kinds.LOOK_ALIKES)
    sure = clear and lead >= min(_SURE_LEAD, best.gain)
    return Edit(best.start, best.end, best.text, kind, clear and _is_deliberate(best, written), sure)
