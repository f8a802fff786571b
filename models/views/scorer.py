"""Which views of a text are scored, and in which order. A view is scored only where it could matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.head import FEATURES, Features
from mc2f.models.classifier.rows import Row, RowMaker, TextRows
from mc2f.models.classifier.task import Task
from mc2f.models.encoder_job import Ask, Output, Steps
from mc2f.models.reader import Reading
from mc2f.models.screen.exits import Early, Exits
from mc2f.models.verdict import View
from mc2f.models.views import padding
from mc2f.models.views.passages import Words
from mc2f.models.views.rule import SURE, Penalties, penalty

_REACH = {View.WITHOUT_PADDING: 2.0, View.STRONGEST_PASSAGE: 1.0}  # in log-odds: seldom further above the estimate


@dataclass(frozen=True)
class ScoredText:
    """An `item` after the classifier. `views` has the (rows, labels) logits of each view, and `rows` its rows.

    `features` are the main view's (windows, hidden). A text that left `early` has none, and only the screen's logits.
    """

    item: TextRows
    views: Mapping[View, Array]
    rows: Mapping[View, tuple[Row, ...]]
    features: Features = field(default_factory=dict)
    early: Early | None = None

    @property
    def reading(self) -> Reading | None:
        return self.item.reading

    @property
    def logits(self) -> Array:
        """Those of the main view's windows."""
        return self.views[self.item.as_read if self.early else self.item.main]

    @property
    def windows(self) -> int:
        return len(self.logits)

    @cached_property
    def words(self) -> int:
        return len(Words.of(self.reading.text)) if self.reading else 0

    @property
    def finite(self) -> bool:
        return all(np.isfinite(logits).all() for logits in self.views.values())


def is_compared(text: ScoredText, task: Task) -> bool:
    """Whether the detector compares a `text` with its words unmoved: if its wording is suspect or its answer unsure.

    That must not depend on the operator's choices, so of the `task` only the kind counts.
    """
    if text.item.main is not View.WORDS_MOVED or text.reading is None:
        return False
    return text.reading.suspect or not task.is_confident(type(task)().combine(text.logits), SURE)


