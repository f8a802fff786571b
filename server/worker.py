"""The one thread that runs the model, on batches that it draws from many callers."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress
from itertools import islice

from mc2f.models.defender import Defender, Screened
from mc2f.models.text.rows import Row
from mc2f.server.errors import Refusal, unavailable
from mc2f.server.logs import log_failure
from mc2f.server.metrics import Metrics
from mc2f.server.queue import Job, RequestQueue

_STUCK_SECONDS = 120
_WARM_UP = "a text of some length, which stands for a usual request while the server measures its own speed"


class Worker:
    """`defender` is set once the model is loaded and warm."""

    def __init__(self, load: Callable[[], Defender], backlog: RequestQueue, metrics: Metrics) -> None:
        self.defender: Defender | None = None
        self._load, self._backlog, self._metrics = load, backlog, metrics
        self._beat = time.monotonic()
        self._stopping = False
        self._thread = threading.Thread()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() and (self.defender is None or time.monotonic() - self._beat < _STUCK_SECONDS)

    def start(self, on_ready: Callable[[Defender], None], on_error: Callable[[Exception], None]) -> None:
        def run() -> None:
            try:
                defender = self._warm(self._load())
                on_ready(defender)
            except Exception as error:
                return on_error(error)
            self._beat, self.defender = time.monotonic(), defender
            return self._work(defender)

        self._thread = threading.Thread(target=run, name="inference", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._thread.join(timeout=5 if self.defender else 0)

    def _warm(self, defender: Defender) -> Defender:
        defender.warm_up()
        (item,) = items = [defender.tokenize(_WARM_UP)]
        items *= defender.runtime.batch_tokens // item.cost + 1
        started = time.perf_counter()
        defender.screen(items)
        self._backlog.rate = item.cost * len(items) / (time.perf_counter() - started)
        return defender

    def _work(self, defender: Defender) -> None:
        budget = defender.runtime.batch_tokens
        batch: dict[Job, list[Row]] = {}
        try:
            while not self._stopping:
                batch = self._backlog.take(budget, timeout=0.2)
                self._beat, started = time.monotonic(), time.perf_counter()
                if batch:
                    self._step(defender, batch)
                if (tokens := sum(len(row) for rows in batch.values() for row in rows)) >= budget // 2:
                    self._backlog.measured(tokens, time.perf_counter() - started)
        finally:
            for job in [*batch, *self._backlog.take(2**62, timeout=0)]:
                _fail(job, unavailable("without its inference worker"))

    def _step(self, defender: Defender, batch: dict[Job, list[Row]]) -> None:
        for job in batch:
            if not job.started:
                job.started = True
                self._metrics.stage("queue").observe(time.perf_counter() - job.queued_at)
        exhausted = [job for job in batch if not job.tokens_left]
        self._isolating(list(batch), lambda jobs: self._encode(defender, {job: batch[job] for job in jobs}))
        for job in exhausted:
            if job.tokens_left:  # its passages
                self._backlog.put_back(job)
        for policy in dict.fromkeys(job.defender for job in batch):
            encoded = [job for job in batch if job.defender is policy and job.encoding.done]
            self._isolating(encoded, self._finish)

    def _isolating(self, jobs: list[Job], work: Callable[[list[Job]], None]) -> None:
        """If work on a batch fails, find out whose fault it is by doing each job alone."""
        try:
            if jobs := [job for job in jobs if not job.answer.done()]:
                work(jobs)
        except Exception as error:
            if len(jobs) > 1:
                for job in jobs:
                    self._isolating([job], work)
                return
            log_failure(error)
            self._metrics.failures.inc()
            _fail(jobs[0], Refusal(500, "the model failed on a text of this request, or its output was not finite"))

    def _encode(self, defender: Defender, batch: dict[Job, list[Row]]) -> None:
        rows = [row for part in batch.values() for row in part]
        with self._metrics.stage("encode").time():
            defender.encode({job.encoding: part for job, part in batch.items()})
        self._metrics.batch_rows.observe(len(rows))
        self._metrics.tokens.inc(sum(map(len, rows)))

    def _finish(self, jobs: list[Job]) -> None:
        """Requests with nothing to purify are answered before the others are solved."""
        defender = jobs[0].defender
        with self._metrics.stage("detect").time():
            screened = iter(defender.detect([text for job in jobs for text in job.encoding.texts]))
        by_job = [(job, list(islice(screened, len(job.encoding.texts)))) for job in jobs]
        slow = {job: items for job, items in by_job if any(item.needs_solve for item in items)}
        _answer(defender, {job: items for job, items in by_job if job not in slow})
        if slow:
            with self._metrics.stage("purify").time():
                _answer(defender, slow)


def _answer(defender: Defender, jobs: dict[Job, list[Screened]]) -> None:
    everything: Sequence[Screened] = [item for items in jobs.values() for item in items]
    verdicts = iter(defender.resolve(everything))
    for job, items in jobs.items():
        own = list(islice(verdicts, len(items)))
        with suppress(InvalidStateError):  # its caller has gone
            job.answer.set_result(own)


def _fail(job: Job, refusal: Refusal) -> None:
    with suppress(InvalidStateError):
        job.answer.set_exception(refusal)
