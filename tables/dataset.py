"""Texts and labels from any number of files, in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mc2f.common.characters import has_surrogate, is_readable
from mc2f.tables.columns import Columns
from mc2f.tables.contents import Record, TableError, as_text
from mc2f.tables.label_cells import (
    holds_several,
    is_mark,
    label_of,
    labels_of,
    looks_like_a_list,
    mark_of,
    missing_values,
    usual_spellings,
)
from mc2f.tables.names import fold
from mc2f.tables.readers import open_table
from mc2f.tables.readers.headers import REPEATED_HEADER
from mc2f.tables.sources import list_sources
from mc2f.tables.table_options import TableOptions


@dataclass(frozen=True)
class Dataset:
    """Texts, their labels if those were asked for, and `notes` that tell the user what was chosen and skipped.

    Multi-label data has `label_sets` in place of `labels`, and `label_names`: the label columns in order, or the labels
    of a column of lists, sorted. `extra` holds the further text columns that were asked for and found.
    """

    texts: list[str]
    labels: list[str] | None
    notes: list[str]
    label_sets: list[tuple[str, ...]] | None = None
    label_names: tuple[str, ...] = ()
    extra: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class _File:
    """A file's rows, with the columns chosen in it. `extra` maps the names asked for to those in the file."""

    columns: Columns
    text: str
    labels: tuple[str, ...]
    extra: dict[str, str]

    def label_cells(self) -> Iterator[Any]:
        return (row.get(name) for row in self.columns.sample if not row.problem for name in self.labels)


class _Example(NamedTuple):
    text: str
    labels: tuple[str, ...]
    extra: dict[str, str]


def read_dataset(
    paths: Sequence[Path],
    options: TableOptions,
    *,
    labelled: bool | None,
    multi_label: bool | None = None,
    extra_columns: Sequence[str] = (),
) -> Dataset:
    """Read files, folders or `-`. Rows without a text or a label are skipped, with a note; a broken row is refused.

    Args:
        paths: What the user typed.
        options: What the user said about the tables.
        labelled: Whether labels are needed. With None, they are read where a column is plainly the label. A row that
            lacks one is then kept, and its label is "".
        multi_label: Whether a text has any number of labels. With None, it has if several label columns are named, or
            if a cell is a real list or object with several labels.
        extra_columns: Further text columns, for `Dataset.extra`. An empty cell is "", and a list is its JSON.
    """
    notes: list[str] = []
    files = _read_files(paths, options, labelled, multi_label, extra_columns, notes)
    labelling = _Labelling(files, multi_label)
    examples = [example for file in files for example in _examples(file, labelling, bool(labelled), notes)]
    if not examples:
        names = ", ".join("standard input" if str(path) == "-" else str(path) for path in paths)
        wanted = "both a text and a label" if labelled else "a text"
        raise TableError(f"no row of {names} has {wanted}; check that the export worked, and the choice of columns")
    texts = [example.text for example in examples]
    found = [name for name in extra_columns if any(name in file.extra for file in files)]
    extra = {name: [example.extra.get(name, "") for example in examples] for name in found}
    if not any(file.labels for file in files):
        return Dataset(texts, None, notes, extra=extra)
    usual = usual_spellings([label for example in examples for label in example.labels])
    notes += [f"the label {label!r} is read as {name!r}" for label, name in usual.items() if label != name]
    merged = {
        labels: tuple(dict.fromkeys(map(usual.__getitem__, labels))) for labels in {row.labels for row in examples}
    }
    sets = [merged[example.labels] for example in examples]
    if labelling.several:
        return Dataset(texts, None, notes, sets, labelling.columns or tuple(sorted(set(usual.values()))), extra)
    if listed := next(filter(looks_like_a_list, usual), None):
        notes.append(f"{listed[:60]!r} is read as one label; if it is a list of labels, pass --task multi-label")
    return Dataset(texts, [labels[0] if labels else "" for labels in sets], notes, extra=extra)


def text_of(record: Record, column: str) -> str:
    """The text in `column`. Raises `TableError`, without the row's place, if `record` is broken."""
    value = record.get(column)
    if record.problem:
        raise TableError(record.problem)
    if isinstance(value, dict | list | bytes):
        raise TableError("the text cell holds a list, an object or bytes; choose a --text-column that holds strings")
    return as_text(value)


