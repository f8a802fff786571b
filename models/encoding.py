"""Running the classifier on the rows of texts, all at once or a few at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import accumulate, pairwise

import numpy as np
import torch

from mc2f.common.arrays import Array
from mc2f.models.classifier.network import FEATURES, POOLED, Features
from mc2f.models.classifier.rows import Row, TextRows
from mc2f.models.reader import Reading
from mc2f.models.runtimes import EncoderRuntime


@dataclass(frozen=True)
class ScoredText:
    """One text after the classifier. `features` are (windows, hidden), and `logits` (windows, labels).

    The other logits are those of its `sure_rows`, its `raw_rows` and its further `parts`. Any may have no rows.
    """

    reading: Reading | None
    features: Features
    logits: Array
    sure_logits: Array
    raw_logits: Array
    parts: Mapping[Enum, Array] = field(default_factory=dict)

    def part(self, name: Enum) -> Array:
        return self.parts.get(name, self.logits[:0])

    @property
    def windows(self) -> int:
        return len(self.logits)

    @property
    def finite(self) -> bool:
        every = self.logits, self.sure_logits, self.raw_logits, *self.parts.values()
        return bool(np.isfinite(np.concatenate(every)).all())


# Gives the further rows that a text needs, by the name of the part that they are.
FollowUp = Callable[[ScoredText], Mapping[Enum, Sequence[Row]]]


class EncoderJob:
    """Texts on their way through the encoder. A server takes rows from many of these, and encodes them together.

    Once the rows of all `items` are encoded, `follow_up` is asked for each text's further rows, and again after
    those. So `tokens_left` can rise again from 0, until the encoding is `done`. A further row that has been encoded
    before, as a focus often has been as a passage, is not encoded again.
    """

    def __init__(self, items: Sequence[TextRows], follow_up: FollowUp | None = None) -> None:
        self.items = items
        self.texts: list[ScoredText] = []
        self.done = not items
        self._follow_up = follow_up
        self._asked: list[Mapping[Enum, Sequence[Row]]] = []
        self._features: list[Features] = []
        self._logits: dict[Row, Array] = {}
        self._taken: list[Row] = []
        self._queue(row for item in items for row in item.all_rows)

    def take(self) -> Row:
        """The next row to encode. Its features must come to `receive` in the same order."""
        self._taken.append(row := self._waiting.popleft())
        self.tokens_left -= len(row)
        return row

    def take_all(self) -> list[Row]:
        return [self.take() for _ in range(len(self._waiting))]

    def receive(self, features: Features, logits: Array) -> None:
        """Keep the `features` and `logits` of the rows that were taken last."""
        if len(logits) != len(self._taken):  # so that a retry cannot put scores in the wrong places
            raise RuntimeError("an encoding was given other rows than were taken from it")
        self._logits.update(zip(self._taken, logits, strict=True))
        self._taken.clear()
        if not self.texts:
            self._features.append(features)

        def scored(rows: Sequence[Row]) -> Array:
            return np.array([self._logits[row] for row in rows]) if rows else logits[:0]

        while not (self._waiting or self.done):
            self.texts = self._with_parts(scored) if self.texts else self._first_texts(scored)
            self._asked = list(map(self._follow_up, self.texts)) if self._follow_up else []
            rows = dict.fromkeys(row for parts in self._asked for part in parts.values() for row in part)
            self._queue(row for row in rows if row not in self._logits)
            self.done = not rows

    def _first_texts(self, scored: Callable[[Sequence[Row]], Array]) -> list[ScoredText]:
        features, texts = {name: torch.cat([part[name] for part in self._features]) for name in FEATURES}, []
        self._features.clear()
        starts = accumulate((len(item.all_rows) for item in self.items), initial=0)
        for item, start in zip(self.items, starts, strict=False):
            own = {name: values[start : start + len(item.rows)] for name, values in features.items()}
            texts.append(
                ScoredText(item.reading, own, scored(item.rows), scored(item.sure_rows), scored(item.raw_rows))
            )
        return texts

    def _with_parts(self, scored: Callable[[Sequence[Row]], Array]) -> list[ScoredText]:
        return [
            replace(text, parts={**text.parts, **{name: scored(rows) for name, rows in parts.items()}})
            for text, parts in zip(self.texts, self._asked, strict=True)
        ]

    def _queue(self, rows: Iterable[Row]) -> None:
        self._waiting = deque(rows)
        self.tokens_left = sum(map(len, self._waiting))


@torch.no_grad()
def advance(
    runtime: EncoderRuntime, batch: Mapping[EncoderJob, Sequence[Row]], features: Features | None = None
) -> None:
    """Encode a `batch` of rows in one go, unless their `features` are given, and hand each encoding its share."""
    features = features or runtime.encode([row for rows in batch.values() for row in rows])
    logits = runtime.head(features[POOLED]).cpu().numpy()
    logits[~features[POOLED].isfinite().all(dim=1).cpu().numpy()] = np.nan  # a head's tanh would hide an infinity
    for encoding, (first, last) in zip(batch, pairwise(accumulate(map(len, batch.values()), initial=0)), strict=True):
        encoding.receive({name: values[first:last] for name, values in features.items()}, logits[first:last])


def finish(runtime: EncoderRuntime, encoding: EncoderJob) -> list[ScoredText]:
    """Encode all that is left of an `encoding`, and give its texts."""
    while not encoding.done:
        advance(runtime, {encoding: encoding.take_all()})
    return encoding.texts
