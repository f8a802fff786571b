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
from mc2f.server.queue import QueuedRequest, RequestQueue

_STUCK_SECONDS = 120
_WARM_UP = "a text of some length, which stands for a usual request while the server measures its own speed"


class Worker:
    """`defender` is set once the model is loaded and warm."""

    def __init__(self, load: Callable[[], Defender], queue: RequestQueue, metrics: Metrics) -> None:
        self.defender: Defender | None = None
        self._load, self._queue, self._metrics = load, queue, metrics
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
        self._queue.rate = item.cost * len(items) / (time.perf_counter() - started)
        return defender

    def _work(self, defender: Defender) -> None:
        budget = defender.runtime.batch_tokens
        try:
            while not self._stopping:
                batch = self._queue.take(budget) if self._queue.wait(0.2) else {}
                self._beat, started = time.monotonic(), time.perf_counter()
                if batch:
                    self._step(defender, batch)
                if (tokens := sum(len(row) for rows in batch.values() for row in rows)) >= budget // 2:
                    self._queue.measured(tokens, time.perf_counter() - started)
        finally:
            for request in self._queue.clear():
                _fail(request, unavailable("without its inference worker"))

    def _step(self, defender: Defender, batch: dict[QueuedRequest, list[Row]]) -> None:
        for request in batch:
            if not request.started:
                request.started = True
                self._metrics.stage("queue").observe(time.perf_counter() - request.queued_at)
        self._isolating(
            list(batch), lambda requests: self._encode(defender, {request: batch[request] for request in requests})
        )
        for policy in dict.fromkeys(request.defender for request in batch):
            encoded = [request for request in batch if request.defender is policy and request.encoding.done]
            self._isolating(encoded, self._finish)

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
            _fail(requests[0], Refusal(500, "the model failed on a text of this request, or its output was not finite"))

    def _encode(self, defender: Defender, batch: dict[QueuedRequest, list[Row]]) -> None:
        rows = [row for part in batch.values() for row in part]
        with self._metrics.stage("encode").time():
            defender.encode({request.encoding: part for request, part in batch.items()})
        self._metrics.batch_rows.observe(len(rows))
        self._metrics.tokens.inc(sum(map(len, rows)))

    def _finish(self, requests: list[QueuedRequest]) -> None:
        """Requests with nothing to purify are answered before the others are solved."""
        defender = requests[0].defender
        with self._metrics.stage("detect").time():
            screened = iter(defender.detect([text for request in requests for text in request.encoding.texts]))
        by_request = [(request, list(islice(screened, len(request.encoding.texts)))) for request in requests]
        slow = {request: items for request, items in by_request if any(item.needs_solve for item in items)}
        _answer(defender, {request: items for request, items in by_request if request not in slow})
        if slow:
            with self._metrics.stage("purify").time():
                _answer(defender, slow)


def _answer(defender: Defender, requests: dict[QueuedRequest, list[Screened]]) -> None:
    everything: Sequence[Screened] = [item for items in requests.values() for item in items]
    verdicts = iter(defender.resolve(everything))
    for request, items in requests.items():
        own = list(islice(verdicts, len(items)))
        with suppress(InvalidStateError):  # its caller has gone
            request.answer.set_result(own)


def _fail(request: QueuedRequest, refusal: Refusal) -> None:
    with suppress(InvalidStateError):
        request.answer.set_exception(refusal)