def _read_files(
    paths: Sequence[Path],
    options: TableOptions,
    labelled: bool | None,
    multi_label: bool | None,
    extra_columns: Sequence[str],
    notes: list[str],
) -> list[_File]:
    files: list[_File] = []
    text: str | None = None
    labels: tuple[str, ...] = ()
    with list_sources(paths, options) as listing:
        notes += listing.notes
        for source in listing.sources:
            table = open_table(source, options)
            notes += table.notes
            if not (records := list(table.records())):
                notes.append(f"{table.name}: no rows")
                continue
            columns = Columns.of(table, records).reserving(extra_columns)
            text = columns.text(options.text_column, earlier=text)
            if labelled or (labelled is None and (options.label_columns or columns.names_a_label(labels))):
                labels = columns.labels(options.label_columns, text, earlier=labels, multi_label=bool(multi_label))
            else:
                labels = ()
            extra = {name: found for name in extra_columns if (found := columns.spelling(name))}
            chosen = f", labels from {', '.join(map(repr, labels))}" if labels else ""
            notes.append(f"{table.name}: text from {text!r}{chosen}")
            files.append(_File(columns, text, labels, extra))
    return files


class _Labelling:
    """How the label cells are read. It is decided once, from all the files, so that they cannot disagree."""

    def __init__(self, files: Sequence[_File], multi_label: bool | None) -> None:
        cells = [cell for file in files for cell in file.label_cells()]
        widest = max((file.labels for file in files), key=len, default=())
        if multi_label is False and len(widest) > 1:
            raise TableError("a text has one label here; give --label-column once")
        self.several = len(widest) > 1 or (any(map(holds_several, cells)) if multi_label is None else multi_label)
        # Each of these columns says yes or no to the label that it is named after.
        self.columns = widest if len(widest) > 1 or (self.several and all(map(is_mark, cells))) else ()
        if has_surrogate("".join(self.columns)):
            raise TableError("a label column's name holds half of a character (a lone surrogate); rename it")
        self._spellings = {fold(name): name for name in self.columns}
        self._multi_hot = self.several and not self.columns and _are_multi_hot(cells)
        self._missing = set() if self.several else missing_values(filter(None, map(_plain_label, cells)))

    def of(self, record: Record, columns: Sequence[str]) -> tuple[str, ...] | None:
        """A row's labels, or None if they are not known."""
        if self.columns:
            marks = {self._spellings.get(fold(name), name): mark_of(record.get(name), name) for name in columns}
            return None if None in marks.values() else tuple(name for name, given in marks.items() if given)
        cell = record.get(columns[0])
        if not self.several:
            return None if (label := label_of(cell)) is None or label in self._missing else (label,)
        labels = labels_of(cell)
        if self._multi_hot and labels:
            return tuple(str(place) for place, mark in enumerate(labels) if mark == "1")
        return labels


def _plain_label(cell: Any) -> str | None:
    """A cell that is no label is refused later, where its place is known."""
    try:
        return label_of(cell)
    except TableError:
        return None


def _are_multi_hot(cells: Sequence[Any]) -> bool:
    """Whether the cells are vectors such as [0, 1, 1], with a place for each label, and not lists of label numbers."""
    try:
        vectors = {labels for labels in map(labels_of, cells) if labels}
    except TableError:
        return False
    marks = {mark for vector in vectors for mark in vector}
    return marks <= {"0", "1"} and len(set(map(len, vectors))) == 1 and len(next(iter(vectors))) > 1


def _examples(file: _File, labelling: _Labelling, needs_labels: bool, notes: list[str]) -> Iterator[_Example]:
    table = file.columns.table
    skipped: dict[str, list[int]] = defaultdict(list)
    for record in file.columns.sample:
        if record.problem == REPEATED_HEADER:
            skipped["repeating the header"].append(record.number)
            continue
        try:
            text = text_of(record, file.text)
            labels = labelling.of(record, file.labels) if file.labels else ()
            extra = {name: as_text(record.get(column)) for name, column in file.extra.items()}
        except TableError as error:
            raise TableError(f"{table.place(record)}: {error}") from None
        if not is_readable(text):
            skipped["without a text"].append(record.number)
        elif labels is None and (needs_labels or labelling.several):
            written = _plain_label(record.get(file.labels[0])) if len(file.labels) == 1 else None
            skipped["without a label" + (f" ({written!r} is no class)" if written else "")].append(record.number)
        elif has_surrogate("".join([text, *(labels or ()), *extra.values()])):
            skipped["with half of a character (a lone surrogate)"].append(record.number)
        else:
            yield _Example(text, labels or (), extra)
    for reason, numbers in skipped.items():
        rows = f"{len(numbers):,} rows {reason}, the first" if len(numbers) > 1 else f"1 row {reason},"
        notes.append(f"{table.name}: skipped {rows} at {table.unit} {numbers[0]}")
