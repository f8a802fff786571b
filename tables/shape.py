"""What a writer has to know about all the rows before it writes the first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mc2f.tables.cells import as_text

EXACT_IN_A_SPREADSHEET = 10**15


@dataclass
class Column:
    """`kinds` are its values' Python types, and `declared` the Arrow types that its files give it (None for none)."""

    kinds: set[type] = field(default_factory=set)
    declared: set[Any] = field(default_factory=set)
    largest_integer: int = 0


@dataclass
class Shape:
    columns: dict[str, Column] = field(default_factory=dict)
    rows: int = 0
    longest_cell: int = 0

    def add(self, cells: Mapping[str, Any], types: Mapping[str, Any]) -> None:
        self.rows += 1
        for name, value in cells.items():
            column = self.columns.get(name) or self.columns.setdefault(name, Column())
            column.declared.add(types.get(name))
            if value is not None:
                column.kinds.add(type(value))
            if isinstance(value, int):
                column.largest_integer = max(column.largest_integer, abs(value))
            elif isinstance(value, str | bytes | list | dict):
                self.longest_cell = max(self.longest_cell, len(as_text(value)))
