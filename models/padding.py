"""Seeing through padding: harmless words that are added to dilute what a text says.

For a guarded label, such as spam, the text's short passages are scored first. Their scores only point: a passage
out of context would raise too many false alarms. What is then scored for the verdict is the *core*, which is the text
without its long runs of inert passages, and the *focus*, which is the strongest passage with its neighbours.

Where no label is guarded, a long text is decided by a sentence that stands out from all the others.
"""

import math
from itertools import groupby

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.rows import TextRows
from mc2f.models.classifier.task import Task
from mc2f.models.views.passages import Words

_PASSAGE_WORDS = 6
_FEWEST_WORDS = 13  # a shorter text has no room for padding
_SHORT_WORDS = 28  # up to here, padding can weaken a label but not make it as unlikely as this:
_UNLIKELY = math.log(0.01)

# A passage is inert if its log-odds lie this close to the lowest passage's: by a distance, or a share of the range.
_INERT_DISTANCE = 0.75
_INERT_SHARE = 0.08
_SHORTEST_RUN = 10  # inert words in a row; fewer are the ordinary filler of a sentence
_FEWEST_DROPPED = 12

# Discounts, in log-odds. The core's grows as its dropped share and its swing fall short of plain signs of padding.
_PLAIN_SHARE, _PER_SHARE = 0.55, 14.0
_PLAIN_SWING, _PER_SWING = 3.0, 3.0
_FOCUS_DISCOUNT = 1.5
_LARGEST_DISCOUNT = 4.0  # so that a focus at a probability of 0.99 suffices in a text of any length

_SENTENCE_WORDS = 30
_LONG_WORDS = 100
_DECISIVE = 3.0  # the log-odds of a sentence that can decide a text
_LEAD = 0.5  # by which it must be surer than any sentence that says otherwise


def expected_tokens(item: TextRows, special: int, guarded: bool, task: Task) -> int:
    """About what looking for padding in a tokenized `item` costs, if each row has so many `special` tokens."""
    words = len(item.reading.text.split()) if item.reading else 0
    passages = 1.2 * item.tokens + special * words / (_PASSAGE_WORDS - 1) if guarded and words >= _FEWEST_WORDS else 0
    sentences = 1.2 * item.tokens if task.exclusive and len(item.rows) > 1 else 0
    return math.ceil(passages + sentences)


def passages_to_score(words: Words, logits: Array, task: Task) -> list[str]:
    """The passages of a text with these `words` and `logits`, if padding could be hiding a guarded label."""
    guarded = task.guarded(len(logits))
    if not guarded or len(words) < _FEWEST_WORDS:
        return []
    if len(words) <= _SHORT_WORDS and task.support(logits[None], guarded)[0] < _UNLIKELY:
        return []
    return list(map(words.text, words.passages(_PASSAGE_WORDS)))


def core_and_focus(words: Words, passage_logits: Array, task: Task) -> tuple[list[int], list[int]]:
    """The indices of the `words` in a text's core and focus, given its `passage_logits`. Either may be empty."""
    passages = words.passages(_PASSAGE_WORDS)
    support = task.support(passage_logits, task.guarded(passage_logits.shape[1]))
    inert = support <= support.min() + max(_INERT_DISTANCE, _INERT_SHARE * np.ptp(support))
    inert_words = {word for passage, is_inert in zip(passages, inert, strict=True) if is_inert for word in passage}
    runs = (list(run) for _, run in groupby(range(len(words)), inert_words.__contains__))
    core = [word for run in runs if len(run) < _SHORTEST_RUN or run[0] not in inert_words for word in run]
    best = int(support.argmax())
    near = [best, *(index for index in (best - 1, best + 1) if 0 <= index < len(passages) and not inert[index])]
    focus = range(passages[min(near)].start, passages[max(near)].stop) if support[best] > _UNLIKELY else ()
    return core if len(core) <= len(words) - _FEWEST_DROPPED else [], list(focus)


def with_core(logits: Array, core: Array, dropped: float, task: Task) -> Array:
    """A text's `logits`, raised by the rows of its `core`, which lacks the share `dropped` of its words.

    Honest texts have inert stretches too. So the core counts in full only if most of the text was inert, or if it
    scores far above the whole.
    """
    guarded = task.guarded(len(logits))
    swing = task.support(core, guarded).max() - task.support(logits[None], guarded)[0]
    shortfall = min(_PER_SHARE * (_PLAIN_SHARE - dropped), _PER_SWING * (_PLAIN_SWING - swing))
    return _raised(logits, core, max(shortfall, 0), task)


def with_focus(logits: Array, focus: Array, passages: int, task: Task) -> Array:
    """A text's `logits`, raised by the rows of its `focus`. Each of its `passages` was a chance of a false alarm."""
    return _raised(logits, focus, min(math.log(passages) + _FOCUS_DISCOUNT, _LARGEST_DISCOUNT), task)


def _raised(logits: Array, rows: Array, discount: float, task: Task) -> Array:
    guarded, discounted = task.guarded(len(logits)), rows.copy()
    discounted[:, list(guarded)] -= discount
    return task.raise_labels(logits, discounted, guarded)


def sentences_to_score(words: Words, windows: int, logits: Array, task: Task) -> list[str]:
    """The sentences of a long text with these `words`, if it has several `windows` or its `logits` are unsure."""
    if not task.exclusive or len(words) < _LONG_WORDS or (windows == 1 and task.is_confident(logits)):
        return []
    return list(dict.fromkeys(map(words.text, words.passages(_SENTENCE_WORDS))))


def by_deciding_sentence(logits: Array, sentences: Array, task: Task) -> Array:
    """A text's `logits`, or those of one of its `sentences` that stands out for another label."""
    if not len(sentences):
        return logits
    labels, leads = sentences.argmax(axis=1), np.diff(np.sort(sentences, axis=1)[:, -2:])[:, 0]
    best = leads.argmax()
    stands_out = leads[best] >= max(_DECISIVE, leads[labels != labels[best]].max(initial=0) + _LEAD)
    if not stands_out or task.given(sentences[best]) == task.given(logits):
        return logits
    return task.raise_labels(sentences[best], logits[None], task.protected)
