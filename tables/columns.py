"""Which column holds the text, and which the label. Where that is not plain, the user is asked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import regex

from mc2f.tables.contents import SAMPLE_ROWS, Record, Table, TableError, as_text, is_blank
from mc2f.tables.label_cells import is_mark
from mc2f.tables.names import LABEL_NAMES, LIST_NAMES, TEXT_NAMES, as_written, fold

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|(?<!\S)\S{0,3}\p{L}")
_PROSE_WORDS = 2.5
_LONGEST_PLAIN_NAME = 3  # words
_MOST_CLASSES = 200
_MOST_LISTED = 12


@dataclass(frozen=True)
class Columns:
    """A table's columns, with rows to judge them by."""

    table: Table
    names: tuple[str, ...]
    sample: Sequence[Record]
    reserved: frozenset[str] = frozenset()

    @classmethod
    def of(cls, table: Table, records: Sequence[Record]) -> "Columns":
        names = dict.fromkeys([*table.columns, *(name for row in records if not row.problem for name in row.cells)])
        return cls(table, tuple(names), records)

    def text(self, given: str | None, *, earlier: str | None = None) -> str:
        """The text column. `earlier` is the choice in the file before, which holds if this file has it too."""
        if given is not None:
            return self._given(given, "--text-column")
        if kept := self._spellings(earlier):
            return kept[0]
        found = self._named(TEXT_NAMES[0]) or [name for name in self._named(TEXT_NAMES[1]) if self._has_words(name)]
        if not found:
            used = [name for name in self._free() if self._values(name)]
            found = used if len(self.names) == 1 else [name for name in used if self._is_prose(name)]
            if len(found) == 1 and len(_WORD.findall(found[0])) > _LONGEST_PLAIN_NAME:
                raise TableError(
                    f"the first row of {self.table.name} may be a text or a header; pass --no-header, "
                    f"or if it is the header, --text-column {self.names.index(found[0]) + 1}"
                )
        return self._only(found, "text", "--text-column")

    def labels(
        self, given: Sequence[str], text: str, *, earlier: Sequence[str] = (), multi_label: bool = False
    ) -> tuple[str, ...]:
        """The label columns: those `given`, or the `earlier` file's, or else the only one that could be.

        With `multi_label`, a table without a usual name for them may have a column of yes and no for each label.
        """
        if given:
            names = tuple(dict.fromkeys(self._given(name, "--label-column") for name in given))
            if text in names:
                raise TableError(f"{text!r} cannot be both text and label; change --text-column or --label-column")
            return names
        if len(earlier) > 1:
            return self.labels(earlier, text)
        found = self._named_labels(earlier)
        scored = any(fold(name).endswith("predicted label") for name in self.names)  # a model's answers are no labels
        if not found and not scored:
            others = [name for name in self._free() if name != text]
            marked = tuple(name for name in others if self._is_marks(name))
            found = self._named(LIST_NAMES) if multi_label else []
            if multi_label and marked and not found:
                return marked
            found = found or [name for name in others if self._is_classes(name)]
            if len(found) > 1 and len(marked) > 1:
                cause = f"{self.table.name} has several columns that could be the label"
                raise self._refusal(cause, "--label-column, once for each if a text can have several labels,", found)
        return (self._only([name for name in found if name != text], "label", "--label-column"),)

    def names_a_label(self, earlier: Sequence[str]) -> bool:
        """Whether a column has a usual name for labels, or the name of the `earlier` file's label column."""
        return bool(self._named_labels(earlier))

    def spelling(self, name: str) -> str | None:
        """This table's spelling of a column's `name`, if it has that column."""
        return next(iter(self._spellings(name)), None)

    def reserving(self, names: Sequence[str]) -> "Columns":
        """The same columns, of which `names` are never taken for the text or the label unless the user says so."""
        return replace(self, reserved=frozenset(found for name in names for found in self._spellings(name)))

    def _free(self) -> list[str]:
        return [name for name in self.names if name not in self.reserved]

    def _named_labels(self, earlier: Sequence[str]) -> list[str]:
        kept = self._spellings(earlier[0]) if earlier else []
        return kept or self._named(LABEL_NAMES[0]) or self._named(LABEL_NAMES[1])

    def _given(self, given: str, flag: str) -> str:
        if found := self._spellings(given):
            return found[0]
        if given.strip().isdecimal() and 1 <= int(given) <= len(self.names):
            return self.names[int(given) - 1]
        if not all(is_blank(row.get(given)) for row in self._spread):
            return given
        raise self._refusal(f"{self.table.name} has no column {given!r}", flag, self.names)

    def _spellings(self, wanted: str | None) -> list[str]:
        if wanted is None:
            return []
        return [wanted] if wanted in self.names else [name for name in self.names if fold(name) == fold(wanted)]

    def _named(self, usual: frozenset[str]) -> list[str]:
        found = [name for name in self._free() if as_written(name) in usual]
        names = set(found)
        together = any(len(names.intersection(row.cells)) > 1 for row in self.sample[:SAMPLE_ROWS])
        return found if together or len(set(map(fold, found))) > 1 else found[:1]  # JSON rows may differ in case

    def _only(self, found: Sequence[str], what: str, flag: str) -> str:
        if len(found) == 1:
            return found[0]
        count = "several columns" if found else "no column"
        raise self._refusal(f"{self.table.name} has {count} that could be the {what}", flag, found or self.names)

    def _refusal(self, cause: str, flag: str, names: Sequence[str]) -> TableError:
        listed = [f"{name[:40]!r} ({self.names.index(name) + 1})" for name in names[:_MOST_LISTED]]
        more = f" and {len(names) - len(listed):,} more" if len(names) > len(listed) else ""
        return TableError(f"{cause}; pass {flag} with a name or position from: {', '.join(listed)}{more}")

    def _values(self, name: str) -> list[Any]:
        return self._filled_cells.get(name, [])

    @cached_property
    def _spread(self) -> Sequence[Record]:
        return self.sample[:: max(1, len(self.sample) // SAMPLE_ROWS)]

    @cached_property
    def _filled_cells(self) -> dict[str, list[Any]]:
        """Each column's values, gathered in one pass, since a table may have thousands of columns."""
        found: dict[str, list[Any]] = defaultdict(list)
        for row in self._spread:
            for name, value in row.cells.items():
                if not is_blank(value):
                    found[name].append(value)
        return found

    def _mostly_filled(self, values: Sequence[Any]) -> bool:
        return 2 * len(values) >= min(len(self.sample), SAMPLE_ROWS)

    def _words(self, name: str) -> float:
        counts = [len(_WORD.findall(value[:200])) if isinstance(value, str) else 0 for value in self._values(name)]
        return fmean(counts or [0])

    def _has_words(self, name: str) -> bool:
        return self._words(name) >= 0.5 and (self._is_prose(name) or not self._is_classes(name))

    def _is_prose(self, name: str) -> bool:
        return self._mostly_filled(self._values(name)) and self._words(name) >= _PROSE_WORDS

    def _is_marks(self, name: str) -> bool:
        return bool(values := self._values(name)) and all(map(is_mark, values))

    def _is_classes(self, name: str) -> bool:
        values = self._values(name)
        distinct = len({fold(as_text(value)[:200]) for value in values})
        return self._mostly_filled(values) and 2 <= distinct <= min(_MOST_CLASSES, 0.75 * len(values))
