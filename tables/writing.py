"""Writing rows as CSV, TSV, JSON Lines, Parquet or Excel, in bounded memory."""

import csv
import gzip
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

from mc2f.tables.contents import TableError, as_json, as_text
from mc2f.tables.sources import format_of
from mc2f.tables.table_options import Format

Rows = Iterable[Mapping[str, Any]]

_TEXT_FORMATS = (Format.CSV, Format.TSV, Format.JSONL)
_FORMULA = re.compile(r"\s*[=+@\-\uff1d\uff0b\uff20\uff0d]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_EXCEL_LIMITS = {"rows": 2**20 - 1, "columns": 2**14, "characters in a cell": 2**15 - 1}
_EXACT_IN_A_SPREADSHEET = 10**15
_ROW_GROUP_CHARACTERS = 2**24


@dataclass
class Column:
    """`kinds` are its values' Python types, and `declared` the Arrow types that its files give it (None for none)."""

    kinds: set[type] = field(default_factory=set)
    declared: set[Any] = field(default_factory=set)
    largest_integer: int = 0


@dataclass
class Shape:
    """What a writer has to know about all the rows before it writes the first."""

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


def defused(cell: str) -> str:
    """A spreadsheet that opens a CSV file runs a cell that starts like a formula. An apostrophe keeps it text."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


@dataclass(frozen=True)
class Output:
    """A file to write, whose kind shows in its ending. `verbatim` leaves the cells of a CSV or TSV as they are."""

    path: Path
    verbatim: bool = False

    def __post_init__(self) -> None:
        if self.format not in _TEXT_FORMATS and self.path.suffix.lower() not in {".parquet", ".pq", ".xlsx"}:
            raise TableError(f"cannot write {self.path}; end its name in .csv, .tsv, .jsonl, .parquet or .xlsx")
        if self.path.is_dir():
            raise TableError(f"{self.path} is a folder; name a file")

    @property
    def format(self) -> Format | None:
        return format_of(self.path)

    def sibling(self, word: str) -> Path:
        """A path beside this one: with the `word` changes, scored.csv.gz gives scored.changes.csv.gz."""
        ending = "".join(self.path.suffixes[-2:]) if self.path.suffix.lower() == ".gz" else self.path.suffix
        return self.path.with_name(f"{self.path.name.removesuffix(ending)}.{word}{ending}")

    def check(self, shape: Shape) -> None:
        sizes = shape.rows, len(shape.columns), shape.longest_cell
        for (what, limit), size in zip(_EXCEL_LIMITS.items(), sizes, strict=True):
            if self.format is Format.EXCEL and size > limit:
                raise TableError(f"a workbook holds {limit:,} {what}, and this needs {size:,}; write .parquet or .csv")

    def write(self, rows: Rows, shape: Shape, folder: Path) -> Path:
        """Write the file under its own name in `folder`, which also takes any scratch files."""
        path = folder / self.path.name
        if self.format is Format.EXCEL:
            _write_workbook(path, rows, shape)
        elif self.format is Format.PARQUET:
            _write_parquet(path, rows, shape)
        else:
            opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
            with opener(path, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file:
                self._write_text(file, rows, list(shape.columns))
        return path

    def _write_text(self, file: IO[str], rows: Rows, names: list[str]) -> None:
        if self.format is Format.JSONL:
            return file.writelines(f"{as_json(row)}\n" for row in rows)
        guard = str if self.verbatim else defused
        writer = csv.writer(file, delimiter="\t" if self.format is Format.TSV else ",")
        writer.writerow(map(guard, names))
        return writer.writerows([guard(as_text(row.get(name))) for name in names] for row in rows)


def _unicode(value: Any) -> str:
    """Text that can be stored: JSON can bring half of a character."""
    return as_text(value).encode(errors="backslashreplace").decode()


def _write_workbook(path: Path, rows: Rows, shape: Shape) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    book = Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": shape.rows > 200_000})
    sheet, names = book.add_worksheet(), list(shape.columns)
    dates = {
        date: book.add_format({"num_format": "yyyy-mm-dd"}),
        datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(names) - 1, 18)
    for number, row in enumerate(row for part in ([dict(zip(names, names, strict=True))], rows) for row in part):
        for place, value in enumerate(map(row.get, names)):
            if isinstance(value, bool):
                sheet.write_boolean(number, place, value)
            elif (isinstance(value, float) and math.isfinite(value)) or (
                isinstance(value, int) and abs(value) < _EXACT_IN_A_SPREADSHEET
            ):
                sheet.write_number(number, place, value)
            elif isinstance(value, date) and value.year > 1900 and not getattr(value, "tzinfo", None):
                sheet.write_datetime(number, place, value, dates[datetime if isinstance(value, datetime) else date])
            elif (text := _unicode(value)).startswith("<r>") and text.endswith("</r>"):
                sheet.write_rich_string(number, place, text[0], text[1], text[2:])  # else it is taken for markup
            elif text:
                sheet.write_string(number, place, text)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None


def _write_parquet(path: Path, rows: Rows, shape: Shape) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    types = {name: _arrow_type(column) for name, column in shape.columns.items()}
    schema = pyarrow.schema([(_unicode(name), kind) for name, kind in types.items()])
    size, remaining = min(20_000, _ROW_GROUP_CHARACTERS // (shape.longest_cell + 1) + 100), iter(rows)
    with ParquetWriter(path, schema) as writer:
        while group := list(islice(remaining, size)):
            columns = [[row.get(name) for row in group] for name in types]
            for values, kind in zip(columns, types.values(), strict=True):
                if kind == pyarrow.string():
                    values[:] = [None if value is None else _unicode(value) for value in values]
            writer.write_table(pyarrow.table(columns, schema=schema))


def _arrow_type(column: Column) -> Any:
    """The type that the input declared, or one that holds every value exactly; failing both, text."""
    import pyarrow

    if len(column.declared) == 1 and None not in column.declared:
        return next(iter(column.declared))
    if column.kinds == {int} and column.largest_integer < 2**63:
        return pyarrow.int64()
    if float in column.kinds and column.kinds <= {int, float} and column.largest_integer <= 2**53:
        return pyarrow.float64()
    plain = {bool: pyarrow.bool_(), date: pyarrow.date32(), datetime: pyarrow.timestamp("us"), bytes: pyarrow.binary()}
    return next((kind for python, kind in plain.items() if column.kinds == {python}), pyarrow.string())
