"""What changed since an earlier output. Rows are matched by their text, so sorting or adding some does no harm."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from tempfile import gettempdir

from mc2f.common.outputs import naming_a_full_disk
from mc2f.server.rescore.added_columns import SEPARATOR, AddedColumns, Score
from mc2f.tables import FileLimits, TableError, TableOptions
from mc2f.tables.columns import Columns
from mc2f.tables.contents import Record, as_text, is_blank
from mc2f.tables.label_cells import label_of
from mc2f.tables.names import fold
from mc2f.tables.readers import open_table
from mc2f.tables.sources import list_sources
from mc2f.tables.writing import defused

_LABEL = "predicted label"


class Previous:
    """The verdicts of the earlier output at `path`, in a temporary database on disk."""

    def __init__(self, path: Path, text_column: str, limits: FileLimits) -> None:
        self._verdicts = sqlite3.connect("")
        rows = _read(path, TableOptions(text_column, limits=limits))
        with naming_a_full_disk(Path(gettempdir())):
            self._verdicts.execute("create table verdicts (text blob primary key, labels text, flagged integer)")
            self._verdicts.executemany("insert or replace into verdicts values (?, ?, ?)", rows)

    def verdict(self, text: str) -> tuple[list[str], bool] | None:
        """The labels and the flag that `text` had, if it was scored."""
        found = self._verdicts.execute("select labels, flagged from verdicts where text = ?", [_key(text)]).fetchone()
        return found and (json.loads(found[0]), bool(found[1]))


class Changes:
    """Counts how the new verdicts differ from the `previous` ones."""

    def __init__(self, previous: Previous, columns: AddedColumns) -> None:
        self._previous, self._exclusive = previous, columns.exclusive
        self._spellings = {
            fold(spelt): label for label in columns.labels for spelt in (f"{label}.", defused(label), label)
        }
        self._counts = Counter[str]()
        self._compared = self._unmatched = self._changed = 0

    def add(self, text: str, score: Score) -> tuple[Sequence[str], bool] | None:
        """Count a row, and give its earlier labels and flag if they differ."""
        if score.error:
            return None
        if (earlier := self._previous.verdict(text)) is None:
            self._unmatched += 1
            return None
        labels, flagged = [self._spellings.get(fold(label), label) for label in earlier[0]], earlier[1]
        changes = list(self._label_changes(labels, score.labels))
        if flagged != bool(score.flagged):
            changes.append(f"{_named(score.labels)} {'no longer' if flagged else 'newly'} flagged")
        self._counts.update(changes)
        self._compared, self._changed = self._compared + 1, self._changed + bool(changes)
        return (labels, flagged) if changes else None

    def lines(self) -> Iterator[str]:
        yield f"changed: {self._changed:,} of {self._compared:,} rows; {self._unmatched:,} more have no earlier verdict"
        yield from (f"  {change}: {count:,}" for change, count in self._counts.most_common())

    def _label_changes(self, before: Sequence[str], after: Sequence[str]) -> Iterator[str]:
        if not self._exclusive:
            yield from (f"{label!r} newly given" for label in after if label not in before)
            yield from (f"{label!r} no longer given" for label in before if label not in after)
        elif list(before[:1]) != list(after):
            yield f"{_named(before)} to {_named(after)}"


def _named(labels: Sequence[str]) -> str:
    return repr(labels[0]) if labels else "no label"


def _key(text: str) -> bytes:
    """The same for a text that has been through a CSV file or a spreadsheet."""
    return blake2b(" ".join(defused(text).split()).encode(errors="surrogatepass"), digest_size=16).digest()


def _read(path: Path, options: TableOptions) -> Iterator[tuple[bytes, str, bool]]:
    with list_sources([path], options) as listing:
        for source in listing.sources:
            table = open_table(source, options)
            columns = Columns.of(table, table.sample())
            prefixes = [fold(name).removesuffix(_LABEL) for name in columns.names if fold(name).endswith(_LABEL)]
            if not prefixes:
                raise TableError(
                    f"{table.name} has no predicted_label column; give --previous an output of `mc2f rescore`"
                )
            prefix, text = prefixes[-1], options.text_column or ""  # the last of several is the newest
            if not any(record.get(text) for record in columns.sample):
                text = columns.reserving([f"{prefix}reading"]).text(None)
            several = bool(columns.spelling(f"{prefix}predicted_labels"))
            for record in table.records():
                if (labels := _labels(record, prefix, several)) is not None:
                    flagged = as_text(record.get(f"{prefix}flagged")).strip().lower() in {"true", "1"}
                    yield _key(as_text(record.get(text))), json.dumps(labels), flagged


def _labels(record: Record, prefix: str, several: bool) -> list[str] | None:
    """A row's labels, or None if it has no verdict. Where a text can have `several`, it can also have none."""
    if not several:
        return [label] if (label := label_of(record.get(prefix + _LABEL))) else None
    if not is_blank(record.get(f"{prefix}error")):
        return None
    return list(filter(None, map(label_of, as_text(record.get(f"{prefix}predicted_labels")).split(SEPARATOR))))
