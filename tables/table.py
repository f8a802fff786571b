"""Moved."""

from mc2f.tables.contents import Record, Table, TableError

__all__ = ["Record", "Table", "TableError"]
