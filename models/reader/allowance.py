"""The bound on the work of reading one text.

Work is counted, not timed, so that a reading depends on the text alone. One unit is about a microsecond.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol, Self, TypeVar

_FOR_ANY_TEXT, _FOR_EACH_CHARACTER = 100_000, 4.0

Item = TypeVar("Item")


class _Found(Protocol):
    def span(self) -> tuple[int, int]: ...


class Allowance:
    """The units of work that are `left`. Each stage of the reader pays as it goes, and stops when it can't."""

    __slots__ = ("left",)

    def __init__(self, left: float) -> None:
        self.left = left

    @classmethod
    def for_text(cls, text: str) -> Self:
        return cls(_FOR_ANY_TEXT + _FOR_EACH_CHARACTER * len(text))

    @property
    def ran_out(self) -> bool:
        return self.left < 0

    def pay(self, units: float) -> bool:
        """Whether there were so many `units` left."""
        self.left -= units
        return self.left >= 0

    def each(self, items: Iterable[Item], units: float) -> Iterator[Item]:
        """As many of the `items` as can be paid for, at so many `units` each."""
        for item in items:
            if not self.pay(units):
                return
            yield item

    def around(self, hints: Iterable[_Found], text: str, reach: int, units: float) -> Iterator[tuple[int, int]]:
        """The stretches of `text` within `reach` of the `hints`, as far as `units` for each character can be paid.

        A slow pattern then need not be tried on the whole of a long text.
        """
        start = end = 0
        for hint in hints:
            first, last = hint.span()
            if first - reach > end:
                if end:
                    yield start, end
                start = end = text.rfind(" ", max(first - 2 * reach, end), first - reach) + 1 or first - reach
            further = max(end, min(last + reach, len(text)), text.find(" ", last + reach, last + 2 * reach))
            if not self.pay(1 + units * (further - end)):
                break
            end = further
        if end:
            yield start, end
