"""A text being rewritten, which remembers where each change stood in the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import regex

from mc2f.models.reader.normalisation import Prepared
from mc2f.models.verdict import Span

_WORD_PART = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{M}0-9]{0,64}")
_WORD_PART_BACKWARDS = regex.compile(_WORD_PART.pattern, regex.REVERSE)


class Edit(NamedTuple):
    """Characters `start` to `end` read as `text`. `kind` is None for typesetting, which is not worth reporting."""

    start: int
    end: int
    text: str
    kind: str | None
    disguise: bool = True  # made on purpose, where a slip is not
    sure: bool = True


@dataclass(frozen=True)
class Rewrite:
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
                changes.append(edit._replace(start=start, end=end))
        if not position:
            return self
        starts += self.starts[position:]
        ends += self.ends[position:]
        return type(self)("".join(pieces) + self.text[position:], starts, ends, (*self.changes, *changes))

    def span(self, edit: Edit) -> Span:
        """An `edit` of the present text, placed in the original."""
        return Span(self.starts[edit.start], self.ends[edit.end - 1], str(edit.kind), edit.text)

    def changed_words(self) -> list[Span]:
        """A span for each word that changed, with its present reading. Its kind is that of its first disguise."""
        groups: list[tuple[int, int, list[int]]] = []
        for index in sorted(range(len(self.changes)), key=lambda index: self.changes[index].start):
            start, end = self._whole_words(self.changes[index])
            if groups and start < groups[-1][1]:
                groups[-1][2].append(index)
                groups[-1] = groups[-1][0], max(end, groups[-1][1]), groups[-1][2]
            else:
                groups.append((start, end, [index]))
        spans = []
        for start, end, members in groups:
            first = min(members, key=lambda index: (not self.changes[index].disguise, index))
            reads_as = self.text[slice(*self._present(start, end))]
            spans.append(Span(start, end, str(self.changes[first].kind), reads_as))
        return spans

    def _present(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of the original stands now."""
        return bisect_right(self.ends, start), bisect_left(self.starts, end)

    def _whole_words(self, change: Edit) -> tuple[int, int]:
        first, last = self._present(change.start, change.end)
        first -= len((_WORD_PART_BACKWARDS.match(self.text, 0, first) or [""])[0])
        last += len((_WORD_PART.match(self.text, last) or [""])[0])
        if first >= last:
            return change.start, change.end
        return min(change.start, self.starts[first]), max(change.end, self.ends[last - 1])


def match_case(word: str, model: str) -> str:
    """`word` in capitals, or with a first capital, if `model` is so written."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if model[0].isupper() else word
