"""Texts on their way through the encoder, all at once or a few rows at a time.

What a text needs next depends on its scores so far. So each text is a generator of `Steps`, which yields the rows that
it wants and is sent their outputs. A job runs the generators of its texts in rounds.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.head import POOLED, Features
from mc2f.models.classifier.rows import Row
from mc2f.models.runtimes import EncoderRuntime, Paused
from mc2f.models.runtimes.base import Batch, depth_of, tokens_of
from mc2f.models.screen.read_outs import Screen

Result = TypeVar("Result")


class Ask(NamedTuple):
    """`rows` that are to be scored after `depth` layers: by the head after the last, and by the screen before it."""

    rows: Sequence[Row]
    depth: int


class Output(NamedTuple):
    """A row's `logits`. The last layer also gives `features`, and the screen the `log_likelihood` of its own."""

    logits: Array
    features: Features | None = None
    log_likelihood: float = 0.0


Steps = Generator[Ask, list[Output], Result]


def logits_of(outputs: Sequence[Output]) -> Array:
    return np.array([output.logits for output in outputs])


@dataclass(slots=True, eq=False)
class Pass:
    """A `row` to take to a `depth`. Its length is its cost: the tokens that would take as long through all layers."""

    row: Row | Paused
    depth: int
    cost: int

    def __len__(self) -> int:
        return self.cost


