"""The audit file's records, as every release wrote them. docs/files.md describes the fields."""

import glob
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from mc2f.common.errors import UserError
from mc2f.common.folders import real
from mc2f.common.progress import say

ANSWERS_SUFFIX = ".reviewed.jsonl"
_LONGEST_LINE = 16 * 2**20


class Kept(StrEnum):
    """Why a text was kept, the most urgent reason first."""

    FLAGGED = "flagged"
    DISAGREED = "disagreed"
    PROTECTED = "protected"
    SUGGESTED = "suggested"
    SAMPLED = "sampled"


@dataclass(frozen=True, slots=True)
class WouldBe:
    """What enforcing would have given a text that was only observed."""

    labels: tuple[str, ...]
    probs: tuple[float | None, ...]
    action: str | None


@dataclass(frozen=True, slots=True)
class AuditRecord:
    """A line of the audit file. Each default describes the records of a release that did not write that field.

    `suggested` holds the scores that a moderator says some labels should have. From 0.5 on, the text has the label.
    """

    text: str
    served_label: str | None
    model: str
    label: Any = None
    model_name: str | None = None
    served_with: tuple[str, ...] = ()
    served_labels: tuple[str, ...] | None = None
    classes: tuple[str, ...] = ()
    task: Literal["single-label", "multi-label", "one-logit"] = "single-label"
    probs: tuple[float | None, ...] | None = None
    action: str | None = None
    would_be: WouldBe | None = None
    abstained: bool = False
    reasons: tuple[str, ...] | None = None
    spans: tuple[dict[str, int | str], ...] | None = None
    more_spans: int = 0
    reading: str | None = None
    format: str | None = None
    kept: tuple[str, ...] = (Kept.FLAGGED,)
    draw: float | None = None
    id: str | int | None = None
    author: str | int | None = None
    wave: str | None = None
    trial: bool = False
    suggested: dict[str, float] | None = None
    caller: str | None = None
    count: int | None = None
    time: str | None = None
    expires: str | None = None

    @property
    def served(self) -> tuple[str, ...]:
        """The labels that the caller got."""
        return self.served_labels or (() if self.served_label is None else (self.served_label,))

    @property
    def suggested_labels(self) -> tuple[str, ...]:
        """The served labels, amended by the suggestion. Empty if that only rules out one of three or more classes."""
        said = {label: score >= 0.5 for label, score in (self.suggested or {}).items()}
        if self.task != "single-label":
            return tuple(label for label in self.classes if said.get(label, label in self.served))
        left = [label for label in self.classes if said.get(label, True)]
        best = [label for label in left if label in said] or [label for label in left if label in self.served] or left
        return tuple(best) if len(best) == 1 else ()

    @property
    def disputed(self) -> bool:
        """Whether a suggestion contradicts the labels that were served."""
        return bool(self.suggested) and set(self.suggested_labels) != set(self.served)


@dataclass(frozen=True)
class ModelRecords:
    """The latest record of each of a model's texts, oldest first, and how often each text came.

    The first release recorded neither the model's `name` nor its `classes`.
    """

    name: str | None
    classes: tuple[str, ...]
    task: str
    records: list[AuditRecord]
    counts: Counter[str]

    @property
    def sample(self) -> list[AuditRecord]:
        """The texts that were kept by chance. The others were kept for what they are, and give no fair rates."""
        return [record for record in self.records if Kept.SAMPLED in record.kept]


_validate = TypeAdapter(AuditRecord).validate_json


def parse_record(line: bytes) -> AuditRecord | None:
    """The record on a `line`, or None if it holds no whole one."""
    try:
        return _validate(line.removeprefix(BOM_UTF8))
    except ValidationError:
        return None


