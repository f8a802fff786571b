"""A served model: the version that answers now, and the queue and threads that outlast its versions."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from random import Random
from typing import Self, TypeVar

from mc2f.models.defender import Defender, Job
from mc2f.models.options import ModelSpec
from mc2f.models.policy import Policy, class_names
from mc2f.models.verdict import Verdict
from mc2f.server.config import ModelEntry
from mc2f.server.inference.order import Order
from mc2f.server.inference.queue import QueuedRequest, RequestQueue, Reservation, fail
from mc2f.server.inference.reader_processes import Readers
from mc2f.server.inference.screen_check import ScreenCheck
from mc2f.server.inference.sharing import Share
from mc2f.server.inference.verdicts import Answered, Manner, VerdictCache
from mc2f.server.inference.worker import Worker
from mc2f.server.logs import log_error
from mc2f.server.metrics import Metrics, ModelMetrics
from mc2f.server.settings import Settings

Result = TypeVar("Result")
_Placed = tuple[Order, Reservation | None]  # an order, with the room that it holds in the queue

_LONE_CHARACTERS, _SHORT_CHARACTERS = 1024, 8192
_SHORT_SECONDS = 0.05  # a short request that takes longer to read goes on among the long ones
_GATHERING_SECONDS = 0.01  # for so long, short requests are read one after another before all are screened at once
_GROUP = 4  # of short requests, which is worth screening without a wait for more
_TEXT_WITH_A_TYPO = "a wnoderful show by Kilmerr"
_USUAL_TEXT = "a text of some length, which stands for a usual request while the server measures its own speed"


@dataclass(eq=False)
class Version:
    """A model as it was loaded once. `categories` gives the labels behind each name that /v1/moderations reports.

    `rate` is its speed in tokens a second when it was loaded, and `requests` counts those that it is answering.
    Any reload or change of policy makes a new version, so its cached `verdicts` cannot go stale.
    """

    name: str
    spec: ModelSpec
    defender: Defender
    categories: dict[str, list[str]]
    rate: float
    readers: Readers
    verdicts: VerdictCache
    screen_check: ScreenCheck | None
    loaded_at: float = field(default_factory=time.time)
    requests: int = 0

    @classmethod
    def load(cls, name: str, entry: ModelEntry, settings: Settings) -> Self:
        """Load, check and warm the model of an `entry`. Without a `name`, it takes its bundle's."""
        defender = Defender.open(entry.spec)
        version = cls._of(name or defender.name, entry, defender, settings)
        version.readers.wait_until_started()
        return version

    def with_policy_of(self, entry: ModelEntry, settings: Settings) -> Self:
        """The same loaded model, with the policy and the categories of an `entry`."""
        return self._of(self.name, entry, self.defender.with_policy(Policy.of(entry.spec)), settings, self.rate)

    @classmethod
    def _of(cls, name: str, entry: ModelEntry, defender: Defender, settings: Settings, rate: float = 0) -> Self:
        categories, bound = _categories(entry, defender.labels), defender.miss_bound
        defender.warm_up()
        defender.tokenize(_TEXT_WITH_A_TYPO)  # loads the lexicon
        check = None if bound is None else ScreenCheck(bound, defender.harmful, settings.screen_check_share)
        rate, cache = rate or _measured_rate(defender), VerdictCache(settings.verdict_cache_bytes)
        return cls(name, entry.spec, defender, categories, rate, Readers(defender, settings.readers), cache, check)

    @property
    def id(self) -> str:
        """What a reply gives as its `model`."""
        return f"{self.name}@{self.defender.fingerprint}"

    @property
    def screen_stopped(self) -> bool:
        return bool(self.screen_check and self.screen_check.stopped)


def without_policy(spec: ModelSpec) -> ModelSpec:
    """The part of a `spec` that cannot change without loading the model again."""
    return replace(spec, **vars(Policy()))


def _categories(entry: ModelEntry, labels: tuple[str, ...]) -> dict[str, list[str]]:
    categories = {label: [label] for label in labels}
    for label, names in zip(class_names(entry.categories, labels), entry.categories.values(), strict=True):
        for category in names:
            categories.setdefault(category, []).append(label)
    return categories


