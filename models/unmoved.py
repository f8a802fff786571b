"""The reading without the word mover. It costs a second pass, so it is scored only where it can tell something."""

from enum import Enum, auto

import numpy as np
import torch

from mc2f.models.classifier.rows import Row, RowMaker
from mc2f.models.classifier.task import Task
from mc2f.models.encoding import ScoredText

_SURE = 0.8


class Version(Enum):
    UNMOVED = auto()


UNMOVED = Version.UNMOVED


def rows_to_compare(text: ScoredText, task: Task, row_maker: RowMaker) -> dict[Enum, list[Row]]:
    """The unmoved rows of an encoded `text` whose wording is suspect or whose answer is unsure.

    The detector reads their scores, so the choice must not depend on the operator's policy.
    """
    if not (text.reading and text.reading.moved) or UNMOVED in text.parts:
        return {}
    if not text.reading.suspect and task.is_confident(type(task)().combine(text.logits), _SURE):
        return {}
    return {UNMOVED: list(row_maker.windows([text.reading.text])[0].rows)}


def reaction(text: ScoredText, task: Task) -> tuple[float, float]:
    """How much surer the moves made the answer for an encoded `text`, and how far they shifted it, in log-odds.

    Both are 0 if the unmoved rows were not scored.
    """
    if not len(rows := text.part(UNMOVED)):
        return 0.0, 0.0
    logits = torch.from_numpy(np.stack([task.combine(text.logits), task.combine(rows)]))
    moved, unmoved = task.confidence(logits).tolist()
    before, after = task.margin(logits, logits[0].argmax().repeat(2)).tolist()
    return moved - unmoved, abs(after - before)
