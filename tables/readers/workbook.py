"""Excel and OpenDocument workbooks."""

import io
import json
import pickle
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from mc2f.tables.contents import Table, TableError
from mc2f.tables.names import fold
from mc2f.tables.readers.headers import HEADER_SEARCH_ROWS, Line, grid_table, names_a_column
from mc2f.tables.sources import Source
from mc2f.tables.table_options import MEGABYTE, TableOptions

_READER = Path(__file__).with_name("sheets.py")
# The reading process gets a base of memory, and more for each unpacked byte. A sheet needs more than that only if its
# cells lie far apart, or if thousands of them repeat one huge text.
_BASE_MEMORY = 1000 * MEGABYTE
_MEMORY_A_BYTE = 12
_OUT_OF_MEMORY = re.compile("MemoryError|allocat|Cell limit exceeded|capacity overflow")
_STRAY_CELL = "a stray cell far from the table; delete any such cell, which Ctrl+End finds, or save the table as .csv"
_ZIP_FILE = b"PK"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # how an .xls starts, and any workbook that has a password
_BYTES_A_CHARACTER = 10  # at most, as in &#1114111;


def read_workbook(source: Source, options: TableOptions) -> Table:
    """One sheet, which is held in memory while it is read."""
    book = _Book(source)
    visible = dict(_unpickled(book.read(None)))
    name = _choose_sheet(book, visible, options)
    notes = (f"{source.name}: reading the sheet {name!r}",) if len(visible) > 1 else ()

    def rows() -> Iterator[Line]:
        return _unpickled(_latest_sheet(source, name, source.stamp()))

    margin, end = sys.maxsize, 0  # empty columns at the left are no part of the table
    for number, cells in rows():
        if source.limits.could_be_over(sum(len(cell) for cell in cells if isinstance(cell, str)), len(cells)):
            source.limits.check_row(cells, f"{source.name}, row {number}")
        margin = min(margin, next(place for place, cell in enumerate(cells) if cell is not None))
        end = max(end, len(cells))

    def lines() -> Iterator[Line]:
        return ((number, cells[margin:]) for number, cells in rows())

    table = grid_table(source.name, "row", lines, options, width=max(end - margin, 0))
    return replace(table, notes=(*notes, *table.notes))


class _Book:
    """A workbook's bytes. One that is over a limit is refused before any of it is parsed."""

    def __init__(self, source: Source) -> None:
        most = source.limits.workbook_mb * MEGABYTE
        if source.is_over(most):
            raise _too_large(source)
        with source.binary() as stream:
            self.source, self._content = source, stream.read()
        self._unpacked_bytes = len(self._content)
        if not self._content.startswith(_ZIP_FILE):
            return
        try:
            with ZipFile(io.BytesIO(self._content)) as archive:
                self._unpacked_bytes = sum(part.file_size for part in archive.infolist())
                if self._unpacked_bytes > most:
                    raise _too_large(source)
                for part in archive.namelist():
                    _check_part(source, archive, part)
        except TableError:
            raise
        except (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError) as error:
            raise self._unreadable(str(error)) from None

    def read(self, sheet: str | None, most_rows: int | None = None) -> bytes:
        """The pickled rows of a `sheet` or, without one, each sheet's name and whether it is visible."""
        request = [_BASE_MEMORY + _MEMORY_A_BYTE * self._unpacked_bytes, sheet, most_rows]
        command = [sys.executable, "-P", str(_READER), json.dumps(request)]
        done = subprocess.run(command, input=self._content, capture_output=True, check=False)
        if not done.returncode:
            return done.stdout
        if _OUT_OF_MEMORY.search(message := done.stderr.decode(errors="replace")):
            raise TableError(f"{self.source.name} does not fit in memory, as with {_STRAY_CELL}")
        if self._content.startswith(_ZIP_FILE) and "Cannot detect" in message:  # all that calamine says of a huge .ods
            raise TableError(f"{self.source.name} is damaged, is no workbook, or has {_STRAY_CELL}")
        raise self._unreadable(message.strip().rpartition("\n")[2].partition(": ")[2] or "it is damaged")

    def _unreadable(self, cause: str) -> TableError:
        cure = "save it again without a password" if self._content.startswith(_COMPOUND_FILE) else "save it again"
        return TableError(
            f"{self.source.name} cannot be read as a workbook ({' '.join(cause.split())[:200]}); {cure}, "
            "or pass --format if it is another kind of file"
        )


@lru_cache(maxsize=1)
def _latest_sheet(source: Source, name: str, stamp: object) -> bytes:
    """A table is read several times over. `stamp` makes sure that a file which has changed is read anew."""
    return _Book(source).read(name)


def _unpickled(content: bytes) -> Iterator[Any]:
    stream = io.BytesIO(content)
    while stream.tell() < len(content):
        yield pickle.load(stream)


def _check_part(source: Source, archive: ZipFile, name: str) -> None:
    """Unpack a part piece by piece, which also checks its stated size, and refuse a huge text in its XML."""
    since_tag = 0
    with archive.open(name) as part:
        for block in iter(partial(part.read, MEGABYTE), b""):
            tag = block.rfind(b"<")
            since_tag = since_tag + len(block) if tag < 0 else len(block) - tag
            if name.endswith(".xml") and since_tag > _BYTES_A_CHARACTER * source.limits.cell_characters + 100:
                raise source.limits.refusal("cell_characters", f"{source.name}, in its part {name!r}")


def _too_large(source: Source) -> TableError:
    return source.limits.refusal("workbook_mb", source.name, "save it as CSV")


def _choose_sheet(book: _Book, is_visible: dict[str, bool], options: TableOptions) -> str:
    source = book.source
    if source.sheet is not None:
        candidates = list(is_visible)
        chosen = [name for name in candidates if fold(name) == fold(source.sheet)]
    else:
        visible = [name for name in is_visible if is_visible[name]]
        if len(visible) == 1:
            return visible[0]
        tops = {name: list(_unpickled(book.read(name, HEADER_SEARCH_ROWS))) for name in visible}
        candidates = [name for name in visible if tops[name]] or visible[:1]
        headed = [name for name in candidates if any(names_a_column(cells, options) for _, cells in tops[name])]
        chosen = headed or candidates
    if len(chosen) != 1:
        listed = ", ".join(map(repr, candidates))
        raise TableError(f"{source.path} has the sheets {listed}; name one of them, as in '{source.path}#SHEET'")
    return chosen[0]
