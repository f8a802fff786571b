"""The rows to re-score, which are read afresh for each pass and never held whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import file_digest, sha256
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from mc2f.common.progress import progress, say
from mc2f.tables import TableError, TableOptions
from mc2f.tables.columns import Columns
from mc2f.tables.dataset import text_of
from mc2f.tables.readers import open_table
from mc2f.tables.shape import Column, Shape
from mc2f.tables.sources import Listing
from mc2f.tables.table import SAMPLE_ROWS, Table

CHUNK_ROWS = 1024
_CHUNK_CHARACTERS = 250_000


class Entry(NamedTuple):
    """A row's cells, and its text or else the reason why it has none to score."""

    cells: dict[str, Any]
    text: str
    problem: str | None


class Chunk(NamedTuple):
    number: int
    entries: list[Entry]


@dataclass(frozen=True)
class Inputs:
    """Each table with its text column. `digest` is a hash of the files' bytes."""

    tables: list[tuple[Table, str]]
    shape: Shape
    digest: str
    most_characters: int
    stamps: dict[Path, tuple[int, int]]

    @classmethod
    def survey(cls, listing: Listing, options: TableOptions, most_characters: int) -> Self:
        """Read everything once, so that a fault in a file shows before any scoring."""
        tables: list[tuple[Table, str]] = []
        shape, digest, column = Shape(), sha256(), None
        stamps = {source.path: _stamp(source.path) for source in listing.sources if source.spool is None}
        for note in listing.notes:
            say(note)
        with progress("Reading", None) as advance:
            for source in listing.sources:
                table = open_table(source, options)
                if not (sample := list(islice(table.records(), SAMPLE_ROWS))):
                    continue
                earlier, column = column, Columns.of(table, sample).text(options.text_column, earlier=column)
                for note in (*table.notes, *[f"{table.name}: text from {column!r}"] * (column != earlier)):
                    say(note)
                tables.append((table, column))
                shape.columns |= {name: Column() for name in table.columns if name not in shape.columns}
                for record in table.records():
                    shape.add(record.cells, table.types)
                    if shape.rows % CHUNK_ROWS == 0:
                        advance(CHUNK_ROWS)
                shape.columns = {
                    name: seen for name, seen in shape.columns.items() if seen.declared or name not in table.unnamed
                }
                with source.binary() as stream:
                    digest.update(file_digest(stream, "sha256").digest() + ascii((source.sheet, column)).encode())  # type: ignore[call-overload]
        if not tables:
            raise TableError("the input has no rows; check that the export worked")
        return cls(tables, shape, digest.hexdigest(), most_characters, stamps)

    def touched(self) -> bool:
        """Whether a file has been written to since the survey."""
        return any(_stamp(path) != stamp for path, stamp in self.stamps.items())

    def entries(self) -> Iterator[Entry]:
        for table, column in self.tables:
            for record in table.records():
                try:
                    text = text_of(record, column)
                except TableError as error:
                    yield Entry(record.cells, "", str(error))
                    continue
                if len(text) > self.most_characters:
                    yield Entry(record.cells, "", f"the text is over --max-text-characters, {self.most_characters}")
                else:
                    yield Entry(record.cells, text, None)

    def chunks(self) -> Iterator[Chunk]:
        chunk, characters = Chunk(0, []), 0
        for entry in self.entries():
            chunk.entries.append(entry)
            characters += len(entry.text)
            if len(chunk.entries) == CHUNK_ROWS or characters >= _CHUNK_CHARACTERS:
                yield chunk
                chunk, characters = Chunk(chunk.number + 1, []), 0
        if chunk.entries:
            yield chunk


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
