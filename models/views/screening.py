"""One text's way through the screen's stages.

It may leave at any of them. One that stays and has a reading of its own would be encoded twice, as read and as sent. So
the screen also says which labels the second could bring, and that view is spared where the reading settles them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mc2f.common.arrays import Array
from mc2f.models.classifier.rows import Row, TextRows
from mc2f.models.classifier.task import CONFIDENT
from mc2f.models.encoder_job import Ask, Steps, logits_of
from mc2f.models.screen.exits import Early, Exits
from mc2f.models.verdict import View

Labels = NDArray[np.bool_]  # a choice among a task's labels

_SURE = math.log(CONFIDENT / (1 - CONFIDENT))  # past a threshold, in log-odds


class Screening(NamedTuple):
    """The last `estimate` (1, labels) of a text that might have left, and how it did if it left `early`.

    If the text as sent is far past or far under each label's threshold, it is `suspected` of the first kind.
    """

    estimate: Array | None = None
    early: Early | None = None
    suspected: Labels | None = None


UNSCREENED = Screening()


def screen(item: TextRows, exits: Exits) -> Steps[Screening]:
    """The steps that take a tokenized `item` past these `exits`, as far as they can still tell anything."""
    may_leave, estimate = screened_rows(item, exits.most_tokens), None
    is_respelled = View.AS_READ in item.views and not item.full_depth
    rows = may_leave or (known_rows(item, exits.most_tokens)[1:] if is_respelled else ())
    for stage, depth in enumerate(exits.depths if rows else ()):
        outputs = yield Ask(rows, depth)
        if may_leave:
            estimate = exits.watching.combine(logits_of(outputs))[None]
            if early := exits.leaving(stage, estimate[0], outputs[0].log_likelihood):
                return Screening(estimate, early)
        if is_respelled:
            harms = exits.watching.harms(outputs[-1].logits[None])[0]
            suspected = ~(harms < exits.cuts[stage])
            could_still_leave = may_leave and not suspected.any() and depth < exits.depths[-1]
            if (harms[suspected] >= _SURE).all() and not could_still_leave:
                return Screening(estimate, None, suspected)
    return Screening(estimate)


def settles(logits: Array, penalty: float, suspected: Labels, exits: Exits) -> bool:
    """Whether a reading's `logits`, less its `penalty`, leave nothing to a text as sent that is `suspected` of labels.

    They must give each of those surely. If they give no label so, they must be as far from all as the `exits` ask.
    """
    harms = exits.watching.harms(logits[None])[0]
    sure = harms - penalty >= _SURE
    return bool(sure[suspected].all() and (sure.any() or harms.max() < exits.plainly_harmless))


def screened_rows(item: TextRows, most_tokens: int) -> tuple[Row, ...]:
    """The rows that a screen must clear for a tokenized `item` to leave: as read, and as sent if that differs.

    There are none if the item may not leave, or is longer than the `most_tokens` that the screen knows.
    """
    reading = item.reading
    if item.full_depth or reading is None or reading.disguised or reading.watched or reading.hidden_text:
        return ()
    return known_rows(item, most_tokens)


def known_rows(item: TextRows, most_tokens: int) -> tuple[Row, ...]:
    """The rows of an `item` as read and as sent, or none unless each is one row of at most `most_tokens`."""
    rows = item.views.get(View.AS_READ, ()) + item.views[View.AS_SENT]
    is_known = len(rows) == 1 + (View.AS_READ in item.views) and max(map(len, rows)) <= most_tokens
    return rows if is_known else ()
