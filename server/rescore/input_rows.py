"""The rows to re-score, which are read afresh for each pass and never held whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import file_digest, sha256
from typing import Any, NamedTuple, Self

from mc2f.common.checkpoints import digest
from mc2f.common.errors import UserError
from mc2f.common.progress import Advance, progress, say
from mc2f.tables import FileLimits, TableError, TableOptions
from mc2f.tables.columns import Columns
from mc2f.tables.contents import Table, size_of
from mc2f.tables.dataset import text_of
from mc2f.tables.readers import open_table
from mc2f.tables.sources import Listing, Source
from mc2f.tables.writing import Column, Shape

CHUNK_ROWS = 1024
_CHUNK_CHARACTERS = 250_000
_CHUNK_SIZE = 20_000_000  # the characters in all its cells


class Entry(NamedTuple):
    """A row's cells, and its text or else the reason why it has none to score."""

    cells: dict[str, Any]
    text: str
    problem: str | None


class Chunk(NamedTuple):
    """Rows that are scored and saved together. `first_row` counts from 1, through all the input."""

    first_row: int
    entries: list[Entry]

    def name(self) -> str:
        """What its scores are saved under. It holds a hash of the texts, so no other texts can get those scores."""
        return f"{self.first_row}-{digest([entry.text for entry in self.entries])}"


@dataclass(frozen=True)
class Inputs:
    """Each table with its text column. `digest` is a hash of the files' bytes, and `stamps` show a later write."""

    tables: list[tuple[Table, str]]
    shape: Shape
    digest: str
    most_characters: int
    stamps: dict[Source, tuple[int, ...]]

    @classmethod
    def survey(cls, listing: Listing, options: TableOptions, most_characters: int) -> Self:
        """Read everything in `listing` once, so that a fault in a file shows before any scoring."""
        tables: list[tuple[Table, str]] = []
        shape, checksum, column = Shape(), sha256(), None
        stamps = {source: source.stamp() for source in listing.sources}
        for note in listing.notes:
            say(note)
        with progress("Reading", None) as advance:
            for source in listing.sources:
                table = open_table(source, options)
                if not (sample := table.sample()):
                    continue
                earlier, column = column, Columns.of(table, sample).text(options.text_column, earlier=column)
                for note in (*table.notes, *[f"{table.name}: text from {column!r}"] * (column != earlier)):
                    say(note)
                tables.append((table, column))
                _measure(table, shape, options.limits, advance)
                with source.binary() as stream:
                    checksum.update(file_digest(stream, "sha256").digest() + ascii((source.sheet, column)).encode())  # type: ignore[call-overload]
        if not tables:
            raise TableError("the input has no rows; check that the export worked")
        return cls(tables, shape, checksum.hexdigest(), most_characters, stamps)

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
        """All the rows. Raises `UserError` if they are no longer those that were surveyed."""
        chunk, characters, size = Chunk(1, []), 0, 0
        self._check_unchanged()
        for entry in self.entries():
            chunk.entries.append(entry)
            characters, size = characters + len(entry.text), size + size_of(entry.cells.values())
            if len(chunk.entries) == CHUNK_ROWS or characters >= _CHUNK_CHARACTERS or size >= _CHUNK_SIZE:
                yield chunk
                chunk, characters, size = Chunk(chunk.first_row + len(chunk.entries), []), 0, 0
        self._check_unchanged()
        if chunk.first_row + len(chunk.entries) != self.shape.rows + 1:
            raise changed_input()
        if chunk.entries:
            yield chunk

    def _check_unchanged(self) -> None:
        if any(source.stamp() != stamp for source, stamp in self.stamps.items()):
            raise changed_input()


def changed_input() -> UserError:
    return UserError("the input changed while it was being scored; let it settle, and run again with --overwrite")


def _measure(table: Table, shape: Shape, limits: FileLimits, advance: Advance) -> None:
    """Add a table's rows and columns to `shape`. A column without a name or a value is left out."""
    shape.columns |= {name: Column() for name in table.columns if name not in shape.columns}
    for record in table.records():
        shape.add(record.cells, table.types)
        if len(shape.columns) > limits.columns:  # each JSON row can bring new ones
            raise limits.refusal("columns", table.place(record))
        if shape.rows % CHUNK_ROWS == 0:
            advance(CHUNK_ROWS)
    shape.columns = {name: seen for name, seen in shape.columns.items() if seen.declared or name not in table.unnamed}
