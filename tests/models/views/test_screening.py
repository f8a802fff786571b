"""When a reading settles a text's labels, so that the text as sent need not be encoded."""

import numpy as np
import pytest

from mc2f.models.classifier.task import MultiLabel
from mc2f.models.screen.exits import Exits
from mc2f.models.views.screening import settles

EXITS = Exits((0,), (-5.0,), np.zeros((1, 1)), (0.0,), MultiLabel((0, 1)), 100, plainly_harmless=-3.5)


@pytest.mark.parametrize(
    ("read", "penalty", "suspected", "settled"),
    [
        ([-6, -7], 0, [False, False], True),
        ([-2, -7], 0, [False, False], False),
        ([-6, -7], 0, [True, False], False),
        ([4, -1], 0, [True, False], True),
        ([4, -1], 0, [True, True], False),
        ([1, -7], 0, [True, False], False),
        ([4, -7], 3, [True, False], False),
        ([np.nan, np.nan], 0, [False, False], False),
    ],
)
def test_a_reading_settles_only_the_labels_of_which_it_is_sure(read, penalty, suspected, settled):
    assert settles(np.array(read, float), penalty, np.array(suspected), EXITS) is settled
