"""Tables of word swaps."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mc2f.tables.contents import TableError, as_text
from mc2f.tables.readers import open_table
from mc2f.tables.readers.headers import HEADER_SEARCH_ROWS
from mc2f.tables.readers.objects import load_json
from mc2f.tables.sources import Source, format_of, list_sources
from mc2f.tables.table_options import Format, TableOptions

_WORD = re.compile(r"[^\s,;|]+")
_LONGEST_WORD = 200
_WORD_HEADS = (["word"], ["words"], ["term"], ["lemma"])
_NEIGHBOUR_HEADS = (["neighbours"], ["neighbors"], ["synonyms"], ["synonym"], ["swaps"], ["replacements"])


def read_synonyms(path: Path) -> dict[str, tuple[str, ...]]:
    """Each word's neighbours, in lower case and in the file's order. A row is a word, then its neighbours."""
    plain = not path.is_dir() and format_of(path) in {None, Format.LINES}
    options = TableOptions(header=False, format=Format.TSV if plain else None)
    found: dict[str, dict[str, None]] = {}
    try:
        with list_sources([path], options) as listing:
            for source in listing.sources:
                for word, neighbours in _entries(list(_rows(source, options))):
                    found.setdefault(word, {}).update(dict.fromkeys(name for name in neighbours if name != word))
    except TableError as error:
        raise TableError(str(error).partition(", or name its encoding")[0]) from None  # --encoding is the data's
    synonyms = {word: tuple(neighbours) for word, neighbours in found.items() if neighbours}
    if not synonyms:
        raise TableError(f"{path} holds no synonyms; each row needs a word, a tab, and its neighbours between spaces")
    return synonyms


def _rows(source: Source, options: TableOptions) -> Iterator[list[list[str]]]:
    """The words in each cell of each row."""
    if source.format is Format.JSON and isinstance(document := load_json(source), dict):
        yield from ([_words(word), _words(neighbours)] for word, neighbours in document.items())
        return
    table = open_table(source, options)
    if not table.unnamed:
        yield [_words(name) for name in table.columns]
    for record in table.records():
        if record.problem and not table.unnamed:  # in a grid, surplus cells are more neighbours
            raise TableError(f"{table.place(record)}: {record.problem}")
        names = dict.fromkeys([*table.columns, *record.cells])
        yield [_words(record.cells.get(name)) for name in names]


def _entries(rows: list[list[list[str]]]) -> Iterator[tuple[str, list[str]]]:
    """A header, if there is one, says which two columns count."""
    for place, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        words = [column for column, cell in enumerate(row) if cell in _WORD_HEADS]
        others = [column for column, cell in enumerate(row) if cell in _NEIGHBOUR_HEADS]
        if words and others:
            wanted = [words[0], others[0], *range(len(row), max(map(len, rows)))]
            rows = [[cells[column] for column in wanted if column < len(cells)] for cells in rows[place + 1 :]]
            break
    for row in rows:
        if row and len(row[0]) == 1:
            yield row[0][0], [word for cell in row[1:] for word in cell]


def _words(cell: Any) -> list[str]:
    text = " ".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell)
    return [unicodedata.normalize("NFC", word).lower() for word in _WORD.findall(text) if len(word) <= _LONGEST_WORD]
