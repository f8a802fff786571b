"""Corrections: texts whose labels somebody has reviewed. They win over any other label of the same text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.reader.normalisation import identity
from mc2f.tables import Dataset, Format, TableError, TableOptions, read_dataset
from mc2f.tables.labels import labels_of
from mc2f.training.data.labels import labels_by_text
from mc2f.training.data.traffic import audit_sample, choose_model

REVIEW_SUFFIX = ".reviewed.jsonl"
_AUDITS = {".jsonl", ".ndjson", ".json", ".log", ""}
# A table of the user's own may well have a column `reviewed`, so it takes both of these to mark a correction.
MARKS = ("reviewed", "served_label")


@dataclass(frozen=True)
class Correction:
    """`reviewed` is the time of the review as it was written, and `model_name` who served it. Either may be empty."""

    text: str
    labels: tuple[str, ...]
    reviewed: str = ""
    model_name: str = ""


def is_review_file(path: Path) -> bool:
    """Whether `mc2f review` would give a file the name that `path` has."""
    return path.name.endswith(REVIEW_SUFFIX)


def texts_served_with(paths: Sequence[Path], corrections: Sequence[Correction]) -> list[str]:
    """The random sample of the `corrections`' model in the audit files beside the review files among `paths`."""
    model, texts = next((each.model_name for each in corrections if each.model_name), ""), []
    for path in filter(is_review_file, paths):
        stem = path.name.removesuffix(REVIEW_SUFFIX)
        stems = {stem, stem.removesuffix(f".{quote(model, safe='')}")}  # the review of one model among several
        stems |= {f"{each}.1" for each in stems}  # the older half
        for audit in sorted(each for each in path.parent.iterdir() if each.stem in stems and each.suffix in _AUDITS):
            try:
                texts += audit_sample(audit, model or None)
            except (TableError, UserError) as error:  # nobody asked for this file, and the work can do without it
                say(f"The audit file {audit} is not used: {error}")
    return texts


def read_reviews(paths: Sequence[Path], model_name: str | None, *, multi_label: bool) -> list[Correction]:
    """The corrections in the files of `mc2f review` at `paths`, for the model called `model_name` or the only one.

    Their columns are fixed, and a class is taken as it is written. With `multi_label`, each label is a list of names.
    """
    if not paths:
        return []
    fields = ("label", "reviewed", "model_name")
    found = read_dataset(paths, TableOptions("text", format=Format.JSONL), labelled=False, extra_columns=fields)
    labels, times, models = (found.extra.get(name) or [""] * len(found.texts) for name in fields)
    chosen = choose_model(models, model_name)
    corrections = [
        Correction(text, (labels_of(label) or ()) if multi_label else (label,), time, model)
        for text, label, time, model in zip(found.texts, labels, times, models, strict=True)
        if label and model in {chosen, ""}
    ]
    if left_out := len(found.texts) - len(corrections):
        say(f"Left out: {left_out} reviewed texts that have no label, or that another model served.")
    return corrections


def corrections_in(dataset: Dataset, *, every_row: bool = False) -> list[Correction]:
    """The rows of a labelled `dataset` that bear the `MARKS`, or else `every_row`."""
    if not every_row and not dataset.extra.keys() >= set(MARKS):
        return []
    sets = labels_by_text(dataset)
    rows = zip(dataset.texts, sets, dataset.extra.get("reviewed") or [""] * len(sets), strict=True)
    return [Correction(text, labels, time) for text, labels, time in rows if time or every_row]


def latest(corrections: Iterable[Correction]) -> list[Correction]:
    """One of the `corrections` for each text: the last one reviewed, and of those the last in the files."""
    ordered = sorted(corrections, key=lambda correction: correction.reviewed)
    kept = {identity(correction.text): correction for correction in ordered}
    if overruled := sum(set(kept[identity(each.text)].labels) != set(each.labels) for each in ordered):
        say(f"Left out: {overruled} corrections that a later one of the same text overrules.")
    return list(kept.values())
