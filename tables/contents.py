"""What every format is read into: a table of records, whose cells may be of any type."""

import base64
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from typing import Any, TypeVar

from mc2f.common.errors import UserError
from mc2f.tables.names import fold

SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 10_000_000

_Row = TypeVar("_Row")


class TableError(UserError):
    """A file that cannot be read or written as asked."""


@dataclass(frozen=True, slots=True)
class Record:
    """One row: its line or row number in the file, its cells by column, and what is wrong with it, if anything."""

    number: int
    cells: dict[str, Any]
    problem: str | None = None

    def get(self, column: str) -> Any:
        return _look_up(self.cells, column)


@dataclass(frozen=True)
class Table:
    """A file's rows, which `records` streams afresh at each call.

    `columns` are those known from the start of the file; a JSON row may bring more. An `unnamed` column had no name in
    the header, and is left out of the rows where it is empty. `types` holds Arrow types, where the file declares them.
    """

    name: str
    unit: str
    columns: tuple[str, ...]
    records: Callable[[], Iterator[Record]]
    unnamed: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    types: Mapping[str, Any] = field(default_factory=dict)

    def place(self, record: Record) -> str:
        return f"{self.name}, {self.unit} {record.number}"

    def sample(self) -> list[Record]:
        return first_rows(self.records(), lambda record: size_of(record.cells.values()))


def first_rows(rows: Iterable[_Row], size: Callable[[_Row], int]) -> list[_Row]:
    """Enough of the `rows` to judge a table by: a thousand, or fewer if their `size` in characters is very large."""
    sample, characters = [], 0
    for row in rows:
        sample.append(row)
        characters += size(row)
        if len(sample) == SAMPLE_ROWS or (characters > _SAMPLE_CHARACTERS and len(sample) > 2):
            break
    return sample


def size_of(cells: Iterable[Any]) -> int:
    """Roughly how many characters the `cells` hold."""
    return sum(len(cell) + 10 if isinstance(cell, str | bytes | list | dict) else 10 for cell in cells)


def _look_up(cells: Any, column: str) -> Any:
    """The value under a name: as spelled, in another letter case, or as a path such as `review.body`."""
    if not isinstance(cells, dict):
        return None
    if column in cells:
        return cells[column]
    for name, value in cells.items():
        if fold(str(name)) == fold(column):
            return value
    outer, dot, inner = column.partition(".")
    return _look_up(_look_up(cells, outer), inner) if dot else None


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: Any) -> str:
    """Nothing for a missing value, ISO 8601 for a date, base64 for bytes, JSON for a list or an object."""
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""
    if isinstance(value, bool | dict | list | tuple):
        return as_json(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "as_py"):  # an Arrow time that Python's types cannot hold
        return str(value.cast("string")).replace(" ", "T", 1)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(json.loads(json.dumps(value, default=as_text), parse_constant=lambda _: None))


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text)
