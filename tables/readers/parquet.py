"""Parquet."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mc2f.tables.contents import Record, Table, TableError
from mc2f.tables.sources import Source
from mc2f.tables.table_options import TableOptions

_BATCH_ROWS = 1024
_BATCH_BYTES = 2**26
_SUSPECT_PACKING = 15
_BUFFER_BYTES = 2**20  # without a buffer, a whole row group is read at once


def read_parquet(source: Source, options: TableOptions) -> Table:
    def records() -> Iterator[Record]:
        with _opened(source) as file:
            number = 0
            for batch in file.iter_batches(batch_rows, use_threads=False):
                if batch.nbytes > batch.num_rows * _row_bytes(source):
                    raise source.limits.refusal("row_characters", f"{source.name}, from row {number + 1}")
                large = source.limits.could_be_over(batch.nbytes, batch.num_columns)
                for row in _rows(batch):
                    number += 1
                    if large:
                        source.limits.check_row(row, f"{source.name}, row {number}")
                    yield Record(number, row)

    with _opened(source) as file:
        types = {column.name: column.type for column in file.schema_arrow}
        if len(types) < len(file.schema_arrow):
            raise TableError(f"{source.name} has two columns of one name; rename one")
        metadata = file.metadata
    batch_rows = _batch_rows(source, metadata)
    return Table(source.name, "row", tuple(types), records, types=types)


def _rows(batch: Any) -> Any:
    try:
        return batch.to_pylist()
    except (ValueError, OverflowError):
        return map(_value, batch.to_struct_array())


def _value(scalar: Any) -> Any:
    """A time that Python cannot hold, with nanoseconds or after the year 9999, stays an Arrow scalar."""
    import pyarrow

    try:
        return scalar.as_py()
    except (ValueError, OverflowError):
        if isinstance(scalar, pyarrow.StructScalar):
            return {name: _value(inner) for name, inner in scalar.items()}
        if isinstance(scalar, pyarrow.ListScalar):
            return list(map(_value, scalar.values))
        if pyarrow.types.is_temporal(scalar.type):
            return scalar
        raise


def _batch_rows(source: Source, metadata: Any) -> int:
    """How many rows to unpack at once. Arrow unpacks a page whole, so rows that are too large are refused first.

    Only the row groups' sizes are asked for: on a damaged record of a column's size, Arrow aborts the process.
    """
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    with source.binary() as stream:
        packs_well = sum(group.total_byte_size for group in groups) > _SUSPECT_PACKING * stream.seek(0, io.SEEK_END)
    largest_row, first = 1, 1
    for group in groups:
        if (mean := group.total_byte_size // max(group.num_rows, 1)) > _row_bytes(source):
            raise source.limits.refusal("row_characters", f"{source.name}, from row {first}")
        # A file that packs very well may hold one huge value, which every row then repeats.
        largest_row = max(largest_row, group.total_byte_size if packs_well else mean)
        first += group.num_rows
    return int(max(1, min(_BATCH_ROWS, _BATCH_BYTES // largest_row)))


def _row_bytes(source: Source) -> int:
    """The most that a row within the limit can take."""
    return 4 * source.limits.row_characters + _BUFFER_BYTES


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