def _measured_rate(defender: Defender) -> float:
    """Tokens a second, as the worker counts them. Equal texts would be encoded only once.

    A quarter of a batch shows the speed almost as well as a whole one, which would take a fifth of the start-up.
    """
    count = defender.runtime.batch_tokens // 4 // defender.tokenize(_USUAL_TEXT).cost + 1
    words = _USUAL_TEXT.split()
    texts = (" ".join(Random(number).sample(words, len(words))) for number in range(count))
    (job,) = defender.begin([defender.tokenize(text, full_depth=True) for text in texts])
    tokens, started = 0, time.perf_counter()
    while not job.done:
        tokens += job.tokens_left
        defender.encode({job: job.take_all()})
    defender.detect(job.texts)
    return tokens / (time.perf_counter() - started)


class ServedModel:
    """`name` is the config file's, or "" for the one model that flags describe. `shares` gives those of all models."""

    def __init__(
        self, name: str, version: Version, settings: Settings, metrics: Metrics, shares: Callable[[], Iterable[Share]]
    ) -> None:
        self.name, self.version = name, version
        self.queue = queue = RequestQueue(settings)
        self.share = Share(lambda: queue.has_backlog, shares)
        self.metrics = ModelMetrics(metrics, name)
        self.worker = Worker(queue, self.share, self.metrics)
        # Short requests have threads of their own, so that they never wait for long ones to be read.
        self._short_threads = ThreadPoolExecutor(max(1, 2 * version.readers.processes), "reader")
        self._long_threads = ThreadPoolExecutor(max(2, version.readers.processes - 1), "reader")
        self._short_orders = deque[_Placed]()
        queue.rate = version.rate
        self.install(version)
        self.metrics.follow(metrics.up, lambda: self.worker.alive)
        self.metrics.follow(metrics.queue_tokens, lambda: queue.tokens)
        self.metrics.follow(metrics.queue_capacity, lambda: queue.capacity)
        self.metrics.follow(metrics.rate, lambda: queue.rate)
        self.metrics.follow(metrics.cache_bytes, lambda: self.version.verdicts.size)
        self.metrics.follow(metrics.screen_stopped, lambda: self.version.screen_stopped)

    def install(self, version: Version) -> None:
        """Let `version` answer the requests that come from now on. A worker that has died or hangs is replaced."""
        if version.defender.fingerprint != self.version.defender.fingerprint:
            self.queue.rate = version.rate
        self.queue.batch_tokens = version.defender.runtime.batch_tokens
        if not self.worker.alive:
            self.worker.stop()
            self.worker = Worker(self.queue, self.share, self.metrics)
        self.metrics.describe(version.defender)
        old, self.version = self.version, version
        if old is not version:
            old.readers.stop()

    def stop(self) -> None:
        self.worker.stop()
        self.version.readers.stop()
        for threads in (self._short_threads, self._long_threads):
            threads.shutdown(wait=False)

    @contextmanager
    def answering(self) -> Iterator[Version]:
        """The version that answers a whole request, whatever is reloaded meanwhile. Only the event loop calls this."""
        version = self.version
        version.requests += 1
        try:
            with self.share.request():
                yield version
        finally:
            version.requests -= 1

    async def beside_loop(self, work: Callable[[], Result], characters: int) -> Result:
        """Do `work` on texts of so many `characters`: in a thread if they are many, so that probes stay prompt."""
        if characters <= _SHORT_CHARACTERS:
            return work()
        return await asyncio.to_thread(work)

    def place(self, order: Order) -> None:
        """Have an `order` read and then queued, or refuse it if the queue has no room for both."""
        room = self.queue.reserve(order.characters)
        if order.characters > _SHORT_CHARACTERS:
            self._long_threads.submit(self._read_long, order, room)
            return
        self._short_orders.append((order, room))
        # A lone text is read by the idle worker, which saves waking one more thread.
        is_lone = order.characters <= _LONE_CHARACTERS and self.share.requests == 1
        if not (is_lone and self.queue.offer(self._read_short)):
            self._short_threads.submit(self._read_short)

    def check_screen(self, version: Version, manner: Manner, answers: list[Answered]) -> None:
        """Count a `version`'s new `answers`. A sample of those that its screen cut short is judged again meanwhile.

        That may be an early verdict, or one on a text with a reading of its own, whose view as sent can be spared.
        """
        if not (check := version.screen_check):
            return
        layers = version.defender.layers
        self.metrics.early.inc(sum(answer.verdict.depth < layers for answer in answers))
        check.served(answer.verdict for answer in answers)
        cut_short = (each for each in answers if each.verdict.depth < layers or each.verdict.reading != each.text)
        if sample := [answer for answer in cut_short if check.draws()]:
            texts = {index: answer.text for index, answer in enumerate(sample)}
            order = Order(version.readers, texts, manner._replace(full_depth=True))
            asyncio.wrap_future(order.answer).add_done_callback(partial(self._compare, version.id, check, sample))
            self._long_threads.submit(self._read_long, order, None)

    def _compare(
        self, model: str, check: ScreenCheck, sample: list[Answered], full: asyncio.Future[list[Verdict]]
    ) -> None:
        if full.exception() or check.stopped:
            return
        for first, verdict in zip(sample, full.result(), strict=True):
            (self.metrics.screen_missed if check.compare(first.verdict, verdict) else self.metrics.screen_agreed).inc()
        if check.stopped:
            log_error("screen_stopped", model=model)

    def _read_short(self) -> None:
        """Read the short orders that wait, which another call may have done already, and begin them together."""
        if 0 < len(self._short_orders) < _GROUP < self.share.requests / 2:
            time.sleep(_GATHERING_SECONDS / 2)  # with so many callers more will come, and a group costs less for each
        read, end = list[_Placed](), time.perf_counter() + _GATHERING_SECONDS
        with suppress(IndexError):  # none is left
            while not read or time.perf_counter() < end:
                if self._read(*(placed := self._short_orders.popleft()), _SHORT_SECONDS):
                    read.append(placed)
        self._begin(read)

    def _read_long(self, order: Order, room: Reservation | None) -> None:
        if self._read(order, room):
            self._begin([(order, room)])

    def _read(self, order: Order, room: Reservation | None, most_seconds: float = math.inf) -> bool:
        """Read an `order`, here for `most_seconds`, and say whether it is ready. A dropped one gives up its `room`."""
        try:
            while order.unread and not order.answer.cancelled():  # a thread cannot be cancelled, so it looks itself
                if order.reading_seconds > most_seconds:
                    self._long_threads.submit(self._read_long, order, room)
                    return False
                self.share.give_way()
                order.read_next()
        except Exception as error:
            fail(order.answer, error)
        self.queue.measured_reading(order.read_characters, order.reading_seconds / max(order.readers.processes, 1))
        if (is_dropped := order.answer.done()) and room:
            self.queue.release(room)
        return not is_dropped

    def _begin(self, read: list[_Placed]) -> None:
        """Answer the orders that were `read` and need no encoder. Queue each other one in its room, or in any case."""
        for defender, group in groupby(read, lambda placed: placed[0].readers.defender):
            orders = dict(group)
            with _failing(*orders):
                jobs = defender.begin(*(list(order.items.values()) for order in orders))
                for (order, room), job in zip(orders.items(), jobs, strict=True):
                    with _failing(order):
                        self._enqueue(order, room, job)
            for room in filter(None, orders.values()):
                self.queue.release(room)

    def _enqueue(self, order: Order, room: Reservation | None, job: Job) -> None:
        self.metrics.stage("tokenize").observe(time.perf_counter() - order.placed_at)
        defender, items = order.readers.defender, list(order.items.values())
        if job.done:
            order.answer.set_result(defender.resolve(defender.detect(job.texts)))
        else:
            expected = sum(defender.expected_tokens(items[index]) for index in job.unfinished)
            self.queue.put(QueuedRequest(defender, job, expected, order.answer, not room), room)


@contextmanager
def _failing(*orders: Order) -> Iterator[None]:
    """An error in this block becomes the answer of the `orders`."""
    try:
        yield
    except Exception as error:
        for order in orders:
            fail(order.answer, error)
