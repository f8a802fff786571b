"""A review of one audit file, which follows the file when records are erased from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.server.audit.private_files import write_lock
from mc2f.server.review.answers import answer_files
from mc2f.server.review.worklist import Worklist
from mc2f.tables.audit import ModelRecords, audit_parts, read_audit

_END_BYTES = 4096


class Review:
    """A worklist for each model in the `audit` file. `labels` are the classes of one whose records list none."""

    def __init__(self, audit: Path, labels: Sequence[str] = ()) -> None:
        self._audit, self._ends = audit, _ends(audit)
        models = read_audit(audit)
        if labels and all(model.classes for model in models):
            say(f"--labels is not needed: {audit} lists the labels itself")
        models = [replace(model, classes=model.classes or _classes(model, labels)) for model in models]
        self.worklists = list(map(Worklist, models, answer_files(audit, models)))

    def refresh(self) -> None:
        """Forget the texts that have left the audit file, so that an erased one is neither shown nor saved again.

        A line's removal moves the bytes that ended the file when it was read. New lines leave them in place.
        """
        with suppress(FileNotFoundError):
            if all(_bytes_before(part, size) == end for part, (size, end) in self._ends.items()):
                return
        self._ends, models = _ends(self._audit), {}
        with suppress(UserError):  # nothing is left
            models = {model.name: model.records for model in read_audit(self._audit)}
        for worklist in self.worklists:
            # Records of the first release name no model, and get the name of any later record of theirs.
            worklist.keep_only(models.get(worklist.model.name) or models.get(None, []))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Answers are changed inside this block, so that no erasure can run at the same time."""
        with write_lock(self._audit):
            self.refresh()
            yield


def _ends(audit: Path) -> dict[Path, tuple[int, bytes]]:
    return {part: ((size := part.stat().st_size), _bytes_before(part, size)) for part in audit_parts(audit)}


def _bytes_before(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        return file.read(offset - file.seek(max(0, offset - _END_BYTES)))


def _classes(model: ModelRecords, labels: Sequence[str]) -> tuple[str, ...]:
    """The `labels` as the `model` spells them, or without any, those that it served."""
    served = {label.casefold(): label for record in model.records for label in record.served}
    named = {label.casefold(): served.get(label.casefold(), label) for label in labels}
    listed = ", ".join(sorted(served.values()))
    if named and not served.keys() <= named.keys():
        raise UserError(f"--labels lacks a label that the model gave; it gave {listed}")
    if len(named or served) < 2:
        raise UserError(f"this audit file does not list the model's labels; name them all: --labels {listed},OTHER")
    if not named:
        say(f"The file does not list the model's labels. It gave {listed}; if it has more, name them with --labels.")
    return tuple(named.values() or sorted(served.values()))
