"""Reading and writing users' files. Heavy libraries load only when their format is met."""

from mc2f.tables.contents import TableError
from mc2f.tables.dataset import Dataset, read_dataset
from mc2f.tables.label_cells import labels_of
from mc2f.tables.synonym_table import read_synonyms
from mc2f.tables.table_options import FileLimits, Format, TableOptions
from mc2f.tables.terms import read_terms

__all__ = [
    "Dataset",
    "FileLimits",
    "Format",
    "TableError",
    "TableOptions",
    "labels_of",
    "read_dataset",
    "read_synonyms",
    "read_terms",
]
