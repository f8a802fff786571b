"""What changed since an earlier output. Rows are matched by their text, so sorting or adding some does no harm."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path

from mc2f.server.rescore.scoring import Score
from mc2f.tables import TableError, TableOptions
from mc2f.tables.cells import as_text
from mc2f.tables.columns import Columns
from mc2f.tables.labels import label_of
from mc2f.tables.names import fold
from mc2f.tables.readers import open_table
from mc2f.tables.sources import list_sources
from mc2f.tables.table import SAMPLE_ROWS
from mc2f.tables.writing import defused

PREVIOUS_TYPES = {"previous_label": str, "previous_flagged": bool}

_LABEL = "predicted label"


class Previous:
    """An earlier output's verdicts, in a temporary database on disk, and counts of how the new ones differ."""

    def __init__(self, path: Path, text_column: str) -> None:
        self._verdicts = sqlite3.connect("")
        self._verdicts.execute("create table verdicts (text blob primary key, label text, flagged integer)")
        self._verdicts.executemany("insert or replace into verdicts values (?, ?, ?)", _read(path, text_column))
        self.moves = Counter[tuple[str, str]]()
        self.flags = Counter[tuple[str, bool]]()
        self.compared = self.unmatched = self.changed = 0

    def verdict(self, text: str, label: str) -> tuple[str, bool] | None:
        """The earlier label, spelled as `label` if it is that one, and the earlier flag."""
        found = self._verdicts.execute("select label, flagged from verdicts where text = ?", [_key(text)]).fetchone()
        if found is None:
            return None
        return label if fold(found[0]) in {fold(label), fold(defused(label))} else found[0], bool(found[1])

    def change(self, text: str, score: Score) -> tuple[str, bool] | None:
        """Count a row, and give its earlier verdict if that differs."""
        if (label := score.predicted_label) is None:
            return None
        earlier = self.verdict(text, label)
        self.compared, self.unmatched = self.compared + bool(earlier), self.unmatched + (not earlier)
        if earlier is None or earlier == (label, bool(score.flagged)):
            return None
        self.changed += 1
        self.moves[earlier[0], label] += earlier[0] != label
        self.flags[label, not earlier[1]] += earlier[1] != bool(score.flagged)
        return earlier

    def lines(self) -> Iterator[str]:
        yield f"changed: {self.changed:,} of {self.compared:,} rows; {self.unmatched:,} more have no earlier verdict"
        for (before, after), count in (+self.moves).most_common():
            yield f"  {before!r} to {after!r}: {count:,}"
        for (label, flagged), count in (+self.flags).most_common():
            yield f"  {label!r} {'newly' if flagged else 'no longer'} flagged: {count:,}"


def _key(text: str) -> bytes:
    """The same for a text that has been through a CSV file or a spreadsheet."""
    return blake2b(" ".join(defused(text).split()).encode(errors="surrogatepass"), digest_size=16).digest()


def _read(path: Path, text_column: str) -> Iterator[tuple[bytes, str, bool]]:
    with list_sources([path], TableOptions()) as listing:
        for source in listing.sources:
            table = open_table(source, TableOptions(text_column))
            columns = Columns.of(table, list(islice(table.records(), SAMPLE_ROWS)))
            prefixes = [fold(name).removesuffix(_LABEL) for name in columns.names if fold(name).endswith(_LABEL)]
            if not prefixes:
                raise TableError(
                    f"{table.name} has no predicted_label column; give --previous an output of `mc2f rescore`"
                )
            same = any(record.get(text_column) for record in columns.sample)
            text = text_column if same else columns.text(None)
            for record in table.records():
                if label := label_of(record.get(prefixes[-1] + _LABEL)):  # the last of several is the newest
                    flagged = as_text(record.get(f"{prefixes[-1]}flagged")).strip().lower() in {"true", "1"}
                    yield _key(as_text(record.get(text))), label, flagged
