"""From rows of cells, as CSV files and spreadsheets hold them, to a table: find the header, and pass over the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from statistics import median_low, mode
from typing import Any

from mc2f.tables.contents import Record, Table, TableError, as_text, first_rows, is_blank, size_of
from mc2f.tables.names import LABEL_NAMES, TEXT_NAMES, fold, unique_names
from mc2f.tables.table_options import TableOptions

Line = tuple[int, Sequence[Any]]
Words = tuple[str, ...]

HEADER_SEARCH_ROWS = 20
REPEATED_HEADER = "the row repeats the header"

_USUAL_NAMES = frozenset[str]().union(*TEXT_NAMES, *LABEL_NAMES)
_LONGEST_NAME = 64
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ tz+-]*")


def grid_table(
    name: str, unit: str, lines: Callable[[], Iterator[Line]], options: TableOptions, *, width: int = 0
) -> Table:
    """The table in `lines`, which gives each row's number and cells.

    A sheet has a `width`, and its rows come without their empty ends. In a CSV file, the header sets the width.
    """
    sample = first_rows(_filled(lines()), lambda line: size_of(line[1]))
    if not sample:
        return Table(name, unit, (), lambda: iter(()))
    if options.header:
        above = _rows_above_header(name, sample, options)
        start, header = sample[above][0], [as_text(cell) for cell in sample[above][1]]
    else:
        above, start, header = 0, 0, [""] * mode(len(cells) for _, cells in sample)
    written = [cell.strip() for cell in header] + [""] * (width - len(header))
    columns = tuple(unique_names(cell or f"column_{place}" for place, cell in enumerate(written, 1)))
    unnamed = frozenset(column for column, cell in zip(columns, written, strict=True) if not cell)
    can_repeat, taken = len(columns) - len(unnamed) > 1, frozenset(columns)

    def record(number: int, cells: Sequence[Any]) -> Record:
        padded = [*cells, *[None] * (len(header) - len(cells))] if width else cells
        named = dict(zip(columns, padded, strict=False))
        if unnamed:
            named = {column: cell for column, cell in named.items() if not (column in unnamed and is_blank(cell))}
        if not (beyond := cells[len(columns) :]) or all(map(is_blank, beyond)):
            return Record(number, named, REPEATED_HEADER if can_repeat and list(cells) == header else None)
        surplus = {place: cell for place, cell in enumerate(beyond, len(columns) + 1) if not is_blank(cell)}
        named.update(zip(unique_names((f"column_{place}" for place in surplus), taken), surplus.values(), strict=True))
        cure = "put quotes round a text that holds the separator"
        return Record(number, named, f"the row has {max(surplus)} cells where the table has {len(columns)}; {cure}")

    def records() -> Iterator[Record]:
        return (record(number, cells) for number, cells in _filled(lines()) if number > start)

    notes = (f"{name}: the header is on {unit} {start}; what stands above it was passed over",) if above else ()
    return Table(name, unit, columns, records, unnamed, notes)


def names_a_column(cells: Sequence[Any], options: TableOptions) -> bool:
    """Whether the `cells` hold a name that the user gave in `options`, or a usual one for a text or a label."""
    given = [fold(name) for name in (options.text_column, *options.label_columns) if name and not name.isdecimal()]
    return not _USUAL_NAMES.union(given).isdisjoint(_words(cells))


def _filled(lines: Iterator[Line]) -> Iterator[Line]:
    return (line for line in lines if not all(map(is_blank, line[1])))


def _words(cells: Sequence[Any]) -> Words:
    return tuple(fold(as_text(cell)[: 4 * _LONGEST_NAME]) for cell in cells)


def _rows_above_header(name: str, sample: Sequence[Line], options: TableOptions) -> int:
    """How many rows of titles and export details come first. Refuses a table that seems to have no header."""
    rows = [_words(cells) for _, cells in sample]
    counts = [Counter(column) for column in zip_longest(*set(rows), fillvalue="")]
    width = median_low(sum(map(bool, row)) for row in rows[len(rows) // 2 :])

    def recurs(row: Words) -> bool:
        """A value that other rows have in the same column, as a label does, is no name."""
        return any(cell and count[cell] > 1 for cell, count in zip(row, counts, strict=False))

    def only_names(row: Words) -> bool:
        return not recurs(row) and not any(len(cell) > _LONGEST_NAME or _NUMBER_OR_DATE.fullmatch(cell) for cell in row)

    def is_wide(row: Words) -> bool:
        return 2 * (sum(map(bool, row)) + (not row[0])) > width  # a data frame's index has no name

    wide = [place for place, row in enumerate(rows[:HEADER_SEARCH_ROWS]) if is_wide(row)] or [0]
    first = wide[0]
    for place in wide:
        after_gap = place > 0 and sample[place][0] > sample[place - 1][0] + 1
        set_apart = after_gap or all(row[0].startswith("#") for row in rows[:place])
        could_be = place == first or (only_names(rows[place]) and (set_apart or sum(map(bool, rows[place])) > 1))
        if could_be and names_a_column(rows[place], options) and (place > first or not _is_data(rows, place, counts)):
            return place
        if recurs(rows[place]):
            break
        if could_be and after_gap and width > 1:
            first = place
    numbered = rows[first] == tuple(map(str, range(len(rows[first]))))
    if recurs(rows[first]) and not numbered and not _given(rows[first], options):
        raise TableError(
            f"the first row of {name} looks like data, not like column names; pass --no-header, "
            "or if it is the header, name a column with --text-column"
        )
    return first


def _is_data(rows: Sequence[Words], place: int, counts: Sequence[Counter[str]]) -> bool:
    """Whether the row's usual names are all values of their columns, as a class called `feedback` is."""
    usual = [count[cell] for cell, count in zip(rows[place], counts, strict=False) if cell in _USUAL_NAMES]
    return bool(usual) and min(usual) > 2


def _given(row: Words, options: TableOptions) -> bool:
    return bool(options.text_column and not options.text_column.isdecimal() and fold(options.text_column) in row)
