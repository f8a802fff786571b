"""The columns that a re-scored row gains."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from mc2f.common.errors import UserError
from mc2f.common.kinds import FileKind
from mc2f.common.progress import say
from mc2f.models.verdict import Action
from mc2f.tables import FileLimits, Format, TableError, TableOptions
from mc2f.tables.names import fold
from mc2f.tables.readers import open_table
from mc2f.tables.sources import list_sources

SEPARATOR = ";"  # between several labels or reasons in one cell

BASIC_TYPES: dict[str, type] = {
    "predicted_label": str,
    "confidence": float,
    "flagged": bool,
    "abstained": bool,
    "p_value": float,
    "purified": bool,
    "bundle": str,
    "error": str,
}
_OPTIONAL = ("action", "predicted_action", "predicted_labels", "reasons", "reading")
_PREVIOUS = ("previous_label", "previous_labels", "previous_flagged")
_LABEL_SCORE = "score_"


class Score(NamedTuple):
    """A text's verdict as plain data, or the `error` that left it without one.

    `labels` are those given, best first. `flagged`, `p_value` and `purified` are None with the defence off.
    """

    labels: Sequence[str] = ()
    confidence: float | None = None
    probs: Sequence[float] = ()
    flagged: bool | None = None
    abstained: bool | None = None
    p_value: float | None = None
    purified: bool | None = None
    reasons: Sequence[str] = ()
    reading: str | None = None
    action: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class AddedColumns:
    """Which columns a job adds.

    `model` is `name@fingerprint`, and `labels` are the model's. Unless they are `exclusive`, each gets a column for its
    score. `reasons` and `readings` say whether the user asked for those, and `prefix` goes before every name.
    `action` names the column of actions, which only a model with a harmful label has.
    """

    model: str
    labels: tuple[str, ...]
    exclusive: bool
    prefix: str = ""
    reasons: bool = False
    readings: bool = False
    action: str | None = None

    def beside(self, columns: Collection[str], *, compared: bool) -> Self:
        """These columns, named so that none clashes with the input's `columns`. `compared` adds `previous_types`.

        Two clashes are too common to refuse: that with our own audit file, and with a moderation export's `action`.
        """
        taken = {fold(name): name for name in columns}
        added = self.types | (self.previous_types if compared else {})
        if not (clash := next((taken[fold(name)] for name in added if fold(name) in taken), None)):
            return self
        if not self.prefix and "served_label" in columns:
            say("The input holds the verdicts that were served, so the new columns begin with new_.")
            return replace(self, prefix="new_").beside(columns, compared=compared)
        if self.action == "action" and fold(clash) == fold(self.prefix + self.action):
            say(f"The input has a column {clash!r}, so the new one is {self.prefix}predicted_action.")
            return replace(self, action="predicted_action").beside(columns, compared=compared)
        raise UserError(
            f"the input already has a column {clash!r}; rename the new ones with --prefix, as in --prefix v2_"
        )

    @cached_property
    def types(self) -> dict[str, type]:
        types = BASIC_TYPES | ({self.action: str} if self.action else {})
        if not self.exclusive:
            types |= {"predicted_labels": str} | {_LABEL_SCORE + label: float for label in self.labels}
        types |= {name: str for name, wanted in (("reasons", self.reasons), ("reading", self.readings)) if wanted}
        return self._prefixed(types)

    @cached_property
    def previous_types(self) -> dict[str, type]:
        """The further columns of the list of changes."""
        several: dict[str, type] = {} if self.exclusive else {"previous_labels": str}
        return self._prefixed({"previous_label": str, **several, "previous_flagged": bool})

    def cells(self, score: Score) -> dict[str, Any]:
        cells: list[Any] = [next(iter(score.labels), None), score.confidence, score.flagged, score.abstained]
        cells += [score.p_value, score.purified, self.model, score.error]
        if self.action:
            cells.append(score.action or Action.HOLD.value)  # a row that could not be judged is held
        if not self.exclusive:
            cells.append(None if score.error else SEPARATOR.join(score.labels))
            cells += [None] * len(self.labels) if score.error else score.probs
        if self.reasons:
            cells.append(None if score.flagged is None else SEPARATOR.join(score.reasons))
        if self.readings:
            cells.append(score.reading)
        return dict(zip(self.types, cells, strict=True))

    def previous_cells(self, labels: Sequence[str], flagged: bool) -> dict[str, Any]:
        several = [] if self.exclusive else [SEPARATOR.join(labels)]
        return dict(zip(self.previous_types, [next(iter(labels), None), *several, flagged], strict=True))

    def _prefixed(self, types: dict[str, type]) -> dict[str, type]:
        return {self.prefix + name: kind for name, kind in types.items()}


def scored_table(limits: FileLimits) -> FileKind:
    """The kind of output that `mc2f rescore` writes. An earlier one is read within these `limits`."""
    return FileKind("output of `mc2f rescore`", lambda path: _is_scored(path, TableOptions(limits=limits)))


def _is_scored(path: Path, options: TableOptions) -> bool:
    """Whether a table ends in the added columns. One to which someone has added a column holds their work."""
    try:
        with list_sources([path], options) as listing:
            table = open_table(listing.sources[0], options)
            if listing.sources[0].format is not Format.JSONL:
                return _ends_in_added_columns(table.columns)
            return all(_ends_in_added_columns(list(record.cells)) for record in table.sample())
    except TableError:
        return False


def _ends_in_added_columns(names: Sequence[str]) -> bool:
    starts = [place for place, name in enumerate(names) if name.endswith("predicted_label")]
    if not starts:
        return False
    prefix = names[starts[-1]].removesuffix("predicted_label")
    added = [name.removeprefix(prefix) for name in names[starts[-1] :]]
    basic, further = added[: len(BASIC_TYPES)], added[len(BASIC_TYPES) :]
    known = (name in _OPTIONAL + _PREVIOUS or name.startswith(_LABEL_SCORE) for name in further)
    return basic == list(BASIC_TYPES) and all(known)
