"""The one thread that runs a model's encoder, on batches that it draws from many callers.

While more rows wait, a second thread detects and purifies, so that the encoder does not stand still meanwhile.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from mc2f.models.defender import Assessment, Defender
from mc2f.models.job import Pass
from mc2f.server.inference.queue import QueuedRequest, RequestQueue, fail
from mc2f.server.inference.sharing import Share
from mc2f.server.logs import log_failure
from mc2f.server.metrics import ModelMetrics
from mc2f.server.refusals import Refusal, unavailable

IDLE_SECONDS = 0.2  # how long it waits for work before it looks round
_STUCK_SECONDS = 120

Batch = dict[QueuedRequest, list[Pass]]


class Worker:
    """Each request brings its own defender, so that during a reload two versions of the model share the worker."""

    def __init__(self, queue: RequestQueue, share: Share, metrics: ModelMetrics) -> None:
        self._queue, self._share, self._metrics = queue, share, metrics
        self._beat = time.monotonic()
        self._stopping = False
        self._finisher = ThreadPoolExecutor(1, "finisher")
        self._finishing: Future[None] | None = None
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() and time.monotonic() - self._beat < _STUCK_SECONDS

    def stop(self) -> None:
        self._stopping = True
        self._thread.join(timeout=5 if self.alive else 0)
        self._finisher.shutdown(wait=False)
        self._refuse_all()

    def _work(self) -> None:
        try:
            while not self._stopping:
                waiting = self._queue.wait(IDLE_SECONDS)
                self._beat = time.monotonic()
                if waiting:
                    self._step()
        except BaseException as error:
            log_failure(error)
            self._refuse_all()

    def _refuse_all(self) -> None:
        for request in self._queue.clear():
            fail(request.answer, unavailable("without its inference worker"))

    def _step(self) -> None:
        started, budget = time.perf_counter(), self._queue.batch_tokens
        self._share.give_way()
        if not (batch := self._queue.take(budget)):
            self._wait_for_finisher()
        for request in batch:
            if not request.started:
                request.started = True
                self._metrics.stage("queue").observe(time.perf_counter() - request.queued_at)
        for defender in dict.fromkeys(request.defender for request in batch):
            own = [request for request in batch if request.defender is defender]
            self._isolating(own, lambda requests: self._encode({request: batch[request] for request in requests}))
            self._share.give_way()
            if encoded := [request for request in own if request.job.done]:
                self._hand_over(encoded)
        if (tokens := sum(len(row) for rows in batch.values() for row in rows)) >= budget // 2:
            self._queue.measured(tokens, time.perf_counter() - started)

    def _hand_over(self, requests: list[QueuedRequest]) -> None:
        """Finish encoded `requests`. The encoder gets at most one batch ahead, which bounds what waits."""
        self._wait_for_finisher()
        if self._queue.tokens:
            self._finishing = self._finisher.submit(self._isolating, requests, self._finish)
        else:
            self._isolating(requests, self._finish)

    def _wait_for_finisher(self) -> None:
        if self._finishing:
            self._finishing.result()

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
