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
from mc2f.models.encoder_job import Ask, Output, Steps, logits_of
from mc2f.models.reader import Reading
from mc2f.models.screen.exits import Early, Exits
from mc2f.models.verdict import View
from mc2f.models.views import padding
from mc2f.models.views.passages import Words
from mc2f.models.views.rule import SURE, Penalties, penalty, unaided
from mc2f.models.views.screening import UNSCREENED, Labels, screen, settles

_REACH = {View.WITHOUT_PADDING: 2.0, View.STRONGEST_PASSAGE: 1.0}  # in log-odds: seldom further above the estimate
# How far the screen's first stage may underrate a passage, and the harm from which one is surely not inert.
_ROUGHNESS, _LIVELY = 2.0, -2.0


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

    `innocent` has the log-odds of a plainly innocent text. A screen with stages at these `depths` scores the
    passages, and texts may leave by the `exits`. With `as_sent`, that view is scored even without a harmful
    label. With `main_only`, no part of a text is.
    """

    row_maker: RowMaker
    task: Task
    layers: int
    penalties: Penalties = field(default_factory=dict)
    innocent: Array = field(default_factory=lambda: np.zeros(0))
    depths: tuple[int, ...] = ()
    exits: Exits | None = None
    as_sent: bool = False
    main_only: bool = False

    def steps(self, item: TextRows) -> Steps[ScoredText]:
        """The steps that score one tokenized `item`."""
        screening = (yield from screen(item, self.exits)) if self.exits else UNSCREENED
        if screening.early and (estimate := screening.estimate) is not None:
            rows = item.views[item.as_read]
            return ScoredText(item, {item.as_read: estimate}, {item.as_read: rows}, early=screening.early)
        text = yield from self._wholes(item, screening.suspected)
        if item.as_read not in text.views and is_compared(text, self.task):
            text = yield from self._with(text, {item.as_read: item.views[item.as_read]})
        if self.main_only or not (item.reading and text.finite):
            return text
        if not self.task.harmful:
            return (yield from self._with_sentence(text, item.reading))
        # The screen's estimate of the whole may spare the search for further labels, but never that for a first one.
        if self._reachable(text, screening.estimate if self.task.blocks(self._unaided(text)) else None):
            return (yield from self._with_parts(text, item.reading))
        return text

    def expected_tokens(self, item: TextRows) -> int:
        """About what a tokenized `item` costs if it does not leave early."""
        if not self.task.harmful:
            return item.cost
        passages = 1.5 * item.cost * self._passage_depth / self.layers if item.reading else 0
        return sum(len(row) for rows in item.views.values() for row in rows) + round(passages)

    def _wholes(self, item: TextRows, suspected: Labels | None) -> Steps[ScoredText]:
        """The views of a whole `item`. If it is known what it is `suspected` of as sent, that view may be spared."""
        text = ScoredText(item, {}, {})
        if not (self.task.harmful or self.as_sent):
            return (yield from self._with(text, {item.main: item.rows}))
        if suspected is None or not self.exits:
            return (yield from self._with(text, item.views))
        text = yield from self._with(text, {view: rows for view, rows in item.views.items() if view != View.AS_SENT})
        lost = penalty(self.penalties, View.AS_READ, text.words)
        if settles(self.task.combine(text.views[View.AS_READ]), lost, suspected, self.exits):
            return text
        text = yield from self._with(text, {View.AS_SENT: item.views[View.AS_SENT]})
        return replace(text, views={view: text.views[view] for view in item.views})  # a tie goes to the first

    def _unaided(self, text: ScoredText) -> Array:
        return self.task.combine(text.views[unaided(text.views)])

    def _with(self, text: ScoredText, views: Mapping[View, tuple[Row, ...]]) -> Steps[ScoredText]:
        """The `text` with further `views` scored."""
        outputs = iter((yield Ask([row for rows in views.values() for row in rows], self.layers)))
        by_view = {view: list(islice(outputs, len(rows))) for view, rows in views.items()}
        logits = {view: logits_of(own) for view, own in by_view.items()}
        features = text.features or _features(by_view[text.item.main])
        return ScoredText(text.item, {**text.views, **logits}, {**text.rows, **views}, features)

    def _reachable(self, text: ScoredText, estimates: Array | None, error: float = 0) -> list[View]:
        """The views that could give a `text` a further harmful label, by any `estimates` of its parts' logits.

        Those may be too low by an `error`.
        """
        given = self.task.given(self._unaided(text))
        missing = tuple(label for label in self.task.harmful if label not in given)
        if not missing or (self.task.exclusive and len(missing) < len(self.task.harmful)):
            return []
        if estimates is None:
            return list(_REACH)
        nearest = self._searching.harms(estimates)[:, missing].max() + error
        return [view for view, reach in _REACH.items() if nearest + reach > penalty(self.penalties, view, text.words)]

    def _with_parts(self, text: ScoredText, reading: Reading) -> Steps[ScoredText]:
        """The `text` with the views that see through padding. A quotation is never among them."""
        whole = np.concatenate(list(text.views.values()))
        lift = (self.task.log_odds(whole) - self.innocent)[:, list(self.task.harmful)].max()
        if not padding.may_be_padded(text.words, harm := self._searching.harm(whole).max(), lift):
            return text
        words = Words.of(_unquoted(reading))
        if len(words) == text.words and padding.is_one_thought(words) and not _LIVELY < harm < 0:
            return text  # it is blocked already, or too far from that for its few other words to be the cause
        if not (passages := words.passages(padding.PASSAGE_WORDS)):
            return text
        moved = () if self.depths else reading.moved  # the screen was fitted to words as they are read
        # Passages are used only to locate the harm, so their first window is enough.
        rows = [item.rows[0] for item in self.row_maker.windows(list(map(words.text, passages)), moved)]
        estimates = logits_of((yield Ask(rows, 0 if self.depths else self.layers)))
        if self.depths:  # the screen's first stage says only whether to look closer, and at which passages
            rough = self._searching.harm(estimates)
            if not _is_promising(self._reachable(text, estimates, _ROUGHNESS), text, words, passages, rough):
                return text
            if unsure := np.flatnonzero(~padding.plainly_innocent(rough, self._innocent_harm)).tolist():
                estimates[unsure] = logits_of((yield Ask([rows[index] for index in unsure], self._passage_depth)))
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

    @property
    def _passage_depth(self) -> int:
        return max(self.depths, default=0) or self.layers

    def _with_sentence(self, text: ScoredText, reading: Reading) -> Steps[ScoredText]:
        """The `text` with the view of the sentence that decides it, if it has one."""
        if not self.task.exclusive or self.task.thresholds or text.item.tokens < padding.LONG_TEXT_WORDS:
            return text
        words = Words.of(_unquoted(reading))
        if len(words) < padding.LONG_TEXT_WORDS or self.task.is_confident(self.task.combine(text.logits)):
            return text
        sentences = list(map(words.text, words.passages(padding.LONG_SENTENCE_WORDS)))
        rows = [item.rows[0] for item in self.row_maker.windows(sentences, reading.moved)]
        best = padding.deciding_sentence(logits_of((yield Ask(rows, self.layers))))
        return text if best is None else (yield from self._with(text, {View.STRONGEST_PASSAGE: (rows[best],)}))

    @cached_property
    def _innocent_harm(self) -> float:
        return float((self.innocent - self._searching.cuts(len(self.innocent)))[list(self.task.harmful)].max())

    @cached_property
    def _searching(self) -> Task:
        """The task with no threshold above a half, so that a high one does not narrow the search."""
        return replace(self.task, thresholds={label: min(value, 0.5) for label, value in self.task.thresholds.items()})


def _is_promising(views: list[View], text: ScoredText, words: Words, passages: list[range], harms: Array) -> bool:
    """Whether a `text` could have one of these `views`, by the rough `harms` of the `passages` of its `words`."""
    if views != [View.WITHOUT_PADDING]:
        return bool(views)
    return len(padding.without_padding(words, passages, (harms < min(harms.max(), _LIVELY)).tolist())) < text.words


def _features(outputs: Sequence[Output]) -> Features:
    return {name: np.concatenate([output.features[name] for output in outputs if output.features]) for name in FEATURES}


def _unquoted(reading: Reading) -> str:
    bounds = [0, *(place for quotation in reading.quoted for place in quotation), len(reading.text)]
    return "\n".join(reading.text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
