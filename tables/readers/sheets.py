"""A program that reads the workbook on its standard input, and pickles a sheet's rows to its standard output.

It runs as a process of its own, with a cap on its memory. calamine is fast, but it fills the whole rectangle between a
sheet's outermost cells, and it aborts when memory runs out. This file imports nothing of mc2f, so it starts quickly.
"""

import io
import json
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def _sheets(book: CalamineWorkbook) -> Iterator[tuple[str, bool]]:
    """Each worksheet's name, and whether it is visible."""
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet:
            yield sheet.name, sheet.visible == SheetVisibleEnum.Visible


def _rows(book: CalamineWorkbook, name: str) -> Iterator[tuple[int, list[Any]]]:
    """The number and the cells of each row that holds any, without its empty end."""
    sheet = book.get_sheet_by_name(name)
    for number, cells in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        if cells.count("") < len(cells):
            while cells[-1] == "":
                cells.pop()
            yield number, list(map(_plain, cells))


def _plain(cell: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as an empty text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell


def _main(memory: int, sheet: str | None, most_rows: int | None) -> None:
    with suppress(ImportError, ValueError, OSError):  # not every system has this cap, and a lower one stays
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    for item in _sheets(book) if sheet is None else islice(_rows(book, sheet), most_rows):
        pickle.dump(item, sys.stdout.buffer)


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
