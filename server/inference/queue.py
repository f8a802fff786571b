"""The queue of requests: bounded in tokens, and served so that neither small nor large ones wait on the other."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from mc2f.models.classifier.rows import Row, TextRows
from mc2f.models.defender import Defender
from mc2f.models.encoding import EncoderJob
from mc2f.models.options import OnFlag
from mc2f.models.padding import expected_tokens
from mc2f.models.verdict import Verdict
from mc2f.server.errors import overloaded
from mc2f.server.settings import Settings

# No request counts for more of the queue than this, so that the largest legal one gets in and leaves room for others.
_LARGEST_SHARE = 0.6
_RATE_MEMORY = 0.9


@dataclass(eq=False)
class QueuedRequest:
    """A request's rows, which are encoded a few at a time and in order. Cancelling `answer` drops the rest.

    Its passages become known only after its windows. Until then, `passage_tokens` holds their room in the queue.
    """

    defender: Defender
    encoding: EncoderJob
    passage_tokens: int = 0
    answer: Future[list[Verdict]] = field(default_factory=Future)
    queued_at: float = field(default_factory=time.perf_counter)
    started: bool = False

    @property
    def tokens_left(self) -> int:
        return self.encoding.tokens_left + (0 if self.encoding.texts else self.passage_tokens)


def passage_tokens(defender: Defender, item: TextRows) -> int:
    """About what the passages of a tokenized `item` will cost, should the `defender` need them."""
    if item.reading is None or defender.policy.on_flag is OnFlag.OBSERVE:
        return 0
    tokenizer, guarded = defender.row_maker.tokenizer, defender.task.guarded(len(defender.labels))
    return expected_tokens(item, len(tokenizer.prefix) + len(tokenizer.suffix), bool(guarded), defender.task)


class RequestQueue:
    """Any thread may add to it, and one worker takes from it. `rate` is the measured speed in tokens a second.

    `batch_tokens` is the size of batch that keeps the model's runtime busy.
    """

    def __init__(self, settings: Settings) -> None:
        self.rate, self.batch_tokens = 1.0, 1
        self._settings = settings
        self._requests: list[QueuedRequest] = []
        self._reserved = 0.0
        self._queued = 0.0
        self._changed = threading.Condition()

    @property
    def capacity(self) -> float:
        return self._settings.queue_tokens or self.rate * self._settings.queue_seconds

    @property
    def tokens(self) -> int:
        return sum(request.tokens_left for request in list(self._requests))

    @property
    def has_backlog(self) -> bool:
        return self._queued + self._reserved > self.batch_tokens

    def measured(self, tokens: int, seconds: float) -> None:
        """Learn the rate from a batch of so many `tokens`, windows or passages, that took so many `seconds`."""
        self.rate = 1 / (_RATE_MEMORY / self.rate + (1 - _RATE_MEMORY) * seconds / tokens)

    def check_room(self, tokens: float) -> None:
        """Refuse a request of so many `tokens` if it would overfill the queue."""
        if self._queued + self._reserved + self._weight(tokens) > self.capacity:
            raise overloaded(max(1, math.ceil(self._queued / self.rate / 2)))

    @contextmanager
    def reserved(self, tokens: float) -> Iterator[None]:
        """Hold room for about so many `tokens` while a request is tokenized. Only the event loop calls this."""
        self.check_room(tokens)
        weight = self._weight(tokens)
        self._reserved += weight
        try:
            yield
        finally:
            self._reserved -= weight

    def put(self, request: QueuedRequest) -> None:
        with self._changed:
            self.check_room(request.tokens_left)
            self._requests.append(request)
            self._queued += self._weight(request.tokens_left)
            self._changed.notify()

    def wait(self, timeout: float) -> bool:
        """Whether there is work, now or within `timeout` seconds. A request keeps its place until it is answered."""
        with self._changed:
            self._requests = [request for request in self._requests if not request.answer.done()]
            self._recount()
            return bool(self._changed.wait_for(lambda: self._requests, timeout))

    def take(self, budget: int) -> dict[QueuedRequest, list[Row]]:
        """About `budget` tokens of rows: half for the requests that are nearest their end, the rest for the oldest."""
        with self._changed:
            oldest = [request for request in self._requests if not request.answer.done()]
            shortest = sorted(oldest, key=lambda request: request.tokens_left)
            batch: dict[QueuedRequest, list[Row]] = {}
            spent = 0
            for requests, limit in ((shortest, budget // 2), (oldest, budget)):
                limit = max(limit, spent + 1)
                for request in requests:
                    while request.encoding.tokens_left and spent < limit:
                        row = request.encoding.take()
                        batch.setdefault(request, []).append(row)
                        spent += len(row)
                    if spent >= limit:
                        break
            self._recount()
            return batch

    def clear(self) -> list[QueuedRequest]:
        """Empty the queue, and give what it held."""
        with self._changed:
            requests, self._requests, self._queued = self._requests, [], 0
            return requests

    def _recount(self) -> None:
        self._queued = sum(self._weight(request.tokens_left) for request in self._requests)

    def _weight(self, tokens: float) -> float:
        return min(tokens, _LARGEST_SHARE * self.capacity)
