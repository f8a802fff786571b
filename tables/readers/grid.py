"""Moved."""

from mc2f.tables.readers.headers import REPEATED_HEADER

__all__ = ["REPEATED_HEADER"]
