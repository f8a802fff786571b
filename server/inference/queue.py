"""The queue of requests: bounded in tokens, and served so that neither small nor large ones wait on the other."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from mc2f.models.defender import Defender, Job
from mc2f.models.encoder_job import Pass
from mc2f.models.verdict import Verdict
from mc2f.server.refusals import overloaded
from mc2f.server.settings import Settings

# No request counts for more of the queue than this, so that the largest legal one gets in and leaves room for others.
_LARGEST_SHARE = 0.6
_BACKGROUND_SECONDS = 0.5
_RATE_MEMORY = 0.9
_CHARACTERS_A_TOKEN = 3  # a low guess, so that a full queue refuses a request before reading it rather than after
_READING_MEMORY = 100_000  # the characters over which the reader's speed is averaged


@dataclass(eq=False)
class QueuedRequest:
    """A request's `job`, whose rows are encoded a few at a time and in order. Cancelling `answer` drops the rest.

    A job's later rounds become known only after its first. Until it is done, `expected_tokens` holds their room.
    Nobody waits for one in the `background`, so for a while it only joins the batches of others.
    """

    defender: Defender
    job: Job
    expected_tokens: int = 0
    answer: Future[list[Verdict]] = field(default_factory=Future)
    background: bool = False
    queued_at: float = field(default_factory=time.perf_counter)
    started: bool = False
    finishing: bool = False

    @property
    def has_passes(self) -> bool:
        return bool(self.job.tokens_left) and not self.answer.done()

    @property
    def tokens_left(self) -> int:
        return 0 if self.job.done else max(self.job.tokens_left, self.expected_tokens)


@dataclass(eq=False)
class Reservation:
    """The room, in `tokens`, that a request holds in the queue while it is read."""

    tokens: float


def fail(answer: Future[list[Verdict]], error: BaseException) -> None:
    """Give an `error` as the `answer`, unless the caller has gone."""
    with suppress(InvalidStateError):
        answer.set_exception(error)


class RequestQueue:
    """Any thread may add to it, or take from it. `rate` is the measured speed in tokens a second.

    `batch_tokens` is the size of batch that keeps the model's runtime busy.
    """

    def __init__(self, settings: Settings) -> None:
        self.rate, self.batch_tokens = 1.0, 1
        self._settings = settings
        self._requests: list[QueuedRequest] = []
        self._errand: Callable[[], None] | None = None
        self._ahead = 0  # the tokens of early passes that went ahead of waiting ones to full depth
        self._reserved = 0.0
        self._queued = 0.0
        self._seconds_a_character = 0.0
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

    def measured_reading(self, characters: int, seconds: float) -> None:
        """Learn the reader's speed from texts of so many `characters` that took so many `seconds`."""
        remembered = self._seconds_a_character * _READING_MEMORY
        self._seconds_a_character = (remembered + seconds) / (_READING_MEMORY + characters)

    def reserve(self, characters: int) -> Reservation:
        """Hold room for reading so many `characters` and for encoding them, or refuse them if there is none."""
        tokens = characters * (1 / _CHARACTERS_A_TOKEN + self._seconds_a_character * self.rate)
        with self._changed:
            self._check_room(tokens)
            self._reserved += (room := Reservation(self._weight(tokens))).tokens
        return room

    def release(self, room: Reservation) -> None:
        with self._changed:
            self._reserved, room.tokens = self._reserved - room.tokens, 0

    def put(self, request: QueuedRequest, room: Reservation | None) -> None:
        """Queue a `request` in place of the `room` that it held, if it fits. One that held none is never refused."""
        with self._changed:
            if room:
                self.release(room)
                self._check_room(request.tokens_left)
            self._requests.append(request)
            self._queued += self._weight(request.tokens_left)
            self._changed.notify()

    def offer(self, errand: Callable[[], None]) -> bool:
        """Have the worker run an `errand` if it has nothing else to do, and say whether it will."""
        with self._changed:
            if self._errand or not all(each.answer.done() or each.background for each in self._requests):
                return False
            self._errand = errand
            self._changed.notify()
            return True

    def wait(self, timeout: float) -> bool:
        """Whether there is work, now or within `timeout` seconds. A request keeps its place until it is answered."""
        with self._changed:
            self._requests = [request for request in self._requests if not request.answer.done()]
            self._recount()
            self._changed.wait_for(lambda: self._errand or self._ready(), timeout)
            errand, self._errand = self._errand, None
        if errand:
            errand()
        return bool(self._ready())

    def take(self, budget: int) -> dict[QueuedRequest, list[Pass]]:
        """About `budget` tokens of rows: half for the requests that are nearest their end, the rest for the oldest.

        A pass to full depth reads all the weights, however few its rows. So such rows gather while early passes wait,
        until those have had a whole budget.
        """
        with self._changed:
            ready = self._ready()
            deep = sum(request.job.at_full_depth for request in ready)
            goes_deep = deep == len(ready) or (deep > 0 and self._ahead >= budget)
            waiting = [request for request in self._requests if request.has_passes] if ready else []
            oldest = [request for request in waiting if request.job.at_full_depth == goes_deep]
            shortest = sorted(oldest, key=lambda request: request.tokens_left)
            batch: dict[QueuedRequest, list[Pass]] = {}
            spent = 0
            for requests, limit in ((shortest, budget // 2), (oldest, budget)):
                limit = max(limit, spent + 1)
                for request in requests:
                    while request.job.tokens_left and spent < limit:
                        row = request.job.take()
                        batch.setdefault(request, []).append(row)
                        spent += row.cost
                        request.expected_tokens -= row.cost
                    if spent >= limit:
                        break
            self._ahead = self._ahead + spent if deep and not goes_deep else 0
            self._recount()
            if self._ready():
                self._changed.notify()
            return batch

    def claim(self, requests: list[QueuedRequest]) -> list[QueuedRequest]:
        """Those of the `requests` that are encoded, and that no other thread is finishing."""
        with self._changed:
            encoded = [request for request in requests if request.job.done and not request.finishing]
            for request in encoded:
                request.finishing = True
            if self._ready():
                self._changed.notify()
            return encoded

    def clear(self) -> list[QueuedRequest]:
        """Empty the queue, and give what it held."""
        with self._changed:
            requests, self._requests, self._queued = self._requests, [], 0
            return requests

    def _ready(self) -> list[QueuedRequest]:
        """The requests that are worth a batch."""
        due = time.perf_counter() - _BACKGROUND_SECONDS
        return [each for each in self._requests if each.has_passes and (not each.background or each.queued_at < due)]

    def _check_room(self, tokens: float) -> None:
        if self._queued + self._reserved + self._weight(tokens) > self.capacity:
            raise overloaded(max(1, math.ceil(self._queued / self.rate / 2)))

    def _recount(self) -> None:
        self._queued = sum(self._weight(request.tokens_left) for request in self._requests)

    def _weight(self, tokens: float) -> float:
        return min(tokens, _LARGEST_SHARE * self.capacity)
