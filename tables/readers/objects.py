"""JSON and JSON Lines."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from mc2f.tables.options import TableOptions
from mc2f.tables.sources import Source
from mc2f.tables.table import SAMPLE_ROWS, Record, Table, TableError

_UNREADABLE = "unreadable_row"  # the column that keeps a row which is not an object
_JSON_LINES = object()


def read_jsonl(source: Source, options: TableOptions) -> Table:
    def records() -> Iterator[Record]:
        with source.text() as stream:
            for number, line in enumerate(stream, 1):
                if line.strip():
                    yield _parse_line(number, line)

    table = _table(source, "line", records)
    if table.columns == (_UNREADABLE,):
        raise TableError(
            f"{source.name} does not hold a JSON object on each line; for one document, pass --format json"
        )
    return table


def read_json(source: Source, options: TableOptions) -> Table:
    """One document, which is held in memory while it is read."""
    if load_json(source) is _JSON_LINES:
        return read_jsonl(source, options)

    def records() -> Iterator[Record]:
        return (_record(number, row) for number, row in enumerate(_rows(source, load_json(source)), 1))

    return _table(source, "item", records)


def load_json(source: Source) -> Any:
    with source.text() as stream:
        first = next((line for line in stream if line.strip()), None)
        if first is None or (any(line.strip() for line in stream) and _parse_line(1, first).problem is None):
            return _JSON_LINES  # often saved as .json; told from its first line, so that it still streams
        stream.seek(0)
        content = stream.read()
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise TableError(f"{source.name} is not valid JSON ({error}); correct it, or pass another --format") from None


def _table(source: Source, unit: str, records: Callable[[], Iterator[Record]]) -> Table:
    columns = dict.fromkeys(name for record in islice(records(), SAMPLE_ROWS) for name in record.cells)
    return Table(source.name, unit, tuple(columns), records)


def _parse_line(number: int, line: str) -> Record:
    try:
        return _record(number, json.loads(line.removeprefix("\ufeff")))  # joined files each bring their mark
    except (ValueError, RecursionError):
        return Record(number, {_UNREADABLE: line.rstrip("\r\n")}, "the line is not valid JSON; correct or remove it")


def _record(number: int, row: Any) -> Record:
    if isinstance(row, dict):
        return Record(number, row)
    if isinstance(row, str):
        return Record(number, {"text": row})
    return Record(number, {_UNREADABLE: row}, "the row is neither a JSON object nor a string; correct or remove it")


def _rows(source: Source, document: Any) -> list[Any]:
    """The rows of a list, of an object that wraps one list of objects, or of an object of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    wrapped = [name for name, value in lists.items() if isinstance(value[0], dict)]
    if len(wrapped) == 1:
        return lists[wrapped[0]]
    if wrapped:
        raise TableError(f"{source.name} holds several lists ({', '.join(map(repr, wrapped))}); save one by itself")
    if len(lists) == len(values) and len(set(map(len, values))) == 1:
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        if all(key.isdecimal() for key in values[0]):  # how pandas saves a data frame unless told otherwise
            return [{name: column[key] for name, column in document.items()} for key in values[0]]
        return [{"key": key} | row for key, row in document.items()]
    return [document]
