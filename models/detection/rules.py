"""The reasons to flag a text that come from its reading alone, and so need no fitting."""

from collections.abc import Sequence
from dataclasses import replace

from mc2f.models.reader import UNUSUAL, Reading
from mc2f.models.reader.reading import MOST_SPANS, apart_from
from mc2f.models.verdict import Detection

OBFUSCATION = "obfuscation"
WATCHED_TERM = "watched_term"
RULES = (OBFUSCATION, WATCHED_TERM)


def by_rules(reading: Reading | None, reasons: Sequence[str] = ()) -> Detection:
    """A detection without scores, from a text's `reading` and the `reasons` that the signals gave."""
    if reading is None:
        return Detection(bool(reasons), tuple(reasons), None, None, None)
    reasons = (*reasons, *[OBFUSCATION] * reading.disguised, *[WATCHED_TERM] * reading.watched)
    spans = tuple(span for span in reading.spans if reasons or span.kind != UNUSUAL)
    return Detection(bool(reasons), reasons, None, None, None, spans=spans, more_spans=reading.more_spans)


def with_moves(detection: Detection, reading: Reading) -> Detection:
    """A `detection` whose spans show the words of its text's `reading` that were moved. A disguise keeps its span."""
    unusual = [span for span in detection.spans if span.kind == UNUSUAL]
    changed = [span for span in detection.spans if span.kind != UNUSUAL]
    moved = apart_from([*reading.moved_spans], changed)
    spans = [*changed, *moved, *apart_from(unusual, moved)]
    listed = sorted(spans[:MOST_SPANS], key=lambda span: span.start)
    return replace(detection, spans=tuple(listed), more_spans=detection.more_spans + len(spans) - len(listed))
