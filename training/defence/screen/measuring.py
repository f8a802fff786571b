"""What a screen says of calibration texts. Its cuts are placed by these scores."""

from collections.abc import Sequence

import numpy as np

from mc2f.common.arrays import Array, Values
from mc2f.models.classifier.rows import Row
from mc2f.models.defender import Defender
from mc2f.models.screen.exits import ScreenScores
from mc2f.models.screen.read_outs import Screen
from mc2f.models.verdict import View
from mc2f.models.views.scorer import ScoredText
from mc2f.models.views.screening import known_rows, screened_rows
from mc2f.training.defence.screen.lessons import chunks

_NEVER = 1e3  # the stored estimate of a text that may not leave, whatever the screen says


def measure_screen(
    defender: Defender, screen: Screen, ordinary: Sequence[ScoredText], rewritten: Sequence[ScoredText]
) -> ScreenScores:
    """What a `screen` says of `ordinary` and `rewritten` texts, beside the `defender`'s verdicts at full depth."""
    texts, found = [*ordinary, *rewritten], dict[Row, list[tuple[Array, float]]]()
    screened = [_deciding_rows(defender, text) for text in texts]
    wanted = [rows or text.item.views[text.item.as_read][:1] for text, rows in zip(texts, screened, strict=True)]
    for chunk in chunks(list(dict.fromkeys(row for rows in wanted for row in rows)), "Calibrating the screen"):
        for estimates in screen.estimate_all(defender.runtime, chunk):
            for row, logits, likelihood in zip(chunk, *estimates, strict=True):
                found.setdefault(row, []).append((logits, likelihood))
    stages, combine = range(len(screen.depths)), defender.task.combine
    estimated = np.array([[combine(np.array([found[row][at][0] for row in rows])) for rows in wanted] for at in stages])
    likelihoods = np.array([[found[rows[0]][at][1] for rows in wanted] for at in stages])
    estimated[np.ix_(stages, [not rows for rows in screened], defender.task.harmful)] = _NEVER
    final: Values = np.array([defender.decide(text).logits for text in texts], np.float32)
    return ScreenScores(final, estimated, likelihoods, np.arange(len(texts)) >= len(ordinary))


def _deciding_rows(defender: Defender, text: ScoredText) -> tuple[Row, ...]:
    """The rows that the screen must clear for a `text` to lose its labels. It may be spared the one that has them."""
    views, task = text.views, defender.task
    if task.blocks(task.combine(views[View.AS_SENT])) and not task.blocks(task.combine(views[text.item.as_read])):
        return known_rows(text.item, defender.window)[1:]
    return screened_rows(text.item, defender.window)
