"""A reader for each format, which turns a file into a `Table`."""

from collections.abc import Callable

from mc2f.tables.contents import Table
from mc2f.tables.readers.delimited import read_delimited, read_lines
from mc2f.tables.readers.objects import read_json, read_jsonl
from mc2f.tables.readers.parquet import read_parquet
from mc2f.tables.readers.workbook import read_workbook
from mc2f.tables.sources import Source
from mc2f.tables.table_options import Format, TableOptions

_READERS: dict[Format, Callable[[Source, TableOptions], Table]] = {
    Format.CSV: read_delimited,
    Format.TSV: read_delimited,
    Format.JSONL: read_jsonl,
    Format.JSON: read_json,
    Format.PARQUET: read_parquet,
    Format.EXCEL: read_workbook,
    Format.LINES: read_lines,
}


def open_table(source: Source, options: TableOptions) -> Table:
    """The table in `source`, read as `options` say."""
    table = _READERS[source.format](source, options)
    if len(table.columns) > source.limits.columns:
        raise source.limits.refusal("columns", source.name)
    return table
