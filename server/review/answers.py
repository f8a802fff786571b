"""The file of answers beside the audit file: one line for each text that has been given its right label."""

import json
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.server.audit.private_files import rewrite
from mc2f.tables.audit import ANSWERS_SUFFIX, AuditRecord, ModelRecords

Label = str | list[str]  # a list for a multi-label or one-logit head


class _Line(BaseModel):
    text: str
    label: Label
    model_name: str | None = None


class Answer(NamedTuple):
    """`line` is kept as it was read, so that columns which somebody added survive."""

    label: Label
    model_name: str | None
    line: bytes


def answer_to(record: AuditRecord, label: Label, model_name: str | None) -> Answer:
    """The answer that gives the text of `record` this `label`, for the model called `model_name`."""
    fields: dict[str, object] = {
        "text": record.text,
        "label": label,
        "original": record.reading or record.text,
        "served_label": record.served_label,
        "reviewed": datetime.now(UTC).isoformat(timespec="seconds"),
        "model_name": model_name,
    }
    # The id and the author let `mc2f erase` find this answer after its record has expired.
    where_known = {"format": record.format, "id": record.id, "author": record.author}
    fields |= {name: value for name, value in where_known.items() if value is not None}
    return Answer(label, model_name, f"{json.dumps(fields)}\n".encode())


class AnswerFile:
    """The answers in `path`, by text. The file is replaced whole, so a kill or a full disk leaves the last good one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._answers: dict[str, Answer] = {}
        self._read_at: tuple[int, ...] = ()

    @property
    def answers(self) -> Mapping[str, Answer]:
        """The file is read again if somebody has edited or moved it."""
        if (state := self._state()) != self._read_at:
            self._answers, self._read_at = self._read() if state else {}, state
        return self._answers

    def change(self, changes: Mapping[str, Answer | None]) -> dict[str, Answer | None]:
        """Save `changes`, in which None takes an answer away. Returns the changes that would undo them."""
        before = self.answers
        after = {text: answer for text, answer in {**before, **changes}.items() if answer}
        if after:
            rewrite(self.path, (answer.line for answer in after.values()))
        else:
            self.path.unlink(missing_ok=True)
        self._answers, self._read_at = after, self._state()
        return {text: before.get(text) for text in changes}

    def _state(self) -> tuple[int, ...]:
        status = self.path.stat() if self.path.exists() else None
        return (status.st_ino, status.st_size, status.st_mtime_ns) if status else ()

    def _read(self) -> dict[str, Answer]:
        answers = {}
        for number, line in enumerate(self.path.read_bytes().removeprefix(BOM_UTF8).splitlines(), 1):
            try:
                if line.strip():
                    fields = _Line.model_validate_json(line)
                    answers[fields.text] = Answer(fields.label, fields.model_name, line + b"\n")
            except ValidationError:
                raise UserError(
                    f"{self.path}, line {number}: not a JSON object in UTF-8 with a text and a label; "
                    "correct or remove that line"
                ) from None
        return answers


def answer_files(audit: Path, models: Sequence[ModelRecords]) -> list[AnswerFile]:
    """The file for each of the `models` in the `audit` file.

    Models come and go in the audit file. A file keeps its model's answers, and no other model gets them.
    """
    plain = AnswerFile(audit.with_name(f"{audit.stem}{ANSWERS_SUFFIX}"))
    owners = {answer.model_name for answer in plain.answers.values()} - {None}
    files = []
    for model in models:
        named = audit.with_name(f"{audit.stem}.{quote(model.name or 'unnamed', safe='')}{ANSWERS_SUFFIX}")
        # Answers to a file of the first release name no model, so their texts tell whose they are.
        owns_plain = model.name in owners if owners else any(map(plain.answers.__contains__, model.counts))
        if len(models) == 1 and not named.exists() and (owns_plain or not owners):
            return [plain]
        if owns_plain and not named.exists():
            plain.path.rename(named)
            say(f"The audit file now holds several models, so {plain.path.name} is now {named.name}")
        files.append(AnswerFile(named))
    return files
