"""How large the parts of a file may be. A small file can unpack to gigabytes, so each reader stops at these."""

import os
from dataclasses import dataclass, fields
from typing import Any, Self

from mc2f.common.errors import UserError
from mc2f.tables.table import TableError

MEGABYTE = 10**6
DEEPEST = 100  # lists and objects inside each other; Python cannot print some that it can parse


@dataclass(frozen=True)
class FileLimits:
    """Each is set by a flag such as `--max-cell-characters`, or by a variable such as `MC2F_MAX_CELL_CHARACTERS`."""

    cell_characters: int = 10_000_000
    row_characters: int = 20_000_000
    columns: int = 16_384
    workbook_mb: int = 1000
    json_mb: int = 250

    @classmethod
    def configured(cls, **given: int | None) -> Self:
        """The limits that are `given`, then those of the environment, then the defaults."""
        limits = {}
        for name in (field.name for field in fields(cls)):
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


def _variable(name: str) -> str:
    return f"MC2F_MAX_{name.upper()}"
