"""The opt-in audit file: flagged texts, those with a protected label, and a random sample of all of them."""

import asyncio
import json
import os
import random
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any

from mc2f.common.errors import UserError
from mc2f.models.defender import Defender
from mc2f.models.verdict import Verdict
from mc2f.server.inference.model import Version
from mc2f.server.logs import log_error
from mc2f.server.metrics import Metrics

FLUSH_SECONDS = 5
_REMEMBERED_TEXTS = 50_000
_KEPT = ("flagged", "protected", "sampled")
_RECORD_START = b'{"text": '

Record = dict[str, Any]


class AuditFile:
    """JSON Lines in `path` and in one older file beside it, which together stay within `most_bytes`."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self.path, self._older, self._half = path, path.with_stem(f"{path.stem}.1"), most_bytes // 2
        try:
            self._mend()
            self._write(b"")
        except OSError as error:
            raise UserError(f"cannot write the audit file {path} ({error.strerror}); choose a writable one") from None

    def append(self, record: Record) -> None:
        """Write a `record` whole, or raise `OSError` and leave no part of it."""
        line = f"{json.dumps(record)}\n".encode()
        if len(line) > self._half:
            raise OSError(0, "a record is larger than half of --audit-bytes")
        if self.path.is_file() and self.path.stat().st_size + len(line) > self._half:
            self.path.replace(self._older)
        self._write(line)

    def records(self) -> Iterator[Record]:
        """Those that can be read, oldest first."""
        for path in (self._older, self.path):
            if path.is_file():
                with path.open("rb") as file:
                    for line in file:
                        with suppress(ValueError):
                            yield json.loads(line)

    def _write(self, content: bytes) -> None:
        with open(self.path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            size = os.fstat(file.fileno()).st_size
            try:
                while content:
                    content = content[file.write(content) :]
            except OSError:
                with suppress(OSError):
                    file.truncate(size)
                raise

    def _mend(self) -> None:
        """Remove the half record that a kill may have left, and end any other last line."""
        content = self.path.read_bytes() if self.path.is_file() else b""
        if last := content.rpartition(b"\n")[2]:
            try:
                json.loads(last)
            except ValueError:
                if _RECORD_START.startswith(last[: len(_RECORD_START)]):
                    return os.truncate(self.path, len(content) - len(last))
            self._write(b"\n")
        return None


@dataclass(frozen=True)
class Decision:
    """A `verdict` on a `text`, to which the caller gave an `id`."""

    text: str
    id: str | int | None
    verdict: Verdict


class Audit:
    """Chooses the decisions to keep, a share `sample` of them by chance, and writes them on a thread of its own.

    A new text is written at once. Its repeats only raise its count, which `flush` writes as one more record. So a
    flood of one text does not push the others out of the file.
    """

    def __init__(self, file: AuditFile, sample: float, metrics: Metrics) -> None:
        self._file, self._sample, self._metrics = file, sample, metrics
        self._seen: OrderedDict[bytes, tuple[int, frozenset[str]]] = OrderedDict()
        self._repeats: dict[bytes, Record] = {}
        self._failure: str | None = None
        self._writer = ThreadPoolExecutor(1, "audit")
        self._writer.submit(self._recall)

    async def record(self, request_id: str, version: Version, decisions: Sequence[Decision]) -> None:
        """Keep those that qualify of a request's `decisions`, which this `version` of a model made."""
        defender, protected = version.defender, version.protected
        chosen = [(each, kept) for each in decisions if (kept := self._reasons_to_keep(each.verdict, protected))]
        if not chosen:
            return
        time = datetime.now(UTC).isoformat(timespec="seconds")
        source = {"time": time, "request_id": request_id, "model": defender.fingerprint, "model_name": version.name}

        def write() -> None:
            for decision, kept in chosen:
                self._add(_record(decision, defender) | {"kept": kept, "count": 1} | source)

        await asyncio.wrap_future(self._writer.submit(write))

    def flush(self) -> None:
        """Have the counts of repeated texts written."""
        self._writer.submit(self._write_repeats)

    def close(self) -> None:
        self.flush()
        self._writer.shutdown()

    def _reasons_to_keep(self, verdict: Verdict, protected: frozenset[str]) -> list[str]:
        flagged = bool(verdict.detection and verdict.detection.flagged)
        holds = flagged, not protected.isdisjoint(verdict.labels), random.random() < self._sample
        return [reason for reason, held in zip(_KEPT, holds, strict=True) if held]

    def _add(self, record: Record) -> None:
        key = _key(record)
        count, kept = self._seen.get(key, (0, frozenset()))
        record |= {"count": count + 1, "kept": [reason for reason in _KEPT if reason in {*kept, *record["kept"]}]}
        self._remember(key, record["count"], record["kept"])
        if count:
            self._repeats[key] = record
        else:
            self._write(record)

    def _remember(self, key: bytes, count: int, kept: Sequence[str]) -> None:
        self._seen[key] = count, frozenset(kept)
        self._seen.move_to_end(key)
        if len(self._seen) > _REMEMBERED_TEXTS:
            self._seen.popitem(last=False)

    def _recall(self) -> None:
        """Counts go on from those in the file, since a later record supersedes an earlier one."""
        for record in self._file.records():
            with suppress(KeyError, TypeError, ValueError):  # a line of version 0.1, or one that was edited
                self._remember(_key(record), int(record["count"]), record["kept"])

    def _write_repeats(self) -> None:
        repeats, self._repeats = self._repeats, {}
        for record in repeats.values():
            self._write(record)

    def _write(self, record: Record) -> None:
        try:
            self._file.append(record)
        except OSError as error:  # a full disk must not take the classifier down
            self._metrics.audit_lost.inc()
            if error.strerror != self._failure:
                log_error("audit_failed", file=str(self._file.path), cause=error.strerror)
            self._failure = error.strerror
        else:
            self._metrics.audit_records.inc()
            self._failure = None


def _record(decision: Decision, defender: Defender) -> Record:
    verdict, detection = decision.verdict, decision.verdict.detection
    return {
        "text": decision.text,
        "label": None,
        "served_label": verdict.label,
        "served_labels": verdict.labels,
        "classes": defender.labels,
        "task": defender.task_name,
        "probs": verdict.probs,
        "flagged": bool(detection and detection.flagged),
        "abstained": verdict.abstained,
        "reasons": detection.reasons if detection else (),
        "p_value": detection.p_value if detection else None,
        "spans": [asdict(span) for span in detection.spans] if detection else (),
        "more_spans": detection.more_spans if detection else 0,
        **({} if verdict.reading in {None, decision.text} else {"reading": verdict.reading}),
        "id": decision.id,
    }


def _key(record: Record) -> bytes:
    return blake2b(f"{record['model_name']}@{record['model']} {record['text']}".encode(), digest_size=16).digest()
