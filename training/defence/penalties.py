"""The views' penalties, from ordinary traffic: the lowest with which the defence blocks few texts of its own accord."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from mc2f.models.classifier.task import Task
from mc2f.models.verdict import View
from mc2f.models.views.passages import Words
from mc2f.models.views.rule import (
    BAND_STARTS,
    DEFAULT_PENALTIES,
    LONGEST_FITTED,
    band_of,
    mention_penalties,
)
from mc2f.models.views.scorer import ScoredText

# The views in the order in which they draw on the new labels that are allowed, and how much of the rest each may take.
_DRAWS = {
    View.AS_READ: 1.0,
    View.WORDS_MOVED: 0.25,
    View.WITHOUT_PADDING: 1.0,
    View.PURIFIED: 0.25,
    View.STRONGEST_PASSAGE: 0.0,
}
# A few thousand texts do not show how high the parts of an honest post can score, so no penalty is under the default.
LEAST_PENALTIES = {view: DEFAULT_PENALTIES.get(view, (0.0,) * (len(BAND_STARTS) + 1)) for view in _DRAWS}

# The most that may be blocked in each band of lengths: of the texts under a tenth of the odds that a harmful label
# needs, and of all unblocked ones. The second is looser, since texts near the threshold are often harmful indeed.
PLAIN_NEW_LABEL_SHARE, NEW_LABEL_SHARE, _PLAINLY_HARMLESS = 0.01, 0.03, math.log(0.1)
_ENOUGH = 400  # texts in a band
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
    """Each view's penalty in each band of lengths, from `texts` that were scored for a `task` with the least ones."""
    texts, bands = unblocked(texts, task), []
    for band in range(len(BAND_STARTS) + 1):
        members = [text for text in texts if band_of(text.words) == band]
        plain = [text for text in members if task.harm(text.views[View.AS_SENT]).max() < _PLAINLY_HARMLESS]
        fitted = _lowest(members, NEW_LABEL_SHARE, task), _lowest(plain, PLAIN_NEW_LABEL_SHARE, task)
        bands.append({view: max(LEAST_PENALTIES[view][band], *(each[view] for each in fitted)) for view in _DRAWS})
    return {view: tuple(penalties[view] for penalties in bands) for view in _DRAWS}


def _lowest(texts: Sequence[ScoredText], share: float, task: Task) -> dict[View, float]:
    """The lowest penalties with which at most that `share` of the `texts` is blocked."""
    # One text fewer, since new texts pass the highest score that was refused about that often.
    allowed, penalties = max(math.floor(share * len(texts)) - 1, 0), {}
    blocked, harms = np.zeros(len(texts), bool), [_harms(text, task) for text in texts]
    for view, draw in _DRAWS.items():
        harm = np.array([own.get(view, -np.inf) for own in harms])
        refused = np.sort(harm[~blocked])[::-1][math.floor(draw * (allowed - blocked.sum())) :]
        penalties[view] = round(max(float(refused.max(initial=-np.inf)) + _CLEAR_OF_ROUNDING, 0.0), 3)
        blocked |= harm >= penalties[view]
    return penalties


def _harms(text: ScoredText, task: Task) -> dict[View, float]:
    """The harm in each view of a `text`, but for those that count as a mere mention whatever their penalty."""
    views = {view: task.combine(rows) for view, rows in text.views.items()}
    rows = np.array(list(views.values()))
    least = mention_penalties(views, task) * np.isin(np.arange(rows.shape[1]), task.harmful)
    return {
        view: harm
        for view, harm, left in zip(views, task.harm(rows), task.harm(rows - least), strict=True)
        if left >= 0
    }
