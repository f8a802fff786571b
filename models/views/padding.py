"""Seeing through padding: harmless words that are added to dilute what a text says.

A text's short passages are scored first. Their scores only locate the harm, since a passage out of context would raise
too many false alarms. The views are the text without the inert sentences at its ends, and the strongest passage.
Padding leaves a message whole, so what remains is what its writer would have sent. Splicing the lively parts of an
honest text together would make up a harsher one, so inside a text only a long inert stretch is dropped.

Where no label is harmful, nothing tells padding from content. Only a long text on which the classifier is unsure is
then searched, for a sentence that stands out from all the others.
"""

from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from mc2f.common.arrays import Array
from mc2f.models.views.passages import Words

PASSAGE_WORDS = 6

_SHORTEST_RUN, _SHORTEST_INNER_RUN = 8, 30  # inert words that count as padding: at the ends, and in between
# A sentence up to this long is kept or dropped whole, so that a mention keeps its context. The second length is for
# one that lacks its capital or its full stop, and so may be several.
_SENTENCE_WORDS, _LOOSE_SENTENCE_WORDS = 32, 18
_LEAST_SHARE = 1 / 3  # of a text's words. Honest texts have a dull sentence or two, and less padding hides little.
_INERT_SHARE = 0.8  # a passage is inert if it lies this share as far under the threshold as an innocent text does
_INERT_DISTANCE = 1.0  # or this near to the text's most innocent passage, in log-odds
_PLAIN_SHARE = 0.9  # takes the place of `_INERT_SHARE` for a rough estimate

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


def is_one_thought(words: Words) -> bool:
    """Whether these `words` are one short sentence, from which no padding is ever dropped."""
    return len(words) <= _LOOSE_SENTENCE_WORDS and len(words.sentences()) == 1


def plainly_innocent(harm: Array, innocent: float) -> NDArray[np.bool_]:
    """Which passages with this roughly known `harm` are surely `inert`, if an `innocent` text has that much."""
    return harm <= _PLAIN_SHARE * innocent


def inert(harm: Array, innocent: float) -> list[bool]:
    """Which of a text's passages with this `harm` say nothing harmful, if an `innocent` text has that much."""
    return list((harm <= max(_INERT_SHARE * innocent, harm.min() + _INERT_DISTANCE)).tolist())


def without_padding(words: Words, passages: list[range], is_inert: list[bool]) -> list[int]:
    """The indices of the `words` that are no padding, given for each of their `passages` whether it `is_inert`."""
    lively = {word for passage, dull in zip(passages, is_inert, strict=True) if not dull for word in passage}
    kept, sentences = list[int](), words.sentences()
    # A capital is too weak a sign of padding unless a whole sentence is inert as well.
    is_padded = any(map(lively.isdisjoint, sentences))
    for sentence in sentences:
        if own := [word for word in sentence if word in lively]:
            ends = [start for start in words.run_ons(sentence) if is_padded and start > own[-1]]
            sentence = range(sentence.start, min(ends, default=sentence.stop))
            longest = _SENTENCE_WORDS if words.is_well_formed(sentence) else _LOOSE_SENTENCE_WORDS
            kept += sentence if len(sentence) <= longest else _trimmed(sentence, lively)
    gaps = (range(last + 1, first) for last, first in pairwise(kept))
    kept = sorted([*kept, *(word for gap in gaps if len(gap) < _SHORTEST_INNER_RUN for word in gap)])
    is_enough = len(words) - len(kept) >= max(_SHORTEST_RUN, _LEAST_SHARE * len(words))
    return kept if is_enough else list(range(len(words)))


def _trimmed(sentence: range, lively: set[int]) -> list[int]:
    """A long `sentence` without its runs of words that are not `lively`."""
    runs = (list(run) for _, run in groupby(sentence, lively.__contains__))
    return [word for run in runs if len(run) < _SHORTEST_RUN or run[0] in lively for word in run]


def strongest_passage(passages: list[range], harm: Array, is_inert: list[bool]) -> range:
    """The one of the `passages` with the most `harm`, together with its neighbours unless one `is_inert`."""
    best = int(harm.argmax())
    near = [best, *(index for index in (best - 1, best + 1) if 0 <= index < len(passages) and not is_inert[index])]
    return range(passages[min(near)].start, passages[max(near)].stop)


def deciding_sentence(logits: Array) -> int | None:
    """Which of the sentences with these `logits` stands out, if one does."""
    labels, leads = logits.argmax(axis=1), np.diff(np.sort(logits, axis=1)[:, -2:])[:, 0]
    best = int(leads.argmax())
    return best if leads[best] >= max(_DECISIVE, leads[labels != labels[best]].max(initial=0) + _LEAD) else None
