"""Flags of every command that reads a table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mc2f.tables import Dataset, FileLimits, Format, TableOptions, read_dataset

_COLUMN = "a name, or a position counted from 1. Found by itself where that is plain."


def _flag(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Reading the table", **more)


def _limit(name: str, help: str) -> Any:
    default = f"$MC2F_MAX_{name.upper()}, or else {getattr(FileLimits, name):,}"
    return Option(min=1, help=help, show_default=default, metavar="N", rich_help_panel="Limits on a file")


@dataclass(frozen=True)
class TableFlags:
    text_column: Annotated[str | None, _flag(f"The column of texts: {_COLUMN}")] = None
    no_header: Annotated[bool, _flag("The first row is data.", "--no-header")] = False
    format: Annotated[Format | None, _flag("The kind of file.", show_default="by its ending")] = None
    encoding: Annotated[str | None, _flag("The encoding of text files, such as cp1252.", show_default="utf-8")] = None
    max_cell_characters: Annotated[int | None, _limit("cell_characters", "Most characters in a cell.")] = None
    max_row_characters: Annotated[int | None, _limit("row_characters", "Most characters in a row.")] = None
    max_columns: Annotated[int | None, _limit("columns", "Most columns.")] = None
    max_workbook_mb: Annotated[int | None, _limit("workbook_mb", "Largest workbook, unpacked.")] = None
    max_json_mb: Annotated[int | None, _limit("json_mb", "Largest JSON document. JSON Lines have no limit.")] = None

    @property
    def options(self) -> TableOptions:
        given = {limit.name: getattr(self, f"max_{limit.name}") for limit in fields(FileLimits)}
        limits = FileLimits.configured(**given)
        return TableOptions(self.text_column, None, not self.no_header, self.format, self.encoding, limits)


@dataclass(frozen=True)
class LabelledTableFlags(TableFlags):
    label_column: Annotated[
        list[str] | None, _flag(f"The column of labels: {_COLUMN} Repeat it if each label has a column.")
    ] = None

    @property
    def options(self) -> TableOptions:
        return replace(super().options, label_column=tuple(self.label_column or ()))


def load_dataset(
    paths: Sequence[Path],
    options: TableOptions,
    *,
    labelled: bool | None,
    multi_label: bool | None = None,
    extra_columns: Sequence[str] = (),
) -> Dataset:
    """Call `read_dataset`, and tell the user which columns were chosen and which rows skipped."""
    from mc2f.common.progress import say

    dataset = read_dataset(paths, options, labelled=labelled, multi_label=multi_label, extra_columns=extra_columns)
    for note in dataset.notes:
        say(note)
    return dataset
