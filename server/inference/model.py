"""A served model: the version that answers now, and the queue and threads that outlast its versions."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

from mc2f.common.errors import TextError
from mc2f.models.classifier.rows import TextRows
from mc2f.models.defender import Defender
from mc2f.models.options import ModelSpec, OnFlag
from mc2f.models.policy import Policy, class_names
from mc2f.server.config import ModelEntry
from mc2f.server.errors import Refusal, too_many_tokens
from mc2f.server.inference.queue import QueuedRequest, RequestQueue, passage_tokens
from mc2f.server.inference.sharing import Share
from mc2f.server.inference.verdicts import VerdictCache
from mc2f.server.inference.worker import Worker
from mc2f.server.metrics import Metrics, ModelMetrics
from mc2f.server.settings import Limits, Settings

Result = TypeVar("Result")

_SHORT_CHARACTERS = 4096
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
    loaded_at: float = field(default_factory=time.time)
    requests: int = 0
    verdicts: VerdictCache = field(default_factory=lambda: VerdictCache(0))

    @classmethod
    def load(cls, name: str, entry: ModelEntry) -> Self:
        """Load, check and warm the model of an `entry`. Without a `name`, it takes its bundle's."""
        defender = Defender.open(entry.spec)
        categories = _categories(entry, defender.labels)
        defender.warm_up()
        return cls(name or defender.name, entry.spec, defender, categories, _measured_rate(defender))

    def with_policy_of(self, entry: ModelEntry) -> Self:
        """The same loaded model, with the policy and the categories of an `entry`."""
        spec = entry.spec
        protect = class_names(spec.protect, self.defender.labels)
        defender = self.defender.with_policy(Policy(spec.defence, OnFlag(spec.on_flag), protect, spec.thresholds))
        defender.warm_up()
        return type(self)(self.name, spec, defender, _categories(entry, defender.labels), self.rate)

    @cached_property
    def protected(self) -> frozenset[str]:
        """The protected labels; with none set, all those of a multi-label or one-logit head."""
        labels = self.defender.labels
        return frozenset(labels[index] for index in self.defender.task.guarded(len(labels)))

    @property
    def id(self) -> str:
        """What a reply gives as its `model`."""
        return f"{self.name}@{self.defender.fingerprint}"


def without_policy(spec: ModelSpec) -> ModelSpec:
    """The part of a `spec` that cannot change without loading the model again."""
    return replace(spec, defence=True, on_flag=OnFlag.PURIFY, protect=(), thresholds={})


def counted_tokens(item: TextRows) -> int:
    """What a text counts for in a request's limit. One that the reader shortens may also be encoded as it came."""
    return max(item.tokens, sum(map(len, item.raw_rows)) // 2)


def _categories(entry: ModelEntry, labels: tuple[str, ...]) -> dict[str, list[str]]:
    categories = {label: [label] for label in labels}
    for label, names in zip(class_names(entry.categories, labels), entry.categories.values(), strict=True):
        for category in names:
            categories.setdefault(category, []).append(label)
    return categories


def _measured_rate(defender: Defender) -> float:
    """Tokens a second on one full batch, counted as the worker counts them."""
    item = defender.tokenize(_USUAL_TEXT)
    encoding = defender.begin([item] * (defender.runtime.batch_tokens // item.cost + 1))
    tokens, started = 0, time.perf_counter()
    while not encoding.done:
        tokens += encoding.tokens_left
        defender.encode({encoding: encoding.take_all()})
    defender.detect(encoding.texts)
    return tokens / (time.perf_counter() - started)


class ServedModel:
    """`name` is the config file's, or "" for the one model that flags describe. `shares` gives those of all models."""

    def __init__(
        self, name: str, version: Version, settings: Settings, metrics: Metrics, shares: Callable[[], Iterable[Share]]
    ) -> None:
        self.name, self.version = name, version
        self._cache_bytes = settings.verdict_cache_bytes
        self.queue = queue = RequestQueue(settings)
        self.share = Share(lambda: queue.has_backlog, shares)
        self.metrics = ModelMetrics(metrics, name)
        self.worker = Worker(queue, self.share, self.metrics)
        # Short requests have a thread of their own, so that they never wait for long ones to be read.
        self._short_thread, self._long_threads = ThreadPoolExecutor(1, "reader"), ThreadPoolExecutor(2, "reader")
        queue.rate = version.rate
        self.install(version)
        self.metrics.follow(metrics.up, lambda: self.worker.alive)
        self.metrics.follow(metrics.queue_tokens, lambda: queue.tokens)
        self.metrics.follow(metrics.queue_capacity, lambda: queue.capacity)
        self.metrics.follow(metrics.rate, lambda: queue.rate)
        self.metrics.follow(metrics.cache_bytes, lambda: self.version.verdicts.size)

    def install(self, version: Version) -> None:
        """Let `version` answer the requests that come from now on. A worker that has died or hangs is replaced."""
        if version.defender.fingerprint != self.version.defender.fingerprint:
            self.queue.rate = version.rate
        self.queue.batch_tokens = version.defender.runtime.batch_tokens
        if not self.worker.alive:
            self.worker.stop()
            self.worker = Worker(self.queue, self.share, self.metrics)
        self.metrics.describe(version.defender)
        version.verdicts = VerdictCache(self._cache_bytes)
        self.version = version

    def stop(self) -> None:
        self.worker.stop()
        for threads in (self._short_thread, self._long_threads):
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

    def off_loop(self, work: Callable[[], Result], characters: int) -> asyncio.Future[Result]:
        """Do `work` on texts of so many `characters` in a thread, so that the event loop stays free for probes."""
        threads = self._short_thread if characters <= _SHORT_CHARACTERS else self._long_threads
        return asyncio.get_running_loop().run_in_executor(threads, work)

    def tokenize(
        self,
        defender: Defender,
        texts: Iterable[tuple[int, str]],
        limits: Limits | None,
        faults: dict[int, Refusal] | None,
        tokens: int,
    ) -> QueuedRequest:
        """Read numbered `texts` with a `defender`, within `limits`, of which the request has used so many `tokens`.

        A text that cannot be read refuses the request. If `faults` is given, the refusal goes there instead, under the
        text's index, and the text is left out.
        """
        items, passages = [], 0
        for index, text in texts:
            self.share.give_way()
            try:
                if limits and len(text) > limits.text_characters:
                    message = f"text {index} is over the limit of {limits.text_characters} characters"
                    raise Refusal(413, message, "input")
                item = defender.tokenize(text)
            except (TextError, Refusal) as error:
                refusal = error if isinstance(error, Refusal) else Refusal(422, f"text {index}: {error}", "input")
                if faults is None:
                    raise refusal from None
                faults[index] = refusal.with_traceback(None)
                continue
            tokens += counted_tokens(item)
            if limits and tokens > limits.request_tokens:
                raise too_many_tokens(limits.request_tokens)
            items.append(item)
            passages += passage_tokens(defender, item)
        return QueuedRequest(defender, defender.begin(items), passages)
