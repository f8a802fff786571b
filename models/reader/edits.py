"""A text being rewritten, which remembers where each change stood in the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import regex

from mc2f.models.reader.normalisation import Prepared
from mc2f.models.verdict import Span

Range = tuple[int, int]  # a start and an end

_WORD_PART = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{M}0-9]{0,64}")
_WORD_PART_BACKWARDS = regex.compile(_WORD_PART.pattern, regex.REVERSE)


class Edit(NamedTuple):
    """Characters `start` to `end` read as `text`. `kind` is None for typesetting, which is not worth reporting."""

    start: int
    end: int
    text: str
    kind: str | None
    disguise: bool = True  # made on purpose, where a slip is not
    hides: str = ""  # text that the characters carry, and that nobody sees


class Rewrite(NamedTuple):
    """Character `i` of `text` stands for `starts[i]` to `ends[i]` of the original, where `changes` are placed too."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    changes: tuple[Edit, ...] = ()

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        offsets = prepared.offsets
        ends = range(1, len(offsets) + 1) if isinstance(offsets, range) else [offset + 1 for offset in offsets]
        return cls(prepared.text, offsets, ends)

    def apply(self, edits: Iterable[Edit]) -> Self:
        """Make `edits`, which are in order. One that overlaps the edit before it is left out."""
        pieces: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        changes = []
        position = 0
        for edit in edits:
            if edit.start < position:
                continue
            kept, start, end = slice(position, edit.start), self.starts[edit.start], self.ends[edit.end - 1]
            pieces += [self.text[kept], edit.text]
            starts += [*self.starts[kept], *[start] * len(edit.text)]
            ends += [*self.ends[kept], *[end] * len(edit.text)]
            position = edit.end
            if edit.kind:
                changes.append(Edit(start, end, *edit[2:]))
        if not position:
            return self
        starts += self.starts[position:]
        ends += self.ends[position:]
        return type(self)("".join(pieces) + self.text[position:], starts, ends, (*self.changes, *changes))

    def span(self, edit: Edit) -> Span:
        """An `edit` of the present text, placed in the original."""
        return Span(self.starts[edit.start], self.ends[edit.end - 1], str(edit.kind), edit.text)

    def original(self, ranges: Iterable[Range]) -> list[Range]:
        """Where these `ranges` of the present text stand in the original."""
        return [(self.starts[start], self.ends[end - 1]) for start, end in ranges if start < end]

    def without(self, ranges: Iterable[Range]) -> str:
        """The present text, with line breaks over these `ranges` of the original, which are in order."""
        pieces, position = [], 0
        for start, end in (self.present(*one) for one in ranges):
            if position <= start < end:
                pieces += [self.text[position:start], "\n" * (end - start)]
                position = end
        return "".join(pieces) + self.text[position:]

    def changed_words(self) -> list[Span]:
        """A span for each word that changed, with its present reading. Its kind is that of its first disguise.

        The disguised words come first, so that no number of slips can push one off a list of limited length.
        """
        groups: list[tuple[int, int, list[int]]] = []
        for index in sorted(range(len(self.changes)), key=lambda index: self.changes[index].start):
            start, end = self._whole_words(self.changes[index])
            if groups and start < groups[-1][1]:
                groups[-1][2].append(index)
                groups[-1] = groups[-1][0], max(end, groups[-1][1]), groups[-1][2]
            else:
                groups.append((start, end, [index]))
        disguised, others = list[Span](), list[Span]()
        for start, end, members in groups:
            first = min(members, key=lambda index: (not self.changes[index].disguise, index))
            reads_as = self.text[slice(*self.present(start, end))]
            spans = disguised if self.changes[first].disguise else others
            spans.append(Span(start, end, str(self.changes[first].kind), reads_as))
        return disguised + others

    def present(self, start: int, end: int) -> Range:
        """Where a stretch of the original stands now."""
        return bisect_right(self.ends, start), bisect_left(self.starts, end)

    def _whole_words(self, change: Edit) -> Range:
        first, last = self.present(change.start, change.end)
        first -= len((_WORD_PART_BACKWARDS.match(self.text, 0, first) or [""])[0])
        last += len((_WORD_PART.match(self.text, last) or [""])[0])
        if first >= last:
            return change.start, change.end
        return min(change.start, self.starts[first]), max(change.end, self.ends[last - 1])


def overlaps(spans: Iterable[Edit | Span], ranges: Sequence[Range]) -> Iterator[bool]:
    """For each of the `spans`, whether it overlaps one of the `ranges`, which are in order of their starts."""
    starts, furthest = [start for start, _ in ranges], [0, *accumulate((end for _, end in ranges), max)]
    return (furthest[bisect_left(starts, span.end)] > span.start for span in spans)


def match_case(word: str, model: str) -> str:
    """`word` in capitals, or with a first capital, if `model` is so written."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if model[0].isupper() else word
