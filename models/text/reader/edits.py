"""A text being rewritten, which remembers where each change stood in the original."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from mc2f.models.verdict import Span


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    kind: str | None  # None for a harmless change that is not worth reporting


@dataclass(frozen=True)
class Rewrite:
    """Character `i` of `text` stands for `starts[i]` to `ends[i]` of the original."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    spans: tuple[Span, ...] = ()

    def span(self, start: int, end: int, kind: str, reads_as: str) -> Span:
        return Span(self.starts[start], self.ends[end - 1], kind, reads_as)

    def apply(self, edits: Iterable[Edit]) -> Self:
        """The edits are in order, and do not overlap."""
        if not (edits := list(edits)):
            return self
        pieces: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        position = 0
        for edit in edits:
            kept = slice(position, edit.start)
            pieces += [self.text[kept], edit.text]
            starts += [*self.starts[kept], *[self.starts[edit.start]] * len(edit.text)]
            ends += [*self.ends[kept], *[self.ends[edit.end - 1]] * len(edit.text)]
            position = edit.end
        spans = (self.span(edit.start, edit.end, edit.kind, edit.text) for edit in edits if edit.kind)
        text = "".join(pieces) + self.text[position:]
        return type(self)(
            text, [*starts, *self.starts[position:]], [*ends, *self.ends[position:]], (*self.spans, *spans)
        )


def match_case(word: str, model: str) -> str:
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if model[0].isupper() else word
