"""The queue of requests: bounded in tokens, and served so that neither small nor large ones wait on the other."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from mc2f.models.defender import Defender
from mc2f.models.encoding import Encoding
from mc2f.models.text.rows import Row
from mc2f.models.verdict import Verdict
from mc2f.server.errors import overloaded
from mc2f.server.settings import Settings

# No request counts for more of the queue than this, so that the largest legal one gets in and leaves room for others.
_LARGEST_SHARE = 0.6
_RATE_MEMORY = 0.9


@dataclass(eq=False)
class Job:
    """One request. Its rows are encoded a few at a time, in order. Cancelling `answer` drops the rest."""

    defender: Defender
    encoding: Encoding
    answer: Future[list[Verdict]] = field(default_factory=Future)
    queued_at: float = field(default_factory=time.perf_counter)
    started: bool = False

    @property
    def tokens_left(self) -> int:
        return self.encoding.tokens_left


class RequestQueue:
    """`rate` is the measured speed in tokens a second."""

    def __init__(self, settings: Settings) -> None:
        self.rate = 1.0
        self._settings = settings
        self._jobs: list[Job] = []
        self._reserved = 0.0
        self._queued = 0.0
        self._changed = threading.Condition()

    @property
    def capacity(self) -> float:
        return self._settings.queue_tokens or self.rate * self._settings.queue_seconds

    @property
    def tokens(self) -> int:
        return sum(job.tokens_left for job in list(self._jobs))

    def measured(self, tokens: int, seconds: float) -> None:
        self.rate = 1 / (_RATE_MEMORY / self.rate + (1 - _RATE_MEMORY) * seconds / tokens)

    def check_room(self, tokens: float) -> None:
        if self._queued + self._reserved + self._weight(tokens) > self.capacity:
            raise overloaded(max(1, math.ceil(self._queued / self.rate / 2)))

    @contextmanager
    def reserved(self, tokens: float) -> Iterator[None]:
        """Hold room for a request while it is tokenized. Only the event loop calls this."""
        self.check_room(tokens)
        weight = self._weight(tokens)
        self._reserved += weight
        try:
            yield
        finally:
            self._reserved -= weight

    def put(self, job: Job) -> None:
        with self._changed:
            self.check_room(job.tokens_left)
            self.put_back(job)

    def put_back(self, job: Job) -> None:
        """Queue a `job` that was admitted already, and has turned out to have more rows."""
        with self._changed:
            self._jobs.append(job)
            self._queued += self._weight(job.tokens_left)
            self._changed.notify()

    def take(self, budget: int, timeout: float) -> dict[Job, list[Row]]:
        """About `budget` tokens of rows: half for the jobs that are nearest their end, the rest for the oldest."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs, timeout)
            live = [job for job in self._jobs if not job.answer.done()]
            batch: dict[Job, list[Row]] = {}
            spent = 0
            for jobs, limit in ((sorted(live, key=lambda job: job.tokens_left), budget // 2), (live, budget)):
                limit = max(limit, spent + 1)
                for job in jobs:
                    while job.tokens_left and spent < limit:
                        row = job.encoding.take()
                        batch.setdefault(job, []).append(row)
                        spent += len(row)
                    if spent >= limit:
                        break
            self._jobs = [job for job in live if job.tokens_left]
            self._queued = sum(self._weight(job.tokens_left) for job in self._jobs)
            return batch

    def _weight(self, tokens: float) -> float:
        return min(tokens, _LARGEST_SHARE * self.capacity)
