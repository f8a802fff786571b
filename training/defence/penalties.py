"""The views' penalties, from ordinary traffic: the lowest with which the defence blocks few texts of its own accord."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from mc2f.models.classifier.task import Task
from mc2f.models.verdict import View
from mc2f.models.views.passages import Words
from mc2f.models.views.rule import BAND_STARTS, DEFAULT_PENALTIES, LONGEST_FITTED, NEW_LABEL_SHARE, band_of
from mc2f.models.views.scoring import ScoredText

# The views in the order in which they draw on the new labels that are allowed, and how much of the rest each may take.
_DRAWS = {
    View.AS_READ: 1.0,
    View.WORDS_MOVED: 0.25,
    View.WITHOUT_PADDING: 1.0,
    View.PURIFIED: 1.0,
    View.STRONGEST_PASSAGE: 1.0,
}
NO_PENALTIES = dict.fromkeys(_DRAWS, (0.0,) * (len(BAND_STARTS) + 1))

_ENOUGH = round(2 / NEW_LABEL_SHARE)  # texts in a band
_CLEAR_OF_ROUNDING = 0.01


def unblocked(texts: Sequence[ScoredText], task: Task) -> list[ScoredText]:
    """Those of the `texts` that show no disguise, and that the bare classifier of a `task` does not block."""
    plain = (text for text in texts if not (text.reading and text.reading.disguised))
    return [text for text in plain if not task.blocks(task.combine(text.views[View.AS_SENT]))]


def joined_texts(texts: Sequence[ScoredText], random: Random) -> list[str]:
    """Longer texts, each made of `random` ones among the unblocked `texts`, for the bands that have too few."""
    parts, made = [text.reading.text for text in texts if text.reading], []
    for band, (shortest, end) in enumerate(zip(BAND_STARTS, (*BAND_STARTS[1:], LONGEST_FITTED), strict=True), 1):
        for _ in range(min(_ENOUGH, len(parts) // 2) - sum(band_of(text.words) == band for text in texts)):
            words, length = list[str](), random.randrange(shortest, end)
            while len(words) < length:
                words += Words.of(f"{random.choice(parts)} ").words or ["."]
            made.append("".join(words[: end - 1]).strip())
    return made


def fit_penalties(texts: Sequence[ScoredText], task: Task) -> dict[View, tuple[float, ...]]:
    """Each view's penalty in each band of lengths, from `texts` that were scored for a `task` with no penalties."""
    texts = unblocked(texts, task)
    bands = [
        _band_penalties([text for text in texts if band_of(text.words) == band], band, task)
        for band in range(len(BAND_STARTS) + 1)
    ]
    return {view: tuple(penalties[view] for penalties in bands) for view in _DRAWS}


def _band_penalties(texts: Sequence[ScoredText], band: int, task: Task) -> dict[View, float]:
    # One less than the share, since new texts pass the highest score that was refused about that often.
    allowed, penalties = max(math.floor(NEW_LABEL_SHARE * len(texts)) - 1, 0), {}
    blocked = np.zeros(len(texts), bool)
    for view, draw in _DRAWS.items():
        harm = np.array([task.harm(text.views[view]).max() if view in text.views else -np.inf for text in texts])
        refused = np.sort(harm[~blocked])[::-1][math.floor(draw * (allowed - blocked.sum())) :]
        # Too few texts cannot show that a penalty may be lower than usual.
        least = DEFAULT_PENALTIES[view][band] if view in DEFAULT_PENALTIES and len(texts) < _ENOUGH / 2 else 0.0
        penalties[view] = round(max(float(refused.max(initial=-np.inf)) + _CLEAR_OF_ROUNDING, least), 3)
        blocked |= harm >= penalties[view]
    return penalties
