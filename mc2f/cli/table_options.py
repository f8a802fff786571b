"""Flags of every command that reads a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from mc2f.tables import Dataset, Format, TableOptions, read_dataset

_TABLE = "Reading the table"
_COLUMN = "a name, or a position counted from 1. Found by itself where that is plain."

TextColumnOption = Annotated[str | None, Option(help=f"The column of texts: {_COLUMN}", rich_help_panel=_TABLE)]
LabelColumnOption = Annotated[str | None, Option(help=f"The column of labels: {_COLUMN}", rich_help_panel=_TABLE)]
NoHeaderOption = Annotated[bool, Option("--no-header", help="The first row is data.", rich_help_panel=_TABLE)]
FormatOption = Annotated[
    Format | None, Option(help="The kind of file.", show_default="by its ending", rich_help_panel=_TABLE)
]
EncodingOption = Annotated[
    str | None, Option(help="The encoding of text files, such as cp1252.", show_default="utf-8", rich_help_panel=_TABLE)
]


def table_options(
    text_column: str | None, label_column: str | None, no_header: bool, format: Format | None, encoding: str | None
) -> TableOptions:
    return TableOptions(text_column, label_column, not no_header, format, encoding)


def load_dataset(paths: Sequence[Path], options: TableOptions, *, labelled: bool) -> Dataset:
    """Read the files, and tell the user which columns were chosen and which rows skipped."""
    from mc2f.common.progress import say

    dataset = read_dataset(paths, options, labelled=labelled)
    for note in dataset.notes:
        say(note)
    return dataset
