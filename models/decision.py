"""From the logits of a text's rows (windows, other readings, passages) to the logits of the text."""

import math

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.task import Task
from mc2f.models.encoding import Encoded
from mc2f.models.text.passages import passages


def decide(text: Encoded, task: Task) -> Array:
    """The logits of an encoded `text` under the defence, before any purification."""
    logits = _repaired(text, task)
    if len(text.passage_logits):
        guarded = task.guarded(len(logits))
        # Each passage is one more chance of a false alarm, so its odds are divided by their number.
        discounted = text.passage_logits.copy()
        discounted[:, guarded] -= math.log(len(discounted))
        logits = task.raise_labels(logits, discounted, guarded)
    return logits


def as_sent(text: Encoded, task: Task) -> Array:
    """The logits that the classifier alone gives an encoded `text`."""
    return task.combine(text.raw_logits if len(text.raw_logits) else text.logits)


def repair_to_try(text: Encoded, task: Task) -> list[str]:
    """An encoded `text` with its rare words repaired, if it has any and the classifier is unsure of it as it stands."""
    repaired = text.reading.repaired_text if text.reading else None
    return [repaired] if repaired and not task.is_confident(_read_both_ways(text, task)) else []


def is_repaired(text: Encoded, task: Task) -> bool:
    """Whether repair changed the answer for an encoded `text`. If not, the text is read as it was written."""
    return len(text.repaired_logits) > 0 and task.given(_repaired(text, task)) != task.given(
        _read_both_ways(text, task)
    )


def passages_to_try(text: Encoded, task: Task) -> list[str]:
    """The passages of an encoded `text`, if one of them could change the answer that its windows give."""
    logits = _read_both_ways(text, task)
    if text.reading is None or set(task.guarded(len(logits))) <= set(task.given(logits)):
        return []
    return [text.reading.text[start:end] for start, end in passages(text.reading.text)]


def _repaired(text: Encoded, task: Task) -> Array:
    logits = _read_both_ways(text, task)
    if not len(text.repaired_logits):
        return logits
    repaired = task.raise_labels(task.combine(text.repaired_logits), logits[None], task.guarded(len(logits)))
    return logits if task.given(repaired) == task.given(logits) else repaired


def _read_both_ways(text: Encoded, task: Task) -> Array:
    """A guess does not turn a confident answer round, and a protected label stands if any reading gets it."""
    logits = task.combine(text.logits)
    if len(text.sure_logits):
        cautious = task.combine(text.sure_logits)
        if task.is_confident(cautious) and task.given(cautious) != task.given(logits):
            logits = task.raise_labels(cautious, text.logits, task.protected)
    if len(others := np.concatenate([text.sure_logits, text.raw_logits])):
        logits = task.raise_labels(logits, others, task.guarded(len(logits)))
    return logits
