"""What a new bundle does to clean texts, in a few lines for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mc2f.models.verdict import Verdict


def describe_detection(verdicts: Sequence[Verdict]) -> Iterator[str]:
    detections = [verdict.detection for verdict in verdicts if verdict.detection]
    if not detections:
        return
    yield f"flagged: {_share(sum(detection.flagged for detection in detections), len(verdicts))}"
    if abstained := sum(verdict.abstained for verdict in verdicts):
        yield f"abstained: {_share(abstained, len(verdicts))}"
    if purified := [detection for detection in detections if detection.purified]:
        changed = sum(_unpurified(verdict) != verdict.label for verdict in verdicts)
        converged = sum(bool(detection.converged) for detection in purified)
        yield f"purified: {len(purified)}, of which {converged} converged and {changed} changed label"


def describe_accuracy(verdicts: Sequence[Verdict], truth: Sequence[str]) -> Iterator[str]:
    pairs = list(zip(verdicts, truth, strict=True))
    right = Counter(label for verdict, label in pairs if verdict.label == label)
    yield f"accuracy: {_share(right.total(), len(pairs))}"
    if any(verdict.detection for verdict in verdicts):
        bare = sum(_unpurified(verdict) == label for verdict, label in pairs)
        yield f"accuracy without purification: {_share(bare, len(pairs))}"
        if bare > right.total():
            yield "warning: purification broke more of these than it mended; consider serving with --on-flag abstain"
    for label, count in Counter(truth).most_common(20):
        yield f"recall of {label!r}: {_share(right[label], count)}"


def _unpurified(verdict: Verdict) -> str | None:
    return (verdict.detection and verdict.detection.label_before_purification) or verdict.label


def _share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count} of {total})"
