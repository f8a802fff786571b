"""The reasons to flag a text that come from its reading alone, and so need no fitting."""

from collections.abc import Sequence
from dataclasses import replace

from mc2f.models.text.reader import UNUSUAL, Reading
from mc2f.models.verdict import Detection, Span

OBFUSCATION = "obfuscation"
WATCHED_TERM = "watched_term"
RULES = (OBFUSCATION, WATCHED_TERM)

_MOST_SPANS = 64


def by_rules(reading: Reading | None, reasons: Sequence[str] = ()) -> Detection:
    """A detection without scores, from a text's `reading` and the `reasons` that the signals gave."""
    if reading is None:
        return Detection(bool(reasons), tuple(reasons), None, None, None)
    reasons = (*reasons, *[OBFUSCATION] * reading.disguised, *[WATCHED_TERM] * reading.watched)
    spans = tuple(span for span in reading.spans if reasons or span.kind != UNUSUAL)
    return Detection(bool(reasons), reasons, None, None, None, spans=spans, more_spans=reading.more_spans)


def with_repairs(detection: Detection, reading: Reading) -> Detection:
    """A `detection` whose spans show the repairs of its text's `reading`, since those changed the answer."""

    def is_repaired(span: Span) -> bool:
        return any(repair.start < span.end and span.start < repair.end for repair in reading.repairs)

    spans = [*reading.repairs, *(span for span in detection.spans if not is_repaired(span))]
    listed = sorted(spans[:_MOST_SPANS], key=lambda span: span.start)
    return replace(detection, spans=tuple(listed), more_spans=detection.more_spans + len(spans) - len(listed))
