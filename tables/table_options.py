"""What a user can say about a table: its format, its columns, and how large its parts may be."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Self

from mc2f.common.errors import UserError
from mc2f.tables.contents import TableError

MEGABYTE = 10**6
DEEPEST = 100  # lists and objects inside each other; Python cannot print some that it can parse


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"
    JSON = "json"
    PARQUET = "parquet"
    EXCEL = "excel"
    LINES = "lines"


SUFFIXES = {
    ".csv": Format.CSV,
    **dict.fromkeys([".tsv", ".tab"], Format.TSV),
    **dict.fromkeys([".jsonl", ".ndjson"], Format.JSONL),
    ".json": Format.JSON,
    **dict.fromkeys([".parquet", ".pq"], Format.PARQUET),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], Format.EXCEL),
    ".txt": Format.LINES,
}


@dataclass(frozen=True)
class FileLimits:
    """A small file can unpack to gigabytes, so each reader stops at these limits.

    Each is set by a flag such as `--max-cell-characters`, or by a variable such as `MC2F_MAX_CELL_CHARACTERS`.
    """

    cell_characters: int = 10_000_000
    row_characters: int = 20_000_000
    columns: int = 16_384
    workbook_mb: int = 1000
    json_mb: int = 250

    @classmethod
    def configured(cls, **given: int | None) -> Self:
        """The limits that are `given`, then those of the environment, then the defaults."""
        limits = {}
        for name in (limit.name for limit in fields(cls)):
            value = str(given.get(name) or os.environ.get(_variable(name)) or getattr(cls, name)).strip()
            if not (value.isdecimal() and len(value) < 19 and int(value) > 0):
                raise UserError(f"{_variable(name)} is {value!r}; give a whole number above 0")
            limits[name] = int(value)
        return cls(**limits)

    def refusal(self, name: str, place: str, cure: str = "correct the file") -> TableError:
        """The error for what is over the limit `name` at `place`."""
        what = {
            "cell_characters": "a cell has over {:,} characters",
            "row_characters": "the row has over {:,} characters",
            "columns": "there are over {:,} columns",
            "workbook_mb": "the workbook unpacks to over {:,} MB",
            "json_mb": "the JSON document has over {:,} MB",
        }[name].format(getattr(self, name))
        return TableError(f"{place}: {what}; {cure}, or raise --max-{name.replace('_', '-')} ({_variable(name)})")

    def check_row(self, cells: Any, place: str) -> None:
        """Refuse a row that is over a limit. `cells` is a list or an object, and may hold further ones."""
        if len(cells) > self.columns:
            raise self.refusal("columns", place)
        level, characters = [cells], 0
        for _ in range(DEEPEST):
            values = [value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer)]
            sizes = [len(value) for value in values if isinstance(value, str | bytes)]
            characters += sum(sizes)
            if max(sizes, default=0) > self.cell_characters:
                raise self.refusal("cell_characters", place)
            if characters > self.row_characters:
                raise self.refusal("row_characters", place)
            if not (level := [value for value in values if isinstance(value, dict | list | tuple) and value]):
                return
        raise TableError(f"{place}: lists or objects lie over {DEEPEST} deep in each other; correct the file")

    def could_be_over(self, characters: int, cells: int) -> bool:
        """Whether a flat row of this size needs `check_row`. Few do, so this keeps reading fast."""
        return characters > self.cell_characters or characters > self.row_characters or cells > self.columns


@dataclass(frozen=True)
class TableOptions:
    """A column is a name or a position counted from 1. Left at None, a column or the format is worked out.

    `label_column` names several columns if each label has its own.
    """

    text_column: str | None = None
    label_column: str | Sequence[str] | None = None
    header: bool = True
    format: Format | None = None
    encoding: str | None = None
    limits: FileLimits = field(default_factory=FileLimits.configured)

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label_column,) if isinstance(self.label_column, str) else tuple(self.label_column or ())


def _variable(name: str) -> str:
    return f"MC2F_MAX_{name.upper()}"
