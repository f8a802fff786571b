"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mc2f.tables.names import fold
from mc2f.tables.options import TableOptions
from mc2f.tables.readers.grid import HEADER_SEARCH_ROWS, Line, grid_table, names_a_column
from mc2f.tables.sources import Source
from mc2f.tables.table import Table, TableError


def read_workbook(source: Source, options: TableOptions) -> Table:
    """One sheet, which is held in memory while it is read."""
    with _opened(source) as book:
        sheet = _choose_sheet(source, book, options)
        notes = (f"{source.name}: reading the sheet {sheet!r}",) if len(book.sheet_names) > 1 else ()

    def lines() -> Iterator[Line]:
        with _opened(source) as book:
            yield from _lines(book, sheet)

    table = grid_table(source.name, "row", lines, options)
    return replace(table, notes=(*notes, *table.notes))


@contextmanager
def _opened(source: Source) -> Iterator[CalamineWorkbook]:
    try:
        with source.binary() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        yield book
    except CalamineError as error:
        raise TableError(
            f"{source.name} cannot be read as a workbook ({error}); save it again without a password, "
            "or pass --format if it is another kind of file"
        ) from None


def _lines(book: CalamineWorkbook, name: str) -> Iterator[Line]:
    sheet = book.get_sheet_by_name(name)
    if sheet.start is not None:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield number, [_value(cell) for cell in cells]


def _value(cell: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as an empty text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell


def _choose_sheet(source: Source, book: CalamineWorkbook, options: TableOptions) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if source.sheet is not None:
        candidates = [sheet.name for sheet in sheets]
        chosen = [name for name in candidates if fold(name) == fold(source.sheet)]
    else:
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(visible) == 1:
            return visible[0]
        tops = {name: list(islice(_lines(book, name), HEADER_SEARCH_ROWS)) for name in visible}
        candidates = [name for name in visible if tops[name]] or visible[:1]
        headed = [name for name in candidates if any(names_a_column(cells, options) for _, cells in tops[name])]
        chosen = headed or candidates
    if len(chosen) != 1:
        listed = ", ".join(map(repr, candidates))
        raise TableError(f"{source.path} has the sheets {listed}; name one of them, as in '{source.path}#SHEET'")
    return chosen[0]
