"""The one rule that turns the scores of a text's views into the text's own.

A harmful label gets the highest of the views' logits, each less a penalty for the view's kind and the text's length.
The text as sent has no penalty, so it keeps what the bare classifier gives it. All else comes from one view.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.task import Task
from mc2f.models.verdict import View

# Each view's penalty in log-odds, for each band of lengths. A view that is not listed has none.
Penalties = Mapping[View, Sequence[float]]

BAND_STARTS, LONGEST_FITTED = (25, 70), 200  # in words

_ALWAYS_ENOUGH = 4.6  # the log-odds of 0.99. Length alone never raises a penalty past it.

# For a model that was not fitted to traffic: those of `builtin:abuse`, which is toxic-bert on a forum's comments.
# They are also the least that fitting chooses. Honest posts swear in passing, and long ones most often.
DEFAULT_PENALTIES: Penalties = {
    View.WITHOUT_PADDING: (0.0, 0.0, 1.0),
    View.STRONGEST_PASSAGE: (_ALWAYS_ENOUGH,) * 3,
}

SURE = 0.8  # under this probability, an answer to the moved words is checked against the unmoved ones
# A blunt phrase in an honest post, such as a book's title, scores a little over the threshold once it is lifted out,
# while the post scores far under it. So where the whole is under a probability of 0.02, a part must reach about 0.8.
_INNOCENT_WHOLE, _MENTION_PENALTY = -3.9, 1.25
_PARTS = View.WITHOUT_PADDING, View.STRONGEST_PASSAGE
_WHOLES = View.PURIFIED, View.WORDS_MOVED, View.AS_READ, View.AS_SENT


class Decision(NamedTuple):
    """A text's `logits`, and the `view` that explains them."""

    logits: Array
    view: View


def decide(views: Mapping[View, Array], task: Task, penalties: Penalties, words: int) -> Decision:
    """From the logits of the `views` of a text of so many `words`, for a `task` with its `penalties`."""
    main = next(view for view in _WHOLES if view in views)
    if not task.harmful:
        main = _deciding(views, main, task)
        return Decision(views[main], main)
    names, rows = list(views), np.array(list(views.values()))
    lost = np.maximum([[penalty(penalties, view, words)] for view in names], mention_penalties(views, task))
    rows[:, list(task.harmful)] -= lost[:, list(task.harmful)]
    if task.exclusive and task.blocks(views[unaided(views)]):
        main = unaided(views)  # there is only one label, and no other may take this one's place
    logits = task.raised(rows[names.index(main)], rows)
    strongest = task.harmful[int((logits - task.cuts(len(logits)))[list(task.harmful)].argmax())]
    return Decision(logits, names[int((rows[:, strongest] == logits[strongest]).argmax())])


def unaided(views: Collection[View]) -> View:
    """Which of a text's `views` has the bare classifier's labels: as sent, unless its reading made that needless."""
    return View.AS_SENT if View.AS_SENT in views else View.AS_READ


def mention_penalties(views: Mapping[View, Array], task: Task) -> Array:
    """The least that each label of a `task` loses in each of a text's `views`: (views, labels)."""
    wholes = task.log_odds(np.array([logits for view, logits in views.items() if view not in _PARTS]))
    return np.outer([_MENTION_PENALTY * (view in _PARTS) for view in views], wholes.max(axis=0) < _INNOCENT_WHOLE)


def _deciding(views: Mapping[View, Array], main: View, task: Task) -> View:
    """Without a harmful label: the `main` view, unless it is unsure and a sentence or the unmoved words are surer.

    Sureness is distance from even odds, so it says nothing once the operator has set a threshold.
    """
    if task.thresholds or not task.exclusive:
        return main
    if View.STRONGEST_PASSAGE in views:
        return View.STRONGEST_PASSAGE
    unmoved = View.AS_READ if View.AS_READ in views else View.AS_SENT
    if View.WORDS_MOVED not in views or unmoved not in views or task.is_confident(views[main], SURE):
        return main
    return max(main, unmoved, key=lambda view: task.probabilities(views[view]).max())


def penalty(penalties: Penalties, view: View, words: int) -> float:
    """What a `view` of a text of so many `words` loses under these `penalties`."""
    fitted = penalties[view][band_of(words)] if view in penalties else 0.0
    if view in _PARTS and words > LONGEST_FITTED:  # twice the words are twice the chances of a false alarm
        return max(fitted, min(fitted + math.log(words / LONGEST_FITTED), _ALWAYS_ENOUGH))
    return fitted


def band_of(words: int) -> int:
    """The band of lengths that a text of so many `words` is in."""
    return bisect_right(BAND_STARTS, words)
