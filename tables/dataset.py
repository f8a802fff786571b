"""Texts and labels from any number of files, in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from mc2f.tables.cells import as_text
from mc2f.tables.columns import Columns
from mc2f.tables.formats import open_table
from mc2f.tables.grid import REPEATED_HEADER
from mc2f.tables.labels import label_of, usual_spellings
from mc2f.tables.options import TableOptions
from mc2f.tables.sources import list_sources
from mc2f.tables.table import Record, TableError

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]")
_SURROGATE = regex.compile(r"\p{Cs}")


@dataclass(frozen=True)
class Dataset:
    """Texts, their labels if those were asked for, and lines that tell the user what was chosen and skipped."""

    texts: list[str]
    labels: list[str] | None
    notes: list[str]


def read_dataset(paths: Sequence[Path], options: TableOptions, *, labelled: bool) -> Dataset:
    """Read files, folders or `-`. Rows without a text or a label are skipped, with a note; a broken row is refused."""
    examples: list[tuple[str, str]] = []
    text = label = None
    with list_sources(paths, options) as listing:
        notes = listing.notes
        for source in listing.sources:
            table = open_table(source, options)
            notes += table.notes
            if not (records := list(table.records())):
                notes.append(f"{table.name}: no rows")
                continue
            columns = Columns.of(table, records)
            text = columns.text(options.text_column, earlier=text)
            label = columns.label(options.label_column, text, earlier=label) if labelled else None
            notes.append(f"{table.name}: text from {text!r}" + (f", labels from {label!r}" if label else ""))
            examples += _examples(columns, text, label, notes)
    if not examples:
        names = ", ".join("standard input" if str(path) == "-" else str(path) for path in paths)
        wanted = "both a text and a label" if labelled else "a text"
        raise TableError(f"no row of {names} has {wanted}; check that the export worked, and the choice of columns")
    labels = _merged([name for _, name in examples], notes) if labelled else None
    return Dataset([content for content, _ in examples], labels, notes)


def text_of(record: Record, column: str) -> str:
    """The row's text. Raises `TableError`, without the row's place, if the row is broken."""
    value = record.get(column)
    if record.problem:
        raise TableError(record.problem)
    if isinstance(value, dict | list | bytes):
        raise TableError("the text cell holds a list, an object or bytes; choose a --text-column that holds strings")
    return as_text(value)


def _examples(columns: Columns, text: str, label: str | None, notes: list[str]) -> Iterator[tuple[str, str]]:
    table = columns.table
    skipped: dict[str, list[int]] = defaultdict(list)
    for record in columns.sample:
        if record.problem == REPEATED_HEADER:
            skipped["repeating the header"].append(record.number)
            continue
        try:
            content, name = text_of(record, text), label_of(record.get(label)) if label else ""
        except TableError as error:
            raise TableError(f"{table.place(record)}: {error}") from None
        if not _VISIBLE.search(content):
            skipped["without a text"].append(record.number)
        elif name is None:
            skipped["without a label"].append(record.number)
        elif _SURROGATE.search(content + name):
            skipped["with half of a character (a lone surrogate)"].append(record.number)
        else:
            yield content, name
    for reason, numbers in skipped.items():
        rows = f"{len(numbers):,} rows {reason}, the first" if len(numbers) > 1 else f"1 row {reason},"
        notes.append(f"{table.name}: skipped {rows} at {table.unit} {numbers[0]}")


def _merged(labels: list[str], notes: list[str]) -> list[str]:
    usual = usual_spellings(labels)
    notes += [f"the label {label!r} is read as {name!r}" for label, name in usual.items() if label != name]
    return [usual[label] for label in labels]
