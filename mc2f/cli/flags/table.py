"""Flags of every command that reads a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mc2f.tables import Dataset, Format, TableOptions, read_dataset

_COLUMN = "a name, or a position counted from 1. Found by itself where that is plain."


def _flag(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Reading the table", **more)


@dataclass(frozen=True)
class TableFlags:
    text_column: Annotated[str | None, _flag(f"The column of texts: {_COLUMN}")] = None
    no_header: Annotated[bool, _flag("The first row is data.", "--no-header")] = False
    format: Annotated[Format | None, _flag("The kind of file.", show_default="by its ending")] = None
    encoding: Annotated[str | None, _flag("The encoding of text files, such as cp1252.", show_default="utf-8")] = None

    @property
    def options(self) -> TableOptions:
        return TableOptions(self.text_column, None, not self.no_header, self.format, self.encoding)


@dataclass(frozen=True)
class LabelledTableFlags(TableFlags):
    label_column: Annotated[str | None, _flag(f"The column of labels: {_COLUMN}")] = None

    @property
    def options(self) -> TableOptions:
        return replace(super().options, label_column=self.label_column)


def load_dataset(paths: Sequence[Path], options: TableOptions, *, labelled: bool) -> Dataset:
    """Read the files, and tell the user which columns were chosen and which rows skipped."""
    from mc2f.common.progress import say

    dataset = read_dataset(paths, options, labelled=labelled)
    for note in dataset.notes:
        say(note)
    return dataset
