"""JSON and JSON Lines."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from mc2f.tables.contents import Record, Table, TableError
from mc2f.tables.sources import Source
from mc2f.tables.table_options import DEEPEST, MEGABYTE, TableOptions

_UNREADABLE = "unreadable_row"  # the column that keeps a row which is not an object
_JSON_LINES = object()


def read_jsonl(source: Source, options: TableOptions) -> Table:
    def records() -> Iterator[Record]:
        for number, line in enumerate(source.lines(), 1):
            if line.strip():
                record = _parse_line(number, line)
                if source.limits.could_be_over(len(line), len(record.cells)) or _may_be_deep(line):
                    source.limits.check_row(record.cells, f"{source.name}, line {number}")
                yield record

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
        for number, row in enumerate(_rows(source, load_json(source)), 1):
            record = _record(number, row)
            source.limits.check_row(record.cells, f"{source.name}, item {number}")
            yield record

    return _table(source, "item", records)


def load_json(source: Source) -> Any:
    """The document in `source`, or `_JSON_LINES`."""
    if _holds_json_lines(source):
        return _JSON_LINES
    if source.is_over(source.limits.json_mb * MEGABYTE):
        raise source.limits.refusal("json_mb", source.name, "save it as JSON Lines")
    try:
        with source.text() as stream:
            content = stream.read()
        return json.loads(content) if content and not content.isspace() else _JSON_LINES
    except TableError:
        raise
    except (ValueError, RecursionError) as error:
        raise TableError(f"{source.name} is not valid JSON ({error}); correct it, or pass another --format") from None


def _holds_json_lines(source: Source) -> bool:
    """JSON Lines are often saved as .json. The first line tells, so that such a file still streams."""
    with source.text() as stream:
        pieces = filter(str.strip, iter(partial(stream.readline, source.limits.row_characters + 2), ""))
        first = next(pieces, "")
        return first.endswith(("\r", "\n")) and any(pieces) and _parse_line(1, first).problem is None


def _may_be_deep(line: str) -> bool:
    return line.count("[") + line.count("{") > DEEPEST


def _table(source: Source, unit: str, records: Callable[[], Iterator[Record]]) -> Table:
    table = Table(source.name, unit, (), records)
    return replace(table, columns=tuple(dict.fromkeys(name for record in table.sample() for name in record.cells)))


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
