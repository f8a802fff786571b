"""The texts of an audit file and of its older copy, model by model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.options import TaskName
from mc2f.models.verdict import Span

BYTE_ORDER_MARK = "\ufeff".encode()


@dataclass(frozen=True, slots=True)
class Record:
    """A line of the audit file. The defaults describe those of version 0.1, which wrote a line for each repeat."""

    text: str
    served_label: str | None
    model: str
    model_name: str | None = None
    served_labels: tuple[str, ...] | None = None
    classes: tuple[str, ...] = ()
    task: TaskName = TaskName.SINGLE_LABEL
    probs: tuple[float | None, ...] | None = None
    abstained: bool = False
    reasons: tuple[str, ...] | None = None
    spans: tuple[Span, ...] | None = None
    more_spans: int = 0
    reading: str | None = None
    kept: tuple[str, ...] = ("flagged",)
    id: str | int | None = None
    count: int | None = None
    time: str | None = None

    @property
    def served(self) -> tuple[str, ...]:
        """The labels that the caller got."""
        return self.served_labels or (() if self.served_label is None else (self.served_label,))


@dataclass(frozen=True)
class ModelRecords:
    """The latest record of each of a model's texts, and how often the text came. Version 0.1 recorded no `name`."""

    name: str | None
    classes: tuple[str, ...]
    task: TaskName
    records: list[Record]
    counts: Counter[str]


def read_audit(path: Path, labels: Sequence[str] = ()) -> list[ModelRecords]:
    """The models in the audit file at `path`. `labels` are the classes of a model whose records do not list them."""
    records = list(_records(path))
    if not records:
        raise UserError(f"{path} holds no audit record; give a file that `mc2f serve --audit-file` has written to")
    names = {record.model: record.model_name for record in records if record.model_name}
    by_name: dict[str | None, list[Record]] = defaultdict(list)
    for record in records:
        by_name[record.model_name or names.get(record.model)].append(record)
    if labels and all(any(record.classes for record in found) for found in by_name.values()):
        say(f"--labels is not needed: {path} lists the labels itself")
    return [_model(name, found, labels) for name, found in by_name.items()]


def _records(path: Path) -> Iterator[Record]:
    """A line that cannot be read is skipped: the server may be writing it, or have been killed while it did."""
    parse = TypeAdapter(Record).validate_json
    if path.is_dir():
        raise UserError(f"{path} is a folder; name the file that `mc2f serve --audit-file` writes")
    with ExitStack() as stack:
        # Both are opened first, so that a rotation during the reading loses nothing.
        parts = [part for part in (path.with_stem(f"{path.stem}.1"), path) if part.is_file()]
        if not parts:
            raise UserError(f"there is no file {path}; name the file that `mc2f serve --audit-file` writes")
        for part, file in [(part, stack.enter_context(part.open("rb"))) for part in parts]:
            skipped, read = [], 0
            for number, line in enumerate(file, 1):
                try:
                    if line := line.removeprefix(BYTE_ORDER_MARK).strip():
                        yield parse(line)
                        read += 1
                except ValidationError:
                    skipped.append(number)
            if skipped and read:
                lines = f"{len(skipped):,} lines, the first" if len(skipped) > 1 else "1 line,"
                say(f"{part}: skipped {lines} at line {skipped[0]}: not a whole audit record")
            elif skipped:
                say(f"{part}: no line is a whole audit record in UTF-8")


def _model(name: str | None, records: list[Record], labels: Sequence[str]) -> ModelRecords:
    latest: dict[str, Record] = {}
    by_version: Counter[tuple[str, str]] = Counter()
    for record in records:
        latest[record.text] = record
        by_version[record.model, record.text] = record.count or by_version[record.model, record.text] + 1
    counts: Counter[str] = Counter()
    for (_, text), count in by_version.items():
        counts[text] += count
    newest = next((record for record in reversed(records) if record.classes), records[-1])
    classes = newest.classes or _classes(records, labels)
    return ModelRecords(name, classes, newest.task, list(latest.values()), counts)


def _classes(records: list[Record], labels: Sequence[str]) -> tuple[str, ...]:
    """The `labels` as the model spells them, or without any, those that were served."""
    served = {label.casefold(): label for record in records for label in record.served}
    named = {label.casefold(): served.get(label.casefold(), label) for label in labels}
    listed = ", ".join(sorted(served.values()))
    if named and not served.keys() <= named.keys():
        raise UserError(f"--labels lacks a label that the model gave; it gave {listed}")
    if len(named or served) < 2:
        raise UserError(f"this audit file does not list the model's labels; name them all: --labels {listed},OTHER")
    if not named:
        say(f"The file does not list the model's labels. It gave {listed}; if it has more, name them with --labels.")
    return tuple(named.values() or sorted(served.values()))
