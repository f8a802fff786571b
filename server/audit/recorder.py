"""Which of a server's verdicts go into the audit file, and what is recorded of each."""

import asyncio
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import TYPE_CHECKING

from mc2f.models.verdict import Action, Verdict
from mc2f.server.audit.audit_file import AuditFile, Fields
from mc2f.server.audit.commands import command_words
from mc2f.server.logs import log_error
from mc2f.server.settings import Settings
from mc2f.tables.audit import Kept

if TYPE_CHECKING:  # these load torch, which `review` and `erase` do without
    from mc2f.server.inference.served_model import Version
    from mc2f.server.metrics import Metrics

FLUSH_SECONDS = 5
_PATIENCE_SECONDS = 5  # how long a reply waits for its records while a large file is rewritten
_SECONDS_BETWEEN_EXPIRIES = 3600  # on a busy server some record has always just expired
_LONGEST_DAYS = 36500


@dataclass(frozen=True)
class Decision:
    """A `verdict` on a `text`. Its `id`, `author` and `text_format` are the caller's; `wave` is the id of its wave.

    A `trial` is no part of the traffic, so it is never sampled.
    """

    text: str
    id: str | int | None
    verdict: Verdict
    author: str | int | None = None
    wave: str | None = None
    text_format: str | None = None
    trial: bool = False


def open_audit(settings: Settings, metrics: "Metrics") -> "Audit | None":
    """The audit that the `settings` ask for, if any, which reports to these `metrics`."""
    if settings.audit_file is None:
        return None
    file = AuditFile(settings.audit_file, settings.audit_bytes, settings.audit_sample_size)
    return Audit(file, settings.audit_sample, metrics, settings.audit_days)


class Audit:
    """Chooses the decisions to keep for so many `days`, and writes them to a `file` on a thread of its own.

    The random sample has the file's fixed size, unless it is to be a `share` of all texts. A new text is written at
    once. Its repeats only raise its count, which `flush` writes as one more record.
    """

    def __init__(self, file: AuditFile, share: float | None, metrics: "Metrics", days: float) -> None:
        self._file, self._share, self._metrics = file, share, metrics
        self._lifetime = timedelta(days=min(days, _LONGEST_DAYS))
        self._failure: str | None = None
        self._next_expiry = 0.0
        self._writer = ThreadPoolExecutor(1, "audit")

    async def record(self, request_id: str, version: "Version", decisions: Sequence[Decision], caller: str) -> None:
        """Keep those that qualify of a request's `decisions`.

        Args:
            request_id: The id that the request has in the log.
            version: The model that made the decisions.
            decisions: One for each text that was judged.
            caller: Tells the holders of different keys apart, so that each gets a share of the file.
        """
        draws = [1.0 if decision.trial else random.random() for decision in decisions]
        highest = self._file.highest_draw(version.name) if self._share is None else self._share
        chosen = [
            (decision, kept, draw if draw < highest and self._share is None else None)
            for decision, draw in zip(decisions, draws, strict=True)
            if (kept := _reasons_to_keep(decision, version.defender.harmful, sampled=draw < highest))
        ]
        if not chosen:
            return
        source = self._source(request_id, version, caller)

        def write() -> None:
            with self._reporting(lost=len(chosen)), self._file.locked():
                for decision, kept, draw in chosen:
                    with self._reporting(lost=1):
                        if self._file.add(_fields(decision) | {"kept": kept, "draw": draw, "count": 1} | source):
                            self._count_written()

        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._writer.submit(write))), _PATIENCE_SECONDS)

    async def suggest(
        self, request_id: str, version: "Version", decision: Decision, scores: Mapping[str, float], caller: str
    ) -> bool:
        """Keep the `scores` that some labels should have had in a `decision`, and say whether they were written.

        `request_id`, `version` and `caller` are as for `record`.
        """
        suggestion = {"suggested": dict(scores), "kept": (Kept.SUGGESTED,)}
        record = _fields(decision) | suggestion | self._source(request_id, version, caller)

        def write() -> bool:
            with self._reporting(lost=1), self._file.locked():
                self._file.write(record)
                self._count_written()
                return True
            return False

        return await asyncio.wrap_future(self._writer.submit(write))

    def flush(self) -> None:
        """Have the counts of repeated texts written, and the file compacted if that is due."""
        self._writer.submit(self._flush)

    def close(self) -> None:
        self.flush()
        self._writer.shutdown()
        self._file.close()

    def _source(self, request_id: str, version: "Version", caller: str) -> Fields:
        now, defender = datetime.now(UTC), version.defender
        revision = defender.manifest.classifier.revision if defender.manifest else None
        return {
            "time": now.isoformat(timespec="seconds"),
            "expires": (now + self._lifetime).isoformat(timespec="seconds") if self._lifetime else None,
            "request_id": request_id,
            "caller": blake2b(caller.encode(), digest_size=3).hexdigest(),  # too short to identify a key
            "model": defender.fingerprint,
            "model_name": version.name,
            "classes": defender.labels,
            "task": defender.task_name,
            "served_with": command_words(version.spec, revision),
        }

    def _flush(self) -> None:
        with self._reporting(lost=0), self._file.locked():
            for record in self._file.take_repeats():
                with self._reporting(lost=1):
                    self._file.write(record)
                    self._count_written()
            if self._file.sample_overflows or (self._file.has_expired_records and time.time() >= self._next_expiry):
                self._file.compact()
                self._next_expiry = time.time() + min(_SECONDS_BETWEEN_EXPIRIES, self._lifetime.total_seconds() or 60)

    def _count_written(self) -> None:
        self._metrics.audit_records.inc()
        self._failure = None

    @contextmanager
    def _reporting(self, lost: int) -> Iterator[None]:
        """A full disk must not take the classifier down. If the block fails, so many records count as `lost`."""
        try:
            yield
        except OSError as error:
            self._metrics.audit_lost.inc(lost)
            if (cause := error.strerror or str(error)) != self._failure:
                log_error("audit_failed", file=str(self._file.path), cause=cause)
            self._failure = cause


