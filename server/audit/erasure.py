"""Removing records from an audit file and from its review's answers, also while a server or a review has them open."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mc2f.common.errors import UserError
from mc2f.common.folders import real
from mc2f.server.audit.private_files import mend, rewrite, write_lock
from mc2f.tables.audit import answer_paths, audit_parts, existing_parts, is_audit_file

Fields = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    """The records of any of the `authors`, with any of the `ids`, or from `before` a time in UTC, in ISO format.

    An author or an id that was sent as a number is named by its digits.
    """

    authors: Collection[str] = ()
    ids: Collection[str] = ()
    before: str | None = None

    def names(self, fields: Fields) -> bool:
        """Whether a record or an answer with these `fields` has one of the authors or ids."""
        pairs = (fields.get("author"), self.authors), (fields.get("id"), self.ids)
        return any(value is not None and str(value) in wanted for value, wanted in pairs)

    def is_older(self, fields: Fields) -> bool:
        """Whether a record with these `fields` is from before the time."""
        return bool(self.before and isinstance(time := fields.get("time"), str) and time < self.before)


@dataclass(frozen=True)
class Erased:
    """How many lines were `removed` from the file at `path`, and the numbers of those that are `unreadable`."""

    path: Path
    removed: int
    unreadable: list[int]


def erase(audit: Path, selection: Selection) -> list[Erased]:
    """Remove the `selection` from the `audit` file, from its older half and from the answers beside it.

    An answer or a suggestion goes if it names a selected author or id, or if they alone are known to have sent its
    text. No answer goes for its age.
    """
    answers = answer_paths(audit)
    parts = audit_parts(audit) if answers else existing_parts(audit)  # answers may outlive their audit file
    parts = list({real(part): part for part in (*audit_parts(real(audit)), *parts)}.values())
    if any(part.stat().st_size for part in parts) and not any(map(is_audit_file, parts)):
        raise UserError(f"{audit} holds no audit record; name the file that `mc2f serve --audit-file` writes")
    with write_lock(audit):
        theirs, others = set[int](), set[int]()
        for part in parts:
            mend(part)
            for _, fields in _lines(part):
                if fields and selection.names(fields):
                    theirs.add(hash(fields["text"]))
                elif (
                    fields and not fields.get("suggested") and (fields.get("id"), fields.get("author")) != (None, None)
                ):
                    others.add(hash(fields["text"]))
        theirs -= others

        def answer_goes(fields: Fields) -> bool:
            return selection.names(fields) or hash(fields["text"]) in theirs

        def record_goes(fields: Fields) -> bool:
            is_named = answer_goes if fields.get("suggested") else selection.names
            return is_named(fields) or selection.is_older(fields)

        # Answers go first: after a kill, a second run needs the records to find those of earlier releases.
        erased = [_without(path, answer_goes) for path in answers]
        return [_without(part, record_goes) for part in parts] + erased


def _without(path: Path, goes: Callable[[Fields], bool]) -> Erased:
    """The file is replaced even if no line goes. That tells a server to drop the repeats that it has yet to write."""
    removed, unreadable = 0, []

    def lines() -> Iterator[bytes]:
        nonlocal removed
        for number, (line, fields) in enumerate(_lines(path), 1):
            if fields and goes(fields):
                removed += 1
                continue
            if fields is None and line.strip():
                unreadable.append(number - removed)
            yield line

    rewrite(path, lines())
    return Erased(path, removed, unreadable)


def _lines(path: Path) -> Iterator[tuple[bytes, Fields | None]]:
    """Each line with its fields, or with None unless it is a JSON object with a text."""
    with path.open("rb") as file:
        for line in file:
            try:
                fields = json.loads(line.removeprefix(BOM_UTF8))
            except ValueError:
                fields = None
            yield line, fields if isinstance(fields, dict) and isinstance(fields.get("text"), str) else None
