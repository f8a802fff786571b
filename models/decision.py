"""From the logits of a text's rows (windows, other readings, passages) to the logits of the text."""

import math

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.task import Task
from mc2f.models.encoding import Encoded


def decide(text: Encoded, task: Task) -> Array:
    """The logits of an encoded `text` under the defence, before any purification."""
    logits = _read_both_ways(text, task)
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


def needs_passages(text: Encoded, task: Task) -> bool:
    """Whether a passage could change the verdict that the windows give an encoded `text`."""
    logits = _read_both_ways(text, task)
    return not set(task.guarded(len(logits))) <= set(task.given(logits))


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
