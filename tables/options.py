"""Moved."""

from mc2f.tables.table_options import Format, TableOptions

__all__ = ["Format", "TableOptions"]