def is_audit_file(path: Path) -> bool:
    """Whether one of the first lines at `path` is an audit record."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return any(parse_record(file.readline(_LONGEST_LINE)) for _ in range(3))


def audit_parts(path: Path) -> list[Path]:
    """Those that exist of the audit file at `path` and the older half that earlier releases rotated it to."""
    return [part for part in (path.parent / f"{path.stem}.1{path.suffix}", path) if part.is_file()]


def answer_paths(audit: Path) -> list[Path]:
    """The files in which `mc2f review` has saved answers beside the `audit` file, or beside the target of that link."""
    found = {
        real(path): path
        for each in (real(audit), audit)
        for models in ("", ".*")
        for path in sorted(each.parent.glob(f"{glob.escape(each.stem)}{models}{ANSWERS_SUFFIX}"))
    }
    return list(found.values())


def read_audit(path: Path) -> list[ModelRecords]:
    """The records of each model in the audit file at `path`."""
    records = list(_records(path))
    if not records:
        raise UserError(f"{path} holds no audit record; give a file that `mc2f serve --audit-file` has written to")
    names = {record.model: record.model_name for record in records if record.model_name}
    by_name: dict[str | None, list[AuditRecord]] = defaultdict(list)
    for record in records:
        by_name[record.model_name or names.get(record.model)].append(record)
    return [_model(name, found) for name, found in by_name.items()]


def read_model(path: Path, model_name: str | None) -> ModelRecords:
    """The records in the audit file at `path` of the model called `model_name`, or else of the only one."""
    models = {model.name or "": model for model in read_audit(path)}
    return models[choose_model(models, model_name)]


def choose_model(names: Iterable[str], asked: str | None) -> str:
    """Among the `names` of the models that served some records, the one `asked` for, or else the only one."""
    found = sorted(set(filter(None, names)))
    if found and (asked not in found if asked else len(found) > 1):
        choices = ", ".join(repr(name[:40]) for name in found[:12])
        raise UserError(f"the records were served by {choices}; choose one of those with --model-name")
    return (asked or found[0]) if found else ""


def existing_parts(path: Path) -> list[Path]:
    """The `audit_parts` of a `path` that the user named, of which there must be one."""
    if parts := audit_parts(path):
        return parts
    problem = f"{path} is a folder" if path.is_dir() else f"there is no file {path}"
    raise UserError(f"{problem}; name the file that `mc2f serve --audit-file` writes")


def _records(path: Path) -> Iterator[AuditRecord]:
    """A line that cannot be read is skipped: the server may be writing it, or have been killed while it did."""
    for part in existing_parts(path):
        skipped, read = [], 0
        with part.open("rb") as file:
            for number, line in enumerate(file, 1):
                if record := parse_record(line):
                    yield record
                    read += 1
                elif line.removeprefix(BOM_UTF8).strip():
                    skipped.append(number)
        if skipped and read:
            lines = f"{len(skipped):,} lines, the first" if len(skipped) > 1 else "1 line,"
            say(f"{part}: skipped {lines} at line {skipped[0]}: not a whole audit record")
        elif skipped:
            say(f"{part}: no line is a whole audit record in UTF-8")


def _model(name: str | None, records: Sequence[AuditRecord]) -> ModelRecords:
    latest: dict[str, AuditRecord] = {}
    by_version: Counter[tuple[str, str]] = Counter()
    suggestions = [record for record in records if record.suggested]
    for record in (record for record in records if not record.suggested):
        earlier = latest.pop(record.text, None)
        if earlier and Kept.SAMPLED in earlier.kept and Kept.SAMPLED not in record.kept:  # under another fingerprint
            record = replace(record, kept=(*record.kept, Kept.SAMPLED))
        latest[record.text] = record
        # The first release wrote a line for each repeat, and no count.
        by_version[record.model, record.text] = record.count or by_version[record.model, record.text] + 1
    counts: Counter[str] = Counter()
    for (_, text), count in by_version.items():
        counts[text] += count
    for each in suggestions:  # a suggestion joins its text's record, and is no traffic
        known = latest.setdefault(each.text, each)
        kept, scores = dict.fromkeys([*known.kept, *each.kept]), {**(known.suggested or {}), **(each.suggested or {})}
        latest[each.text], counts[each.text] = (
            replace(known, kept=tuple(kept), suggested=scores),
            counts[each.text] or 1,
        )
    newest = next((record for record in reversed(records) if record.classes), records[-1])
    return ModelRecords(name, newest.classes, newest.task, list(latest.values()), counts)
