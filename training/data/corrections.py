"""Corrections: texts whose labels somebody has reviewed. They win over any other label of the same text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.reader.normalisation import identity
from mc2f.tables import Dataset, Format, TableOptions, labels_of, read_dataset
from mc2f.tables.audit import ANSWERS_SUFFIX, AuditRecord, choose_model, is_audit_file, read_audit
from mc2f.training.data.labels import labels_by_text

# A table of the user's own may well have a column `reviewed`, so it takes both of these to mark a correction.
MARKS = ("reviewed", "served_label")


@dataclass(frozen=True)
class Correction:
    """`reviewed` is the time of the review as it was written, and `model_name` who served it.

    `text_format` is the one that the text's request named. Each of the three may be empty.
    """

    text: str
    labels: tuple[str, ...]
    reviewed: str = ""
    model_name: str = ""
    text_format: str = ""


def is_review_file(path: Path) -> bool:
    """Whether `mc2f review` would give a file the name that `path` has."""
    return path.name.endswith(ANSWERS_SUFFIX)


def sample_beside(paths: Sequence[Path], corrections: Sequence[Correction]) -> list[AuditRecord]:
    """The random sample of the `corrections`' model in the audit files beside the review files among `paths`."""
    name, sample = next((each.model_name for each in corrections if each.model_name), None), []
    for path in filter(is_review_file, paths):
        stem = path.name.removesuffix(ANSWERS_SUFFIX)
        stems = {stem, stem.removesuffix(f".{quote(name or '', safe='')}")}  # the review of one model among several
        try:
            beside = (each for each in sorted(path.parent.iterdir()) if each.stem in stems and is_audit_file(each))
            for models in map(read_audit, beside):
                own = models if name is None and len(models) == 1 else [each for each in models if each.name == name]
                sample += [record for model in own for record in model.sample]
        except (OSError, UserError) as error:  # nobody asked for this file, and the work can do without it
            say(f"The audit file beside {path} is not used: {error}")
    return sample


def read_reviews(paths: Sequence[Path], model_name: str | None, *, multi_label: bool) -> list[Correction]:
    """The corrections in the files of `mc2f review` at `paths`, for the model called `model_name` or the only one.

    Their columns are fixed, and a class is taken as it is written. With `multi_label`, each label is a list of names.
    """
    if not paths:
        return []
    fields = ("label", "reviewed", "model_name", "format")
    found = read_dataset(paths, TableOptions("text", format=Format.JSONL), labelled=False, extra_columns=fields)
    labels, times, models, formats = (found.extra.get(name) or [""] * len(found.texts) for name in fields)
    chosen = choose_model(models, model_name)
    corrections = [
        Correction(text, (labels_of(label) or ()) if multi_label else (label,), time, model, text_format)
        for text, label, time, model, text_format in zip(found.texts, labels, times, models, formats, strict=True)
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
