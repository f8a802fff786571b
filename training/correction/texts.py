"""The texts that a correction works with: the corrected ones, those to hold, and those to check on."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rapidfuzz import fuzz, process
from wordfreq import get_frequency_dict

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.defender import Defender
from mc2f.models.reader.normalisation import identity
from mc2f.tables import Dataset, TableOptions, read_dataset
from mc2f.tables.audit import AuditRecord
from mc2f.training.data.corrections import Correction
from mc2f.training.data.label_sets import existing_label_classes
from mc2f.training.data.labels import labels_by_text, listed
from mc2f.training.data.splits import Labelled
from mc2f.training.evaluation.labelling import NONE, Labelling, labels_in

_MOST_TEXTS = 2000  # of those to hold, and of those to check on
_CHECKED_SHARE = 0.2  # of the other texts, where there are none for validation
_NEAR_COPY = 70  # the percentage of characters that two texts share, in order
_COMPARED_CHARACTERS = 300
_COMMON_WORDS = 8000


@dataclass(frozen=True)
class OtherTexts:
    """An audit file's `sample` and the user's `data` should keep their answers. `validation` may have labels."""

    sample: Sequence[AuditRecord] = ()
    data: Sequence[str] = ()
    validation: Dataset | None = None

    def split(self, reviewed: Iterable[str], wrong: Sequence[str]) -> tuple[list[str], list[str]]:
        """The texts to hold, and others to check on.

        No text that was `reviewed` is checked on. None that comes out `wrong` is held, and neither are its near copies
        in the sample, or a wave: a campaign's other variants would stop a patch just where it is needed.
        """
        starts = [text[:_COMPARED_CHARACTERS].casefold() for text in wrong]
        ordinary = [record.text for record in self.sample if not record.wave and not _is_near(record.text, starts)]
        taken, seen = set(map(identity, wrong)), set(map(identity, reviewed))
        validation = _distinct(self.validation.texts, seen)[:_MOST_TEXTS] if self.validation else []
        others = _distinct([*ordinary, *self.data], taken | set(map(identity, validation)))
        if self.validation:
            return others[:_MOST_TEXTS], validation
        unseen = (text for text in others if identity(text) not in seen)
        checked = dict.fromkeys(islice(unseen, min(round(_CHECKED_SHARE * len(others)), _MOST_TEXTS)))
        return [text for text in others if text not in checked][:_MOST_TEXTS], list(checked)


def _is_near(text: str, starts: Sequence[str]) -> bool:
    start = text[:_COMPARED_CHARACTERS].casefold()
    return process.extractOne(start, starts, scorer=fuzz.ratio, score_cutoff=_NEAR_COPY) is not None


def _distinct(texts: Sequence[str], without: set[int]) -> list[str]:
    """The `texts` in a seeded random order, each once, less those whose identity is among `without`."""
    by_identity = {identity(text): text for text in random.Random(0).sample(texts, len(texts))}
    return [text for key, text in by_identity.items() if key not in without]


def stand_ins(language: str, count: int) -> list[str]:
    """So many random runs of a `language`'s common words. For want of real texts, they show how texts spread."""
    words, weights = zip(*islice(get_frequency_dict(language).items(), _COMMON_WORDS), strict=True)
    draw = random.Random(0)
    return [" ".join(draw.choices(words, weights, k=draw.randint(4, 24))) for _ in range(count)]


def read_validation(path: Path, options: TableOptions, defender: Defender) -> Dataset:
    """The texts at `path`, read with these `options`, with any labels in the form that suits the `defender`'s head."""
    dataset = read_dataset([path], options, labelled=None, multi_label=None if defender.task.exclusive else True)
    if not defender.task.exclusive and {*map(str.casefold, defender.labels)}.isdisjoint(
        map(str.casefold, labels_in(dataset))
    ):
        dataset = read_dataset([path], options, labelled=None)  # such as a column of 0 and 1, for --label-map
    for note in dataset.notes:
        say(note)
    return dataset


@dataclass(frozen=True)
class Truth:
    """The `labels` of the texts for which they are known, by index. They speak only of the `scored` ones."""

    labels: Mapping[str, tuple[int, ...]]
    scored: frozenset[int]


def read_labels(
    defender: Defender, corrections: Sequence[Correction], validation: Dataset | None, label_map: Mapping[str, str]
) -> tuple[Truth, Truth]:
    """What the labels of the `corrections` and of the `validation` texts mean to a `defender`, after `label_map`."""
    head, exclusive = defender.labels, defender.task.exclusive
    corrected = list(dict.fromkeys(label for each in corrections for label in each.labels if label))
    validated = list(filter(None, labels_in(validation))) if validation else []
    known = {label.casefold() for label in (*corrected, *validated)}
    if unknown := [label for label in label_map if label.casefold() not in known]:
        raise UserError(f"--label-map names {unknown[0]!r}, but the labels are {listed([*corrected, *validated])}")

    def map_of(labels: Sequence[str]) -> dict[str, str]:
        return {old: new for old, new in label_map.items() if old.casefold() in map(str.casefold, labels)}

    labelling = _labelling_of_corrections(corrected, map_of(corrected), head, exclusive)
    taught = Truth(dict(labelling.of(each.text, each.labels) for each in corrections), frozenset(labelling.scored))
    if not (validation and validated):
        return taught, Truth({}, frozenset())
    labelling = Labelling.match(validated, map_of(validated), head, exclusive)
    rows = zip(validation.texts, labels_by_text(validation), strict=True)
    texts: list[Labelled] = [labelling.of(text, labels) for text, labels in rows if all(labels)]
    return taught, Truth(dict(texts), frozenset(labelling.scored))


def _labelling_of_corrections(
    labels: Sequence[str], label_map: Mapping[str, str], head: Sequence[str], exclusive: bool
) -> Labelling:
    """A correction speaks of all the `head`'s labels: those that it does not name are taken away."""
    try:
        return Labelling.match(labels if exclusive else [*labels, *head, NONE], label_map, head, exclusive)
    except UserError:
        if len(head) > 1:
            raise
        return Labelling(existing_label_classes(labels, label_map, head), (0,), exclusive)  # one label, by any name
