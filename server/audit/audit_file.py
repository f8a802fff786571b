"""The audit file of a running server, kept within its size and its records' lifetimes."""

import errno
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import Timeout

from mc2f.common.errors import UserError
from mc2f.server.audit.private_files import append, make_private, mend, rewrite, sole_use, write_lock
from mc2f.server.audit.retention import Entry, retained, text_key
from mc2f.tables.audit import Kept, audit_parts, parse_record

Fields = dict[str, Any]

_FILLED_AFTER_COMPACTION = 0.75
_SAMPLE_SLACK = 1.1  # so that the file is not rewritten for each text that joins the sample
_RETRY_SECONDS = 60


class AuditFile:
    """JSON Lines at `path`, within `most_bytes`, with a random sample of `sample_size` texts for each model.

    Lines are appended. Now and then the file is compacted: it is replaced by a copy without the lines that have
    expired, have been superseded or must make room. Only one thread may use it, but any may call `highest_draw`.
    """

    def __init__(self, path: Path, most_bytes: int, sample_size: int) -> None:
        self.path, self._most_bytes, self._sample_size = path, most_bytes, sample_size
        self._latest: dict[bytes | None, Entry] = {}
        self._repeats: dict[bytes, Fields] = {}
        self._sampled: dict[str | None, set[bytes | None]] = defaultdict(set)
        self._highest_draws: dict[str | None, float] = {}
        self._first_expiry: str | None = None
        self._left_as: tuple[int, ...] = ()
        self._retry_at = 0.0
        if path.exists() and not path.is_file():
            raise UserError(f"the audit file {path} is a folder or a device; name an ordinary file")
        self._write_lock, self._sole_use = write_lock(path), sole_use(path, "server")
        try:
            self._sole_use.acquire()
            with self.locked():
                for part in audit_parts(path):
                    make_private(part)
        except Timeout:
            raise UserError(f"another server is writing the audit file {path}; give each its own") from None
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
            raise UserError(f"cannot write the audit file {path} ({cause}); choose a writable folder") from None

    def close(self) -> None:
        self._sole_use.release()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Every change is made inside this block, which first reads the file again if another process changed it."""
        with self._write_lock:
            if not self.path.exists() or self._state() != self._left_as:
                self._repeats.clear()  # they may be of an author who has just been erased
                append(self.path, b"")
                make_private(self.path)
                mend(self.path)
                self._take_stock(self._entries())
            try:
                yield
            finally:
                self._left_as = self._state()

    def highest_draw(self, model_name: str) -> float:
        """A text joins the sample of the model `model_name` if it draws a lower number than this."""
        return self._highest_draws.get(model_name, 1.0 if self._sample_size else 0.0)

    def add(self, record: Fields) -> bool:
        """Write the `record` of a new text, and give True. That of a repeated text is left for `take_repeats`."""
        key = text_key(record["model_name"], record["model"], record["text"])
        if pending := self._repeats.get(key):
            self._repeats[key] = _repeated(record, pending["count"], pending["kept"], pending.get("draw"))
        elif written := self._latest.get(key):
            self._repeats[key] = _repeated(record, written.count, written.kept, written.draw)
        else:
            self.write(record)
        return key not in self._repeats

    def take_repeats(self) -> list[Fields]:
        """One record for each text that has come again since the last call, with its new count."""
        repeats, self._repeats = self._repeats, {}
        return list(repeats.values())

    def write(self, record: Fields) -> None:
        """Write a `record` whole, or raise `OSError` and leave no part of it."""
        line = _line(record)
        if len(line) > (1 - _FILLED_AFTER_COMPACTION) * self._most_bytes:
            raise OSError(errno.EFBIG, "a record is larger than a quarter of --audit-bytes")
        if self.path.stat().st_size + len(line) > self._most_bytes:
            self.compact(int(_FILLED_AFTER_COMPACTION * self._most_bytes))
        append(self.path, line)
        self._note(Entry.of(0, len(line), parse_record(line)))

    @property
    def has_expired_records(self) -> bool:
        return self._first_expiry is not None and self._first_expiry <= _now()

    @property
    def sample_overflows(self) -> bool:
        return any(len(keys) > _SAMPLE_SLACK * self._sample_size for keys in self._sampled.values())

    def compact(self, room: int | None = None) -> None:
        """Leave only the lines that are still wanted, and that fit into `room` bytes if that is given."""
        if time.monotonic() < self._retry_at:  # each try reads the whole file
            raise OSError(errno.ENOSPC, "the file could not be compacted a moment ago")
        entries = self._entries()
        staying = retained(entries, _now(), self._sample_size, room or self._most_bytes)
        try:
            rewrite(self.path, self._lines(entries, {entry.number: entry for entry in staying}))
        except OSError:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise
        self._take_stock(staying)

    def _entries(self) -> list[Entry]:
        with self.path.open("rb") as file:
            return [Entry.of(number, len(line), parse_record(line)) for number, line in enumerate(file)]

    def _lines(self, before: list[Entry], staying: Mapping[int, Entry]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for old, line in zip(before, file, strict=False):
                if new := staying.get(old.number):
                    yield line if new is old else _line(json.loads(line) | {"kept": new.kept, "draw": None})

    def _take_stock(self, entries: list[Entry]) -> None:
        self._latest, self._sampled, self._first_expiry = {}, defaultdict(set), None
        for entry in entries:
            self._note(entry)
        self._highest_draws = {
            name: sorted(self._latest[key].draw or 0 for key in keys)[self._sample_size - 1]
            for name, keys in self._sampled.items()
            if len(keys) >= self._sample_size > 0
        }

    def _note(self, entry: Entry) -> None:
        self._latest[entry.key] = entry
        if entry.draw is not None:
            self._sampled[entry.model_name].add(entry.key)
        if entry.expires:
            self._first_expiry = min(entry.expires, self._first_expiry or entry.expires)

    def _state(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _repeated(record: Fields, count: int, kept: tuple[str, ...], draw: float | None) -> Fields:
    """The `record` of a text that has come `count` times before, and was then `kept` for these reasons."""
    draws = [each for each in (draw, record.get("draw")) if each is not None]
    reasons = tuple(reason for reason in Kept if reason in {*kept, *record["kept"]})
    return record | {"count": count + 1, "kept": reasons, "draw": min(draws, default=None)}


def _line(record: Fields) -> bytes:
    return f"{json.dumps(record)}\n".encode()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
