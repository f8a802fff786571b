"""A program that reads one sheet of the workbook on its standard input, and pickles the rows to its standard output.

It runs as a process of its own, with a cap on its memory. calamine is fast, but it fills the whole rectangle between a
sheet's outermost cells, and it aborts when memory runs out. This file imports nothing of mc2f, so it starts quickly.
"""

import io
import json
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from typing import Any

Row = tuple[int, Sequence[Any]]

_CHARACTERS_A_BATCH = 2**20


def visible_sheets(book: io.BytesIO) -> dict[str, bool]:
    """The worksheets' names, and whether each is visible."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = CalamineWorkbook.from_filelike(book).sheets_metadata
    return {
        each.name: each.visible == SheetVisibleEnum.Visible for each in sheets if each.typ == SheetTypeEnum.WorkSheet
    }


def dense_rows(book: io.BytesIO, name: str) -> Iterator[Row]:
    from python_calamine import CalamineWorkbook

    sheet = CalamineWorkbook.from_filelike(book).get_sheet_by_name(name)
    if sheet.start is not None:
        margin = [""] * sheet.start[1]
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if cells.count("") < len(cells):
                yield number, [*margin, *cells]


def sparse_rows(book: io.BytesIO, name: str) -> Iterator[Row]:
    """The same values from openpyxl, which reads only .xlsx and is ten times slower, but holds one row at a time."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> Any:
        if isinstance(cell.value, str):
            return "" if cell.data_type == "e" else unescape(cell.value) if "_x" in cell.value else cell.value
        return cell.value.date() if isinstance(cell.value, datetime) and cell.value.time() == time() else cell.value

    sheet = load_workbook(book, read_only=True, data_only=True, keep_links=False)[name]
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if cells:
            yield number, list(map(value, cells))


def _plain(cell: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as an empty text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell


def _batches(rows: Iterator[Row], most_characters: int) -> Iterator[list[Row] | None]:
    """Lists of rows, without their empty ends. None says that the cells hold more than `most_characters`."""
    batch: list[Row] = []
    characters = sent = 0
    for number, cells in rows:
        values = list(map(_plain, cells))
        while values and values[-1] is None:
            values.pop()
        characters += sum(len(value) if isinstance(value, str) else 1 for value in values)
        if characters > most_characters:
            yield None
            return
        if values:
            batch.append((number, values))
        if characters - sent > _CHARACTERS_A_BATCH:
            yield batch
            batch, sent = [], characters
    yield batch


def _send(value: object) -> None:
    pickle.dump(value, sys.stdout.buffer)


def _main(memory: int, sheet: str | None, sparse: bool, most_rows: int | None, most_characters: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # not every system has this cap, and a lower one stays
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    book = io.BytesIO(sys.stdin.buffer.read())
    if sheet is None:
        _send(visible_sheets(book))
    elif sparse:
        # A workbook stores a text once, however many cells hold it. So does this list, until it is sent.
        batches = list(_batches(islice(sparse_rows(book, sheet), most_rows), most_characters))
        for batch in [None] if None in batches else batches:
            _send(batch)
    else:
        for batch in _batches(islice(dense_rows(book, sheet), most_rows), most_characters):
            _send(batch)


if __name__ == "__main__":
    _main(**json.loads(sys.argv[1]))