class EncoderJob(Generic[Result]):
    """The `steps` of some texts, for an encoder of so many `layers`.

    A server takes passes from many jobs at once. A round takes rows to one `depth`, the least that any text wants.
    Texts that want more wait, so that few passes read the weights of all layers. `tokens_left` is the cost of the
    passes that wait in this round. It can rise again from 0, until the job is `done` and `texts` has each generator's
    result. A paused row goes on from its states. A round at depth 0 has no passes, but rows `to_look_up`.
    """

    def __init__(self, steps: Iterable[Steps[Result]], layers: int) -> None:
        self.texts: list[Result] = []
        self.done = False
        self.to_look_up: list[Row] = []
        self.depth = self.tokens_left = 0
        self._layers = layers
        self._running = dict(enumerate(steps))
        self._asks: dict[int, Ask] = {}
        self._results: dict[int, Result] = {}
        self._outputs: dict[int, dict[Row, Output]] = defaultdict(dict)  # by depth
        self._paused: dict[Row, Paused] = {}
        self._waiting: deque[Pass] = deque()
        self._taken: set[Pass] = set()
        self._lock = Lock()
        self._next_round()

    @property
    def at_full_depth(self) -> bool:
        return self.depth >= self._layers

    @property
    def unfinished(self) -> list[int]:
        """The numbers of the texts that have steps left."""
        return list(self._running)

    def take(self) -> Pass:
        """The next pass to make. Threads may share the passes of a round."""
        with self._lock:
            self._taken.add(taken := self._waiting.popleft())
            self.tokens_left -= taken.cost
        return taken

    def take_all(self) -> list[Pass]:
        return [self.take() for _ in range(len(self._waiting))]

    def receive(self, passes: Sequence[Pass], made: Mapping[Pass, tuple[Output, Paused | None]]) -> None:
        """Keep what was `made` of some `passes` that were taken. Those that a retry brings again are ignored."""
        with self._lock:
            for each in self._taken.intersection(passes):
                self._outputs[each.depth][tokens_of(each.row)], paused = made[each]
                if paused:
                    self._paused[paused.row] = paused
            self._taken.difference_update(passes)
            self._next_round()

    def receive_looked_up(self, rows: list[Row], found: Mapping[Row, Output]) -> None:
        """Keep what was `found` for the `rows` that were `to_look_up`, unless another thread has been quicker."""
        with self._lock:
            if rows is self.to_look_up:
                self._outputs[0].update((row, found[row]) for row in rows)
                self.to_look_up = []
                self._next_round()

    def _next_round(self) -> None:
        while self._running and not (self._waiting or self._taken or self.to_look_up):
            for index, steps in list(self._running.items()):
                if (ask := self._asks.get(index)) is None or ask.depth == self.depth:
                    try:
                        outputs = ask and [self._outputs[ask.depth][row] for row in ask.rows]
                        self._asks[index] = next(steps) if outputs is None else steps.send(outputs)
                    except StopIteration as end:
                        self._results[index] = end.value
                        del self._running[index]
                        self._asks.pop(index, None)
            asks = self._asks.values()
            self.depth = min((ask.depth for ask in asks), default=0)
            wanted = dict.fromkeys(row for ask in asks if ask.depth == self.depth for row in ask.rows)
            new = [row for row in wanted if row not in self._outputs[self.depth]]
            if self.depth:
                self._waiting.extend(map(self._pass, new))
            else:
                self.to_look_up = new
            later = (row for ask in asks if ask.depth > self.depth for row in ask.rows)
            self._paused = {row: self._paused[row] for row in later if row in self._paused}
            self.tokens_left = sum(each.cost for each in self._waiting)
        if not self._running:
            self.texts, self.done = [result for _, result in sorted(self._results.items())], True

    def _pass(self, row: Row) -> Pass:
        start = self._paused.get(row, row)
        return Pass(start, self.depth, -(-len(row) * (self.depth - depth_of(start)) // self._layers))


def advance(runtime: EncoderRuntime, screen: Screen | None, batch: Mapping[EncoderJob[Result], Sequence[Pass]]) -> None:
    """Make a `batch` of passes on a `runtime`, and hand each job its outputs. Early ones come from the `screen`."""
    by_depth: dict[int, list[Pass]] = defaultdict(list)
    for each in chain.from_iterable(batch.values()):
        by_depth[each.depth].append(each)
    made: dict[Pass, tuple[Output, Paused | None]] = {}
    for depth, passes in by_depth.items():
        rows = list(dict.fromkeys(each.row for each in passes))  # jobs may want the same row
        results: list[tuple[Output, Paused | None]]
        if screen is None or depth == runtime.layers:
            results = [(output, None) for output in _whole(runtime, rows)]
        else:
            paused = runtime.pause(rows)
            results = list(zip(_estimated(screen, paused), paused, strict=True))
        by_row = dict(zip(rows, results, strict=True))
        made |= {each: by_row[each.row] for each in passes}
    for job, taken in batch.items():
        job.receive(taken, made)
    look_up(screen, batch)


def look_up(screen: Screen | None, jobs: Collection[EncoderJob[Result]]) -> None:
    """Take the `jobs` through the rounds that the `screen` answers alone, until each is done or needs the encoder."""
    while screen and (wanted := {job: rows for job in jobs if (rows := job.to_look_up)}):
        distinct = list(dict.fromkeys(chain.from_iterable(wanted.values())))
        found = dict(zip(distinct, _estimated(screen, distinct), strict=True))
        for job, rows in wanted.items():
            job.receive_looked_up(rows, found)


def _estimated(screen: Screen, rows: Batch) -> list[Output]:
    logits, likelihoods = screen.estimate(rows)
    return [Output(own, None, value) for own, value in zip(logits, likelihoods.tolist(), strict=True)]


def _whole(runtime: EncoderRuntime, rows: Batch) -> list[Output]:
    features = runtime.encode(rows)
    logits = runtime.head(features[POOLED])
    logits[~np.isfinite(features[POOLED]).all(axis=1)] = np.nan  # a head's tanh would hide an infinity
    by_row = zip(*(values[:, None] for values in features.values()), strict=True)
    return [Output(own, dict(zip(features, values, strict=True))) for own, values in zip(logits, by_row, strict=True)]


def finish(runtime: EncoderRuntime, screen: Screen | None, job: EncoderJob[Result]) -> list[Result]:
    """Make all the passes that are left of a `job`, on a `runtime` with its `screen`, and give its texts."""
    while not job.done:
        advance(runtime, screen, {job: job.take_all()})
    return job.texts