def _reasons_to_keep(decision: Decision, harmful: Sequence[str], *, sampled: bool) -> tuple[Kept, ...]:
    verdict, enforced = decision.verdict, decision.verdict.would_be
    holds = {
        Kept.FLAGGED: _is_flagged(verdict) or verdict.action is Action.HOLD or decision.wave is not None,
        Kept.DISAGREED: enforced and (set(enforced.labels), enforced.action) != (set(verdict.labels), verdict.action),
        Kept.PROTECTED: not set(harmful).isdisjoint(verdict.labels),
        Kept.SAMPLED: sampled,
    }
    return tuple(reason for reason, held in holds.items() if held)


def _is_flagged(verdict: Verdict) -> bool:
    return bool(verdict.detection and verdict.detection.flagged)


def _fields(decision: Decision) -> Fields:
    verdict, detection = decision.verdict, decision.verdict.detection
    where_known = {
        "reading": None if verdict.reading == decision.text else verdict.reading,
        "format": decision.text_format,
        "would_be": verdict.would_be and asdict(verdict.would_be),
        "author": decision.author,
        "wave": decision.wave,
        "trial": decision.trial or None,
    }
    return {
        "text": decision.text,
        "label": None,
        "served_label": verdict.label,
        "served_labels": verdict.labels,
        "probs": verdict.probs,
        "action": verdict.action,
        "flagged": _is_flagged(verdict),
        "abstained": verdict.abstained,
        "reasons": detection.reasons if detection else (),
        "p_value": detection.p_value if detection else None,
        "spans": [asdict(span) for span in detection.spans] if detection else (),
        "more_spans": detection.more_spans if detection else 0,
        "id": decision.id,
        **{name: value for name, value in where_known.items() if value is not None},
    }
