"""What a user can say about a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from mc2f.tables.limits import FileLimits


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"
    JSON = "json"
    PARQUET = "parquet"
    EXCEL = "excel"
    LINES = "lines"


SUFFIXES = {
    ".csv": Format.CSV,
    **dict.fromkeys([".tsv", ".tab"], Format.TSV),
    **dict.fromkeys([".jsonl", ".ndjson"], Format.JSONL),
    ".json": Format.JSON,
    **dict.fromkeys([".parquet", ".pq"], Format.PARQUET),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], Format.EXCEL),
    ".txt": Format.LINES,
}


@dataclass(frozen=True)
class TableOptions:
    """A column is a name or a position counted from 1. Left at None, a column or the format is worked out.

    `label_column` names several columns if each label has its own.
    """

    text_column: str | None = None
    label_column: str | Sequence[str] | None = None
    header: bool = True
    format: Format | None = None
    encoding: str | None = None
    limits: FileLimits = field(default_factory=FileLimits.configured)

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label_column,) if isinstance(self.label_column, str) else tuple(self.label_column or ())
