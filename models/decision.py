"""From the logits of a text's rows to the logits of the text, and which further rows that needs."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models import padding
from mc2f.models.classifier.task import Task
from mc2f.models.encoding import ScoredText
from mc2f.models.unmoved import UNMOVED
from mc2f.models.views.passages import Words

# Where the purified text is less sure than this, the words as written decide: such turns break as much as they mend.
_DECISIVE = 2 / 3


class Part(Enum):
    """The further parts of a text, which are scored only where they could change its verdict."""

    PASSAGES = auto()
    SENTENCES = auto()
    CORE = auto()
    FOCUS = auto()


def parts_to_score(text: ScoredText, task: Task) -> dict[Part, list[str]]:
    """What to score next of an encoded `text`, given what has been scored so far. In the end, nothing."""
    if text.reading is None or Part.CORE in text.parts:
        return {}
    if Part.PASSAGES in text.parts:
        if not (len(passages := text.parts[Part.PASSAGES]) and np.isfinite(passages).all()):
            return {}
        words = Words.of(text.reading.text)
        parts = zip((Part.CORE, Part.FOCUS), padding.core_and_focus(words, passages, task), strict=True)
        return {part: [words.text(indices)] if indices else [] for part, indices in parts}
    logits, words = _read_both_ways(text, task), Words.of(text.reading.text)
    return {
        Part.PASSAGES: padding.passages_to_score(words, logits, task),
        Part.SENTENCES: padding.sentences_to_score(words, text.windows, logits, task),
    }


def decide(text: ScoredText, task: Task) -> Array:
    """The logits of an encoded `text` under the defence, before any purification of its features."""
    logits = padding.by_deciding_sentence(_purified(text, task), text.part(Part.SENTENCES), task)
    if text.reading and len(core := text.part(Part.CORE)):
        words = Words.of(text.reading.text)
        kept, _ = padding.core_and_focus(words, text.part(Part.PASSAGES), task)
        logits = padding.with_core(logits, core, 1 - len(kept) / len(words), task)
    if len(focus := text.part(Part.FOCUS)):
        logits = padding.with_focus(logits, focus, len(text.part(Part.PASSAGES)), task)
    return logits


def as_sent(text: ScoredText, task: Task) -> Array:
    """The logits that the classifier alone gives an encoded `text`."""
    return task.combine(text.raw_logits if len(text.raw_logits) else text.logits)


def without_moves(text: ScoredText, task: Task) -> Array | None:
    """What `decide` gives an encoded `text` if the word mover moves nothing, where that has been scored."""
    if not len(rows := text.part(UNMOVED)):
        return None
    return decide(replace(text, logits=rows, parts={**text.parts, UNMOVED: rows[:0]}), task)


def _purified(text: ScoredText, task: Task) -> Array:
    logits = _read_both_ways(text, task)
    if not len(rows := text.part(UNMOVED)):
        return logits
    unmoved, guarded = _read_both_ways(replace(text, logits=rows), task), task.guarded(len(logits))
    return task.raise_labels(logits, unmoved[None], guarded) if task.is_confident(logits, _DECISIVE) else unmoved


def _read_both_ways(text: ScoredText, task: Task) -> Array:
    """A guess does not turn a confident answer round, and a protected label stands if any reading gets it."""
    logits = task.combine(text.logits)
    if len(text.sure_logits):
        cautious = task.combine(text.sure_logits)
        if task.is_confident(cautious) and task.given(cautious) != task.given(logits):
            logits = task.raise_labels(cautious, text.logits, task.protected)
    if len(others := np.concatenate([text.sure_logits, text.raw_logits])):
        logits = task.raise_labels(logits, others, task.guarded(len(logits)))
    return logits
