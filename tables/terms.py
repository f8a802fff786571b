"""The operator's own words: those to leave alone, and those to find through any disguise."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mc2f.common.characters import has_surrogate, is_readable
from mc2f.tables.contents import Table, TableError, as_text
from mc2f.tables.names import fold
from mc2f.tables.readers import open_table
from mc2f.tables.readers.headers import REPEATED_HEADER
from mc2f.tables.sources import format_of, list_sources
from mc2f.tables.table_options import Format, TableOptions

_LONGEST = 1000
_LAYOUT = "give a table with the columns term and action"


def read_terms(path: Path) -> tuple[frozenset[str], frozenset[str]]:
    """The terms to keep and the terms to watch, from the table at `path`, with the columns `term` and `action`.

    A term keeps its letter case. It is put in NFC, with single spaces between its words.
    """
    path = Path(path)
    plain = not path.is_dir() and format_of(path) in {None, Format.LINES}
    options = TableOptions("term", "action", format=Format.CSV if plain else None)
    terms: dict[str, set[str]] = {"keep": set(), "watch": set()}
    actions: dict[str, str] = {}
    try:
        with list_sources([path], options) as listing:
            for source in listing.sources:
                for place, term, action in _entries(open_table(source, options)):
                    if action not in terms:
                        raise TableError(f"{place}: the action is {action[:40]!r}; write keep or watch")
                    if actions.setdefault(term.casefold(), action) != action:
                        raise TableError(f"{place}: the term is listed both to keep and to watch; remove one row")
                    terms[action].add(term)
    except TableError as error:
        # The flags that such a message names apply to the data, not to this file.
        cause, flag, _ = str(error).partition(", or name its encoding")[0].partition("; pass --")
        raise TableError(f"{cause}; {_LAYOUT}" if flag else cause) from None
    return frozenset(terms["keep"]), frozenset(terms["watch"])


def _entries(table: Table) -> Iterator[tuple[str, str, str]]:
    """Each row's place, term and action."""
    if missing := [name for name in ("term", "action") if name not in map(fold, table.columns)]:
        raise TableError(f"{table.name} has no column {missing[0]!r}; {_LAYOUT}")
    for record in table.records():
        if record.problem == REPEATED_HEADER:
            continue
        place, cell = table.place(record), record.get("term")
        if record.problem:
            raise TableError(f"{place}: {record.problem}")
        if isinstance(cell, dict | list | bytes) or has_surrogate(term := as_text(cell)) or len(term) > _LONGEST:
            raise TableError(f"{place}: the term is not a short, plain text; give one word or phrase a row")
        action = fold(as_text(record.get("action"))).removesuffix(".")
        if is_readable(term):
            yield place, unicodedata.normalize("NFC", " ".join(term.split())), action
        elif action:
            raise TableError(f"{place}: the row has an action but no term; add the term, or remove the row")
