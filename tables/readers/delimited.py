"""CSV, TSV and plain lines.

The dialect is worked out here, with the header's help. Libraries that look only at the pattern of separators and
quotes are misled by prose, and by titles above the table.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Final

from mc2f.tables.contents import Record, Table, TableError, first_rows
from mc2f.tables.readers.headers import HEADER_SEARCH_ROWS, Line, grid_table, names_a_column
from mc2f.tables.sources import Source
from mc2f.tables.table_options import Format, TableOptions

_SEPARATORS = {Format.CSV: ",;\t|", Format.TSV: "\t,;|"}
_CELLS_TO_JUDGE_BY = 100_000
_NO_SEPARATOR = "\x1f"
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)


class _EndlessRow(csv.Error):
    """A quoted cell has run on over many lines, past the limit for a row."""


@dataclass(frozen=True)
class _Dialect:
    separator: str
    spaced: bool = False
    quoted: bool = True

    def parse(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        quoting: Final = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.spaced, quoting=quoting, strict=strict)


def read_delimited(source: Source, options: TableOptions) -> Table:
    csv.field_size_limit(2**31 - 1)  # the limits are checked here, where the place is known
    head = _head(source)
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    skip = 1 if hint else 0
    try:
        dialect = _dialect(source, head[skip:], hint[1] if hint else None, options)
    except csv.Error:
        raise _misquoted(source, "near its start") from None
    return grid_table(source.name, "line", lambda: _lines(source, dialect, skip), options)


def read_lines(source: Source, options: TableOptions) -> Table:
    """A text on each line, and no header."""
    head = [line for line in _head(source) if line.strip()]
    if options.format is None and len(head) > 1 and sum("\t" in line.strip() for line in head) >= 0.9 * len(head):
        raise TableError(
            f"the lines of {source.name} hold tabs; pass --format tsv if it is a table, "
            "or --format lines if each line is one text"
        )

    def records() -> Iterator[Record]:
        for number, line in enumerate(source.lines(), 1):
            if (text := line.rstrip("\r\n")).strip():
                if source.limits.could_be_over(len(text), 1):
                    source.limits.check_row([text], f"{source.name}, line {number}")
                yield Record(number, {"text": text})

    return Table(source.name, "line", ("text",), records)


def _head(source: Source) -> list[str]:
    return first_rows(source.lines(), len)


def _lines(source: Source, dialect: _Dialect, skip: int) -> Iterator[Line]:
    number = skip + 1
    try:
        for cells, raw in _with_raw_lines(source, dialect, skip):
            if source.limits.could_be_over(sum(map(len, raw)), len(cells)):
                source.limits.check_row(cells, f"{source.name}, line {number}")
            yield number, cells
            number += len(raw)
    except _EndlessRow:
        raise source.limits.refusal("row_characters", f"{source.name}, line {number}", "close its quote") from None
    except csv.Error:
        raise _misquoted(source, f"in the row that starts on line {number}") from None


def _with_raw_lines(source: Source, dialect: _Dialect, skip: int = 0) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's cells, and the lines that they were read from."""
    raw: list[str] = []
    characters = 0

    def watched() -> Iterator[str]:
        nonlocal characters
        for line in islice(source.lines(), skip, None):
            if characters > source.limits.row_characters:
                raise _EndlessRow
            raw.append(line)
            characters += len(line)
            yield line

    for cells in dialect.parse(watched(), strict=True):
        yield cells, raw
        raw, characters = [], 0


def _misquoted(source: Source, where: str) -> TableError:
    return TableError(
        f"{source.name} has a stray or unclosed quote {where}; "
        'put the cell in quotes, and write each quote inside it as ""'
    )


def _dialect(source: Source, head: list[str], separator: str | None, options: TableOptions) -> _Dialect:
    dialect = _Dialect(separator or _separator(head, _SEPARATORS[source.format], options))
    split = [cells for cells in _sample(head, dialect) if len(cells) > 1]
    spaced = bool(split) and all(cells[1].startswith(" ") for cells in split)
    spaced_header = options.header and bool(split) and all(cell.startswith(" ") for cell in split[0][1:])
    dialect = replace(dialect, spaced=spaced or (spaced_header and dialect.separator != "\t"))
    if dialect.separator not in {"\t", _NO_SEPARATOR}:
        return dialect
    ((width, _),) = Counter(map(len, split)).most_common(1) or [(1, 0)]
    return replace(dialect, quoted=_uses_quoting(source, dialect, width))


def _sample(head: list[str], dialect: _Dialect) -> list[list[str]]:
    return [cells[:_CELLS_TO_JUDGE_BY] for cells in dialect.parse(head, strict=False) if "".join(cells).strip()]


def _separator(head: list[str], candidates: str, options: TableOptions) -> str:
    """The separator that reveals a header, or else splits the rows most evenly. A single column has none."""
    merits: dict[str, tuple[bool, float]] = {}
    for separator in candidates:
        rows = _sample(head, _Dialect(separator))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        most = widths.total() > len(rows) / 2
        headers = rows[: HEADER_SEARCH_ROWS if most else 1] if options.header else []
        named = any(len(cells) > 1 and names_a_column(cells, options) for cells in headers)
        if named or most:
            merits[separator] = named, max(widths.values()) / len(rows)
    best = max(merits, key=merits.__getitem__, default=None)
    first = _sample(head, _Dialect(_NO_SEPARATOR))[:1]
    lone_name = options.header and any(names_a_column(cells, options) for cells in first)
    return best if best and (merits[best][0] or not lone_name) else _NO_SEPARATOR


def _uses_quoting(source: Source, dialect: _Dialect, width: int) -> bool:
    """Whether quotes enclose cells, as spreadsheets write a TSV, or are plain characters, as corpora have them.

    The whole file is asked: a single text that starts with a quote would otherwise swallow the rows after it.
    """
    needed = bare = False
    try:
        for cells, raw in _with_raw_lines(source, dialect):
            if '"' not in raw[0]:
                continue
            pieces = raw[0].split(dialect.separator)
            if len(raw) > 1 or len(cells) != len(pieces):
                if width > 1 and all(line.count(dialect.separator) == width - 1 for line in raw):
                    return False
                needed = True
            bare = bare or not any(piece.lstrip(" ").startswith('"') for piece in pieces)
    except csv.Error:
        return False
    return needed or not bare
