"""Seeing through padding: harmless words that are added to dilute what a text says.

A text's short passages are scored first. Their scores only locate the harm, since a passage out of context would raise
too many false alarms. The views are the text without its long runs of inert passages, and the strongest passage.

Where no label is harmful, nothing tells padding from content. Only a long text on which the classifier is unsure is
then searched, for a sentence that stands out from all the others.
"""

from itertools import groupby

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.views.passages import Words

PASSAGE_WORDS = 6

_SHORTEST_RUN = 10  # inert words in a row; fewer are the ordinary filler of a sentence
_SENTENCE_WORDS = 18  # a sentence up to this long is kept or dropped whole, so that a mention keeps its context
# How far above the innocent quarter of a text's passages an inert one may lie, in log-odds. The second is tried if the
# first finds no padding: a polite phrase such as "all the best to you" scores a little higher than its neighbours.
_INERT_DISTANCES = 1.25, 2.5

# A few words of padding can weaken a label only so far. Up to `_SHORT` words, they do not take it under a probability
# of 0.01, and up to `_LONG` words, they leave it `_LEAST_LIFT` above the log-odds of an innocent text.
_SHORT, _UNLIKELY, _LONG, _LEAST_LIFT = 28, -4.6, 70, 0.75

LONG_TEXT_WORDS, LONG_SENTENCE_WORDS = 100, 30
_DECISIVE, _LEAD = 3.0, 0.5  # the log-odds of a sentence that stands out, and its lead over any that says otherwise


def may_be_padded(words: int, harm: float, lift: float) -> bool:
    """Whether padding could explain the `harm` of a text of so many `words`, a `lift` above an innocent one's."""
    if words <= _SHORTEST_RUN or (words <= _SHORT and harm < _UNLIKELY):
        return False
    return words > _LONG or lift > _LEAST_LIFT


def without_padding(words: Words, passages: list[range], harm: Array) -> list[int]:
    """The indices of the `words` that are in no long run of `passages` whose `harm` shows them to be inert."""
    for distance in _INERT_DISTANCES:
        if len(kept := _outside_runs(words, passages, _inert(harm, distance))) < len(words):
            break
    return kept


def _inert(harm: Array, distance: float) -> list[bool]:
    return list((harm <= np.sort(harm)[(len(harm) - 1) // 4] + distance).tolist())


def _outside_runs(words: Words, passages: list[range], inert: list[bool]) -> list[int]:
    filler = {word for passage, is_inert in zip(passages, inert, strict=True) if is_inert for word in passage}
    for sentence in words.sentences():
        if len(sentence) <= _SENTENCE_WORDS and not filler.issuperset(sentence):
            filler.difference_update(sentence)
    runs = (list(run) for _, run in groupby(range(len(words)), filler.__contains__))
    return [word for run in runs if len(run) < _SHORTEST_RUN or run[0] not in filler for word in run]


def strongest_passage(passages: list[range], harm: Array) -> range:
    """The one of the `passages` with the most `harm`, together with its neighbours unless they are inert."""
    best, inert = int(harm.argmax()), _inert(harm, _INERT_DISTANCES[0])
    near = [best, *(index for index in (best - 1, best + 1) if 0 <= index < len(passages) and not inert[index])]
    return range(passages[min(near)].start, passages[max(near)].stop)


def deciding_sentence(logits: Array) -> int | None:
    """Which of the sentences with these `logits` stands out, if one does."""
    labels, leads = logits.argmax(axis=1), np.diff(np.sort(logits, axis=1)[:, -2:])[:, 0]
    best = int(leads.argmax())
    return best if leads[best] >= max(_DECISIVE, leads[labels != labels[best]].max(initial=0) + _LEAD) else None
