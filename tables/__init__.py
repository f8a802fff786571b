"""Reading and writing users' files. Heavy libraries load only when their format is met."""

from mc2f.tables.dataset import Dataset, read_dataset
from mc2f.tables.limits import FileLimits
from mc2f.tables.options import Format, TableOptions
from mc2f.tables.synonyms import read_synonyms
from mc2f.tables.table import TableError
from mc2f.tables.terms import read_terms

__all__ = [
    "Dataset",
    "FileLimits",
    "Format",
    "TableError",
    "TableOptions",
    "read_dataset",
    "read_synonyms",
    "read_terms",
]