@dataclass(frozen=True)
class Scorer:
    """Scores the views of a `row_maker`'s texts, for a `task` on an encoder of so many `layers`.

    `innocent` has the log-odds of a plainly innocent text. Passages are scored after `passage_depth` layers, if the
    screen can do that, and texts may leave by the `exits`. With `as_sent`, that view is scored even without a harmful
    label. With `main_only`, no part of a text is.
    """

    row_maker: RowMaker
    task: Task
    layers: int
    penalties: Penalties = field(default_factory=dict)
    innocent: Array = field(default_factory=lambda: np.zeros(0))
    passage_depth: int | None = None
    exits: Exits | None = None
    as_sent: bool = False
    main_only: bool = False

    def steps(self, item: TextRows) -> Steps[ScoredText]:
        """The steps that score one tokenized `item`."""
        estimate = None
        if self.exits and (rows := screened_rows(item, self.exits.most_tokens)):
            for stage, depth in enumerate(self.exits.depths):
                outputs = yield Ask(rows, depth)
                estimate = self.exits.watching.combine(np.array([output.logits for output in outputs]))[None]
                if early := self.exits.leaving(stage, estimate[0], outputs[0].log_likelihood):
                    return ScoredText(item, {item.as_read: estimate}, {item.as_read: rows[:1]}, early=early)
        wanted = item.views if self.task.harmful or self.as_sent else {item.main: item.rows}
        text = yield from self._with(ScoredText(item, {}, {}), wanted)
        if item.as_read not in text.views and is_compared(text, self.task):
            text = yield from self._with(text, {item.as_read: item.views[item.as_read]})
        if self.main_only or not (item.reading and text.finite):
            return text
        if not self.task.harmful:
            return (yield from self._with_sentence(text, item.reading))
        # The screen's estimate of the whole may spare the search for further labels, but never that for a first one.
        if self._reachable(text, estimate if self.task.blocks(self.task.combine(text.views[View.AS_SENT])) else None):
            return (yield from self._with_parts(text, item.reading))
        return text

    def expected_tokens(self, item: TextRows) -> int:
        """About what a tokenized `item` costs if it does not leave early."""
        if not self.task.harmful:
            return item.cost
        passages = 1.5 * item.cost * (self.passage_depth or self.layers) / self.layers if item.reading else 0
        return sum(len(row) for rows in item.views.values() for row in rows) + round(passages)

    def _with(self, text: ScoredText, views: Mapping[View, tuple[Row, ...]]) -> Steps[ScoredText]:
        """The `text` with further `views` scored."""
        outputs = iter((yield Ask([row for rows in views.values() for row in rows], self.layers)))
        by_view = {view: list(islice(outputs, len(rows))) for view, rows in views.items()}
        logits = {view: np.array([output.logits for output in own]) for view, own in by_view.items()}
        features = text.features or _features(by_view[text.item.main])
        return ScoredText(text.item, {**text.views, **logits}, {**text.rows, **views}, features)

    def _reachable(self, text: ScoredText, estimates: Array | None) -> list[View]:
        """The views that could give a `text` a further harmful label, by any `estimates` of its parts' logits."""
        given = self.task.given(self.task.combine(text.views[View.AS_SENT]))
        missing = tuple(label for label in self.task.harmful if label not in given)
        if not missing or (self.task.exclusive and len(missing) < len(self.task.harmful)):
            return []
        if estimates is None:
            return list(_REACH)
        nearest = replace(self._searching, harmful=missing).harm(estimates).max()
        return [view for view, reach in _REACH.items() if nearest + reach > penalty(self.penalties, view, text.words)]

    def _with_parts(self, text: ScoredText, reading: Reading) -> Steps[ScoredText]:
        """The `text` with the views that see through padding. A quotation is never among them."""
        whole = np.concatenate(list(text.views.values()))
        lift = (self.task.log_odds(whole) - self.innocent)[:, list(self.task.harmful)].max()
        if not padding.may_be_padded(text.words, self._searching.harm(whole).max(), lift):
            return text
        if not (passages := (words := Words.of(_unquoted(reading))).passages(padding.PASSAGE_WORDS)):
            return text
        moved = () if self.passage_depth else reading.moved  # the screen was fitted to words as they are read
        # Passages are used only to locate the harm, so their first window is enough.
        rows = [item.rows[0] for item in self.row_maker.windows(list(map(words.text, passages)), moved)]
        outputs = yield Ask(rows, self.passage_depth or self.layers)
        estimates = np.array([output.logits for output in outputs])
        harms = self._searching.harm(estimates)
        inert = padding.inert(harms, self._innocent_harm)
        parts = {
            View.WITHOUT_PADDING: padding.without_padding(words, passages, inert),
            View.STRONGEST_PASSAGE: list(padding.strongest_passage(passages, harms, inert)),
        }
        views = {
            view: self.row_maker.windows([words.text(parts[view])], reading.moved)[0].rows
            for view in self._reachable(text, estimates)
            if 0 < len(parts[view]) < text.words
        }
        return (yield from self._with(text, views)) if views else text

    def _with_sentence(self, text: ScoredText, reading: Reading) -> Steps[ScoredText]:
        """The `text` with the view of the sentence that decides it, if it has one."""
        if not self.task.exclusive or self.task.thresholds or text.item.tokens < padding.LONG_TEXT_WORDS:
            return text
        words = Words.of(_unquoted(reading))
        if len(words) < padding.LONG_TEXT_WORDS or self.task.is_confident(self.task.combine(text.logits)):
            return text
        sentences = list(map(words.text, words.passages(padding.LONG_SENTENCE_WORDS)))
        rows = [item.rows[0] for item in self.row_maker.windows(sentences, reading.moved)]
        best = padding.deciding_sentence(np.array([output.logits for output in (yield Ask(rows, self.layers))]))
        return text if best is None else (yield from self._with(text, {View.STRONGEST_PASSAGE: (rows[best],)}))

    @cached_property
    def _innocent_harm(self) -> float:
        return float((self.innocent - self._searching.cuts(len(self.innocent)))[list(self.task.harmful)].max())

    @cached_property
    def _searching(self) -> Task:
        """The task with no threshold above a half, so that a high one does not narrow the search."""
        return replace(self.task, thresholds={label: min(value, 0.5) for label, value in self.task.thresholds.items()})


def screened_rows(item: TextRows, most_tokens: int) -> tuple[Row, ...]:
    """The rows that a screen must clear for a tokenized `item` to leave: as read, and as sent if that differs.

    There are none if the item may not leave, or is longer than the `most_tokens` that the screen knows.
    """
    reading = item.reading
    if item.full_depth or reading is None or reading.disguised or reading.watched or reading.hidden_text:
        return ()
    views = [item.views[view] for view in (View.AS_READ, View.AS_SENT) if view in item.views]
    known = all(len(rows) == 1 and len(rows[0]) <= most_tokens for rows in views)
    return tuple(rows[0] for rows in views) if known else ()


def _features(outputs: Sequence[Output]) -> Features:
    return {name: np.concatenate([output.features[name] for output in outputs if output.features]) for name in FEATURES}


def _unquoted(reading: Reading) -> str:
    bounds = [0, *(place for quotation in reading.quoted for place in quotation), len(reading.text)]
    return "\n".join(reading.text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
