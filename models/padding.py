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
from mc2f.models.classifier.task import Task
from mc2f.models.text.passages import Words
from mc2f.models.text.rows import Tokenized

_PASSAGE_WORDS = 6
_FEWEST_WORDS = 13  # a shorter text has no room for padding
_SHORT_WORDS = 28  # up to here, padding can weaken a label but not make it as unlikely as this:
_UNLIKELY = math.log(0.01)

# A passage is inert if its log-odds lie this close to the lowest passage's: by a distance, or a share of the range.
_INERT_DISTANCE = 0.75
_INERT_SHARE = 0.08
_SHORTEST_RUN = 10  # inert words in a row; fewer are the ordinary filler of a sentence
_FEWEST_DROPPED = 12
_LARGEST_DISCOUNT = 3.0  # in log-odds, so that a focus at a probability of 0.95 suffices in a text of any length

_SENTENCE_WORDS = 30
_LONG_WORDS = 100
_DECISIVE = 3.0  # the log-odds of a sentence that can decide a text
_LEAD = 0.5  # by which it must be surer than any sentence that says otherwise


def expected_tokens(item: Tokenized, special: int, guarded: bool, task: Task) -> int:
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


def core_and_focus(words: Words, passage_logits: Array, task: Task) -> tuple[list[str], list[str]]:
    """The core and the focus of a text with these `words`, given its `passage_logits`. Either may be left out."""
    passages = words.passages(_PASSAGE_WORDS)
    support = task.support(passage_logits, task.guarded(passage_logits.shape[1]))
    inert = support <= support.min() + max(_INERT_DISTANCE, _INERT_SHARE * np.ptp(support))
    inert_words = {word for passage, is_inert in zip(passages, inert, strict=True) if is_inert for word in passage}
    runs = (list(run) for _, run in groupby(range(len(words)), inert_words.__contains__))
    core = [word for run in runs if len(run) < _SHORTEST_RUN or run[0] not in inert_words for word in run]
    best = int(support.argmax())
    near = [index for index in (best - 1, best + 1) if 0 <= index < len(passages) and not inert[index]]
    focus = range(passages[min([best, *near])].start, passages[max([best, *near])].stop)
    has_core, has_focus = 0 < len(core) <= len(words) - _FEWEST_DROPPED, support[best] > _UNLIKELY
    return [words.text(core)] * has_core, [words.text(focus)] * bool(has_focus)


def without_padding(logits: Array, core: Array, focus: Array, passages: int, task: Task) -> Array:
    """A text's `logits`, raised where the rows of its `core` or `focus` speak more strongly for a guarded label.

    Each of the text's `passages` was one more chance of a false alarm, so the focus's odds are divided by their number.
    """
    guarded, discounted = task.guarded(len(logits)), focus.copy()
    discounted[:, list(guarded)] -= min(math.log(max(passages, 1)), _LARGEST_DISCOUNT)
    rows = np.concatenate([core, discounted])
    return task.raise_labels(logits, rows, guarded) if len(rows) else logits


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
