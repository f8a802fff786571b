"""The reasons to flag a text that come from its reading alone, and so need no fitting."""

from collections.abc import Sequence

from mc2f.models.text.reader import UNUSUAL, Reading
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
