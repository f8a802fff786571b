"""Moved."""

from mc2f.tables.contents import as_text, is_blank

__all__ = ["as_text", "is_blank"]
