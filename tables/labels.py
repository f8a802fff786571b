"""Moved."""

from mc2f.tables.label_cells import label_of, labels_of

__all__ = ["label_of", "labels_of"]
