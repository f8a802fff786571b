"""The threads that run a model, on batches that they draw from many callers.

There are two, so that the encoder works on one batch while Python screens, detects and purifies the other.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import InvalidStateError
from contextlib import suppress
from itertools import islice

from mc2f.models.defender import Assessment, Defender
from mc2f.models.encoder_job import Pass
from mc2f.server.inference.queue import QueuedRequest, RequestQueue, fail
from mc2f.server.inference.sharing import Share
from mc2f.server.logs import log_failure
from mc2f.server.metrics import ModelMetrics
from mc2f.server.refusals import Refusal, unavailable

IDLE_SECONDS = 0.2  # how long it waits for work before it looks round
_STUCK_SECONDS = 120
_THREADS = 2

Batch = dict[QueuedRequest, list[Pass]]


class Worker:
    """Each request brings its own defender, so that during a reload two versions of the model share the worker."""

    def __init__(self, queue: RequestQueue, share: Share, metrics: ModelMetrics) -> None:
        self._queue, self._share, self._metrics = queue, share, metrics
        self._stopping = self._failed = False
        self._stepping: list[None] = []  # one entry for each thread that has a batch
        threads = [threading.Thread(target=self._work, name="inference", daemon=True) for _ in range(_THREADS)]
        self._beats = dict.fromkeys(threads, time.monotonic())
        for thread in threads:
            thread.start()

    @property
    def alive(self) -> bool:
        return not (self._stopping or self._failed or self._stuck)

    @property
    def _stuck(self) -> bool:
        return min(self._beats.values()) < time.monotonic() - _STUCK_SECONDS

    def stop(self) -> None:
        end, self._stopping = time.monotonic() + (0 if self._stuck else 5), True
        for thread in self._beats:
            thread.join(max(end - time.monotonic(), 0))
        self._refuse_all()

    def _work(self) -> None:
        while not self._stopping:
            try:
                waiting = self._queue.wait(IDLE_SECONDS)
                self._beats[threading.current_thread()] = time.monotonic()
                if self._failed:  # requests that were being read still arrive
                    self._refuse_all()
                elif waiting:
                    self._stepping.append(None)
                    self._step()
                    self._stepping.pop()
            except BaseException as error:
                log_failure(error)
                self._failed = True
                self._refuse_all()

    def _refuse_all(self) -> None:
        for request in self._queue.clear():
            fail(request.answer, unavailable("without its inference worker"))

    def _step(self) -> None:
        started, budget, sharing = time.perf_counter(), self._queue.batch_tokens, len(self._stepping)
        self._share.give_way()
        batch = self._queue.take(budget)
        for request in batch:
            if not request.started:
                request.started = True
                self._metrics.stage("queue").observe(time.perf_counter() - request.queued_at)
        for defender in dict.fromkeys(request.defender for request in batch):
            own = [request for request in batch if request.defender is defender]
            self._isolating(own, lambda requests: self._encode({request: batch[request] for request in requests}))
            self._share.give_way()
            self._isolating(self._queue.claim(own), self._finish)
        if (tokens := sum(len(row) for rows in batch.values() for row in rows)) >= budget // 2:
            # The threads share the cores, so each has had only its part of the time.
            self._queue.measured(tokens, (time.perf_counter() - started) / ((sharing + len(self._stepping)) / 2))

    def _isolating(self, requests: list[QueuedRequest], work: Callable[[list[QueuedRequest]], None]) -> None:
        """If work on a batch fails, find out whose fault it is by doing each request alone."""
        try:
            if requests := [request for request in requests if not request.answer.done()]:
                work(requests)
        except Exception as error:
            if len(requests) > 1:
                for request in requests:
                    self._isolating([request], work)
                return
            log_failure(error)
            self._metrics.failures.inc()
            message = "the model failed on a text of this request, or its output was not finite"
            fail(requests[0].answer, Refusal(500, message))

    def _encode(self, batch: Batch) -> None:
        rows = [row for part in batch.values() for row in part]
        started = time.perf_counter()
        next(iter(batch)).defender.encode({request.job: part for request, part in batch.items()})
        self._share.batch_seconds = time.perf_counter() - started
        self._metrics.stage("encode").observe(self._share.batch_seconds)
        self._metrics.batch_rows.observe(len(rows))
        self._metrics.tokens.inc(sum(map(len, rows)))

    def _finish(self, requests: list[QueuedRequest]) -> None:
        """Requests with nothing to purify are answered before the others are solved."""
        defender = requests[0].defender
        with self._metrics.stage("detect").time():
            assessed = iter(defender.detect([text for request in requests for text in request.job.texts]))
        by_request = {request: list(islice(assessed, len(request.job.texts))) for request in requests}
        slow = {request: items for request, items in by_request.items() if any(item.needs_solve for item in items)}
        self._share.give_way()
        _answer(defender, {request: items for request, items in by_request.items() if request not in slow})
        if slow:
            with self._metrics.stage("purify").time():
                _answer(defender, slow)


def _answer(defender: Defender, requests: dict[QueuedRequest, list[Assessment]]) -> None:
    verdicts = iter(defender.resolve([item for items in requests.values() for item in items]))
    for request, items in requests.items():
        own = list(islice(verdicts, len(items)))
        with suppress(InvalidStateError):  # its caller has gone
            request.answer.set_result(own)
