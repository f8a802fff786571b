"""What a new bundle does to clean texts, in a few lines for the terminal."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from mc2f.models.bundle.manifest import Manifest
from mc2f.models.verdict import Verdict
from mc2f.training.hardening.selection.choice import Choice

_MOST_LABELS = 20


def describe_bundle(manifest: Manifest) -> Iterator[str]:
    """What the bundle with this `manifest` has fitted."""
    if manifest.calibration:
        yield f"calibrated on {manifest.calibration.texts} texts"
        yield f"signals: {', '.join(manifest.calibration.signals)}"
    if manifest.languages:
        yield f"languages: {', '.join(manifest.languages)}"
    for view, penalties in manifest.penalties.items():
        if any(penalties):
            yield f"penalty of {view}, from short texts to long: {', '.join(f'{each:g}' for each in penalties)}"
    for label, threshold in manifest.thresholds.items():
        yield f"threshold of {label!r}: {threshold:.6g}"


def describe_choice(choice: Choice) -> Iterator[str]:
    """What was chosen, and then each candidate's share of right answers in each trial."""
    if kept := choice.kept.share:
        yield f"Kept {kept:.0%} of the hardening. Right answers of the classifier alone:"
    else:
        yield "Kept the plain classifier, since hardening did not pay. Right answers of the classifier alone:"
    for candidate in (choice.plain, *choice.tried):
        marks = ", ".join(
            f"{kind} {share(sum(each), len(each))}" for kind, each in vars(candidate.marks).items() if each
        )
        yield f"  {f'{candidate.share:.0%} hardened' if candidate.share else 'plain'}: {marks}"
        if candidate.fault:
            yield f"    refused: {candidate.fault}"


def describe_floor(answers: Sequence[Collection[str]], truth: Sequence[Collection[str]]) -> str:
    """How the `answers` of a character n-gram model agree with the `truth`."""
    right = [set(given) == set(true) for given, true in zip(answers, truth, strict=True)]
    true = Counter(label for labels in truth for label in sorted(labels))
    found = Counter(label for given, labels in zip(answers, truth, strict=True) for label in labels if label in given)
    rarest = "".join(f"; recall of {label!r} {share(found[label], count)}" for label, count in true.most_common()[-1:])
    return f"a character n-gram model, to compare: accuracy {share(sum(right), len(right))}{rarest}"


def describe_detection(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """How many of the `verdicts` are flagged, held and purified."""
    detections = [verdict.detection for verdict in verdicts if verdict.detection]
    if not detections:
        return
    yield f"flagged: {share(sum(detection.flagged for detection in detections), len(verdicts))}"
    if len(depths := Counter(verdict.depth for verdict in verdicts)) > 1:
        yield f"left early: {share(len(verdicts) - depths[max(depths)], len(verdicts))}"
    if abstained := sum(verdict.abstained for verdict in verdicts):
        yield f"abstained: {share(abstained, len(verdicts))}"
    if purified := [detection for detection in detections if detection.purified]:
        changed = sum(_unpurified(verdict) != verdict.label for verdict in verdicts)
        converged = sum(bool(detection.converged) for detection in purified)
        yield f"purified: {len(purified)}, of which {converged} converged and {changed} changed label"


def describe_accuracy(verdicts: Sequence[Verdict], truth: Sequence[str]) -> Iterator[str]:
    """How many `verdicts` have the one label that `truth` gives their text."""
    answers = list(zip(verdicts, truth, strict=True))
    right = Counter(label for verdict, label in answers if verdict.label == label)
    yield f"accuracy: {share(right.total(), len(answers))}"
    if any(verdict.detection for verdict in verdicts):
        bare = sum(_unpurified(verdict) == label for verdict, label in answers)
        yield f"accuracy without purification: {share(bare, len(answers))}"
    for label, count in Counter(truth).most_common(_MOST_LABELS):
        yield f"recall of {label!r}: {share(right[label], count)}"


def describe_label_sets(verdicts: Sequence[Verdict], truth: Sequence[Collection[str]]) -> Iterator[str]:
    """How well the `verdicts` of a multi-label or one-logit head agree with the labels that `truth` gives each text."""
    answers = [(set(verdict.labels), set(labels)) for verdict, labels in zip(verdicts, truth, strict=True)]
    yield f"all labels right: {share(sum(given == true for given, true in answers), len(answers))}"
    given = Counter(label for labels, _ in answers for label in sorted(labels))
    true = Counter(label for _, labels in answers for label in sorted(labels))
    right = Counter(label for labels, true_labels in answers for label in labels & true_labels)
    for label, _ in (true + given).most_common(_MOST_LABELS):
        yield f"{label!r}: recall {share(right[label], true[label])}, precision {share(right[label], given[label])}"


def share(count: int, total: int) -> str:
    """A `count` as a percentage of a `total`, with both numbers."""
    return f"{count / total:.1%} ({count} of {total})" if total else "undefined (0 of 0)"


def _unpurified(verdict: Verdict) -> str | None:
    found = verdict.detection
    return found.label_before_purification if found and found.purified else verdict.label
