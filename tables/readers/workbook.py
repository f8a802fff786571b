"""Excel and OpenDocument workbooks."""

import io
import json
import pickle
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self
from zipfile import BadZipFile, ZipFile, is_zipfile

from mc2f.tables.limits import MEGABYTE
from mc2f.tables.names import fold
from mc2f.tables.options import TableOptions
from mc2f.tables.readers import sheets
from mc2f.tables.readers.grid import HEADER_SEARCH_ROWS, Line, grid_table, names_a_column
from mc2f.tables.sources import Source
from mc2f.tables.table import Table, TableError

# The reading process gets a base of memory, and more for each unpacked byte. Where a sheet needs more than that, its
# cells lie far apart. An .xlsx is then read row by row. Other formats have no such reader, so they get a larger base.
_BASE_MEMORY = {True: 250 * MEGABYTE, False: 1000 * MEGABYTE}
_MEMORY_A_BYTE = 12
_OUT_OF_MEMORY = re.compile("MemoryError|allocat|Cell limit exceeded|capacity overflow")
_STRAY_CELL = "a stray cell far from the table; delete any such cell, or save the sheet as .xlsx or .csv"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # how an .xls starts, and any workbook that has a password
_BYTES_A_CHARACTER = 10  # at most, as in &#1114111;


def read_workbook(source: Source, options: TableOptions) -> Table:
    """One sheet, which is held in memory while it is read."""
    book = _Book.open(source)
    visible = book.sheets()
    name = _choose_sheet(book, visible, options)
    notes = (f"{source.name}: reading the sheet {name!r}",) if len(visible) > 1 else ()

    def sheet() -> _Sheet:
        return _latest_sheet(source, name, source.stamp())

    table = grid_table(source.name, "row", lambda: sheet().lines(), options, width=sheet().width)
    return replace(table, notes=(*notes, *table.notes))


@dataclass(frozen=True)
class _Sheet:
    """The pickled rows. `margin` counts the empty columns at the left, which are no part of the table."""

    pickled: bytes
    margin: int = 0
    width: int = 0

    def batches(self) -> Iterator[Any]:
        stream = io.BytesIO(self.pickled)
        while stream.tell() < len(self.pickled):
            yield pickle.load(stream)

    def lines(self) -> Iterator[Line]:
        return ((number, cells[self.margin :]) for batch in self.batches() for number, cells in batch)


@dataclass(frozen=True)
class _Book:
    source: Source
    content: bytes
    unpacked_bytes: int
    is_xlsx: bool

    @classmethod
    def open(cls, source: Source) -> Self:
        """Refuse a workbook that is over a limit, before any of it is parsed."""
        most = source.limits.workbook_mb * MEGABYTE
        if source.is_over(most):
            raise _too_large(source)
        with source.binary() as stream:
            content = stream.read()
        try:
            if not (content.startswith(b"PK") and is_zipfile(io.BytesIO(content))):
                return cls(source, content, len(content), is_xlsx=False)
            with ZipFile(io.BytesIO(content)) as archive:
                if (size := sum(part.file_size for part in archive.infolist())) > most:
                    raise _too_large(source)
                for part in archive.namelist():
                    _check_part(source, archive, part)
                return cls(source, content, size, is_xlsx="xl/workbook.xml" in archive.namelist())
        except TableError:
            raise
        except (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError) as error:
            raise _unreadable(source, str(error)) from None

    def sheets(self) -> dict[str, bool]:
        if (done := self._run(None)).returncode:
            raise self._failure(done.stderr)
        return dict(pickle.loads(done.stdout))

    def sheet(self, name: str, most_rows: int | None = None) -> _Sheet:
        done, limits = self._run(name, most_rows), self.source.limits
        if done.returncode and self.is_xlsx and _OUT_OF_MEMORY.search(done.stderr.decode(errors="replace")):
            done = self._run(name, most_rows, sparse=True)
        if done.returncode:
            raise self._failure(done.stderr)
        margin, end = sys.maxsize, 0
        for batch in _Sheet(done.stdout).batches():
            if batch is None:
                raise _too_large(self.source)
            for number, cells in batch:
                if limits.could_be_over(sum(len(cell) for cell in cells if isinstance(cell, str)), len(cells)):
                    limits.check_row(cells, f"{self.source.name}, row {number}")
                first = next(place for place, cell in enumerate(cells) if cell is not None)
                margin, end = min(margin, first), max(end, len(cells))
        return _Sheet(done.stdout, margin, max(end - margin, 0))

    def _run(
        self, sheet: str | None, most_rows: int | None = None, *, sparse: bool = False
    ) -> subprocess.CompletedProcess[bytes]:
        request = {
            "memory": _BASE_MEMORY[self.is_xlsx and not sparse] + _MEMORY_A_BYTE * self.unpacked_bytes,
            "sheet": sheet,
            "sparse": sparse,
            "most_rows": most_rows,
            "most_characters": self.source.limits.workbook_mb * MEGABYTE,
        }
        command = [sys.executable, "-P", sheets.__file__, json.dumps(request)]
        return subprocess.run(command, input=self.content, capture_output=True, check=False)

    def _failure(self, stderr: bytes) -> TableError:
        """calamine gives the cause for an .xlsx. For the other formats it often says only that it knows none."""
        if _OUT_OF_MEMORY.search(message := stderr.decode(errors="replace")):
            return TableError(f"{self.source.name} does not fit in memory, as with {_STRAY_CELL}")
        if self.content.startswith(b"PK") and is_zipfile(io.BytesIO(self.content)) and not self.is_xlsx:
            return TableError(f"{self.source.name} is damaged, is no workbook, or has {_STRAY_CELL}")
        cause = message.strip().rpartition("\n")[2].partition(": ")[2] or "it is damaged"
        return _unreadable(self.source, cause, locked=self.content.startswith(_COMPOUND_FILE))


@lru_cache(maxsize=1)
def _latest_sheet(source: Source, name: str, stamp: object) -> _Sheet:
    """A table is read several times over. `stamp` makes sure that a file which has changed is read anew."""
    return _Book.open(source).sheet(name)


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


def _unreadable(source: Source, cause: str, *, locked: bool = False) -> TableError:
    cure = "save it again without a password" if locked else "save it again"
    return TableError(
        f"{source.name} cannot be read as a workbook ({' '.join(cause.split())[:200]}); {cure}, "
        "or pass --format if it is another kind of file"
    )


def _choose_sheet(book: _Book, is_visible: dict[str, bool], options: TableOptions) -> str:
    source = book.source
    if source.sheet is not None:
        candidates = list(is_visible)
        chosen = [name for name in candidates if fold(name) == fold(source.sheet)]
    else:
        visible = [name for name in is_visible if is_visible[name]]
        if len(visible) == 1:
            return visible[0]
        tops = {name: list(book.sheet(name, HEADER_SEARCH_ROWS).lines()) for name in visible}
        candidates = [name for name in visible if tops[name]] or visible[:1]
        headed = [name for name in candidates if any(names_a_column(cells, options) for _, cells in tops[name])]
        chosen = headed or candidates
    if len(chosen) != 1:
        listed = ", ".join(map(repr, candidates))
        raise TableError(f"{source.path} has the sheets {listed}; name one of them, as in '{source.path}#SHEET'")
    return chosen[0]
