"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mc2f.tables.options import TableOptions
from mc2f.tables.sources import Source
from mc2f.tables.table import Record, Table, TableError

_BATCH_ROWS = 1024
_BUFFER_BYTES = 2**20  # without a buffer, a whole row group is read at once


def read_parquet(source: Source, options: TableOptions) -> Table:
    def records() -> Iterator[Record]:
        with _opened(source) as file:
            rows = (row for batch in file.iter_batches(_BATCH_ROWS, use_threads=False) for row in batch.to_pylist())
            yield from (Record(number, row) for number, row in enumerate(rows, 1))

    with _opened(source) as file:
        types = {column.name: column.type for column in file.schema_arrow}
        if len(types) < len(file.schema_arrow):
            raise TableError(f"{source.name} has two columns of one name; rename one")
    return Table(source.name, "row", tuple(types), records, types=types)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with source.binary() as stream:
        try:
            yield ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except TableError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise TableError(f"{source.name} cannot be read as Parquet ({cause}); export it again") from None
