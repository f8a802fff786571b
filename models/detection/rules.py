"""The reasons to flag a text that come from its reading alone, and so need no fitting."""

from collections.abc import Sequence
from dataclasses import replace

from mc2f.models.reader import UNUSUAL, Reading
from mc2f.models.reader.reading import MOST_SPANS, apart_from
from mc2f.models.verdict import Detection

OBFUSCATION = "obfuscation"
WATCHED_TERM = "watched_term"
OTHER_LANGUAGE = "other_language"
RULES = (OBFUSCATION, WATCHED_TERM, OTHER_LANGUAGE)


def is_foreign(reading: Reading | None, languages: Sequence[str]) -> bool:
    """Whether a text with this `reading` is surely in none of the `languages` that a model knows, if any are known."""
    return bool(languages and reading and reading.language and reading.language not in languages)


def with_rules(detection: Detection, reading: Reading | None, languages: Sequence[str]) -> Detection:
    """The signals' `detection`, with the reasons and spans of a text's `reading`.

    A text in none of the model's `languages` looks odd to every signal, so its language is the reason in their place.
    """
    if reading is None:
        return detection
    signals = (OTHER_LANGUAGE,) if is_foreign(reading, languages) else detection.reasons
    reasons = (*signals, *[OBFUSCATION] * reading.disguised, *[WATCHED_TERM] * reading.watched)
    if not (reasons or reading.spans):
        return detection
    spans = tuple(span for span in reading.spans if reasons or span.kind != UNUSUAL)
    return replace(detection, flagged=bool(reasons), reasons=reasons, spans=spans, more_spans=reading.more_spans)


def with_moves(detection: Detection, reading: Reading) -> Detection:
    """A `detection` whose spans show the words of its text's `reading` that were moved. A disguise keeps its span."""
    unusual = [span for span in detection.spans if span.kind == UNUSUAL]
    changed = [span for span in detection.spans if span.kind != UNUSUAL]
    moved = apart_from([*reading.moved_spans], changed)
    spans = [*changed, *moved, *apart_from(unusual, moved)]
    listed = sorted(spans[:MOST_SPANS], key=lambda span: span.start)
    return replace(detection, spans=tuple(listed), more_spans=detection.more_spans + len(spans) - len(listed))
