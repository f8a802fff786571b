"""Which class each label in the user's files stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mc2f.common.errors import UserError
from mc2f.tables import Dataset
from mc2f.training.data.splits import Example, Labelled

_UNNAMED = re.compile(r"LABEL_\d+")
_LEAST_GAIN_OVER_CHANCE = 0.2  # as a share of the way from chance to perfect


@dataclass(frozen=True)
class Classes:
    """The class names in order, and the class of each case-folded label."""

    names: tuple[str, ...]
    index: Mapping[str, int]

    def of(self, label: str) -> int:
        if label.casefold() not in self.index:
            raise UserError(
                f"the label {label[:40]!r} matches none of the classes {listed(self.names)}; "
                "correct it, or say which class it is with --label-map LABEL=CLASS"
            )
        return self.index[label.casefold()]

    def labelled(self, text: str, labels: Iterable[str]) -> Labelled:
        """A `text` with the classes of its `labels`."""
        return Labelled(text, tuple(sorted(set(map(self.of, labels)))))


def labels_by_text(dataset: Dataset) -> list[tuple[str, ...]]:
    """The labels of each text of a `dataset`, whichever task it was read for."""
    return dataset.label_sets if dataset.label_sets is not None else [(label,) for label in dataset.labels or []]


def examples_of(dataset: Dataset, classes: Classes) -> list[Example]:
    return list(map(Example, dataset.texts, map(classes.of, dataset.labels or [])))


def new_classes(labels: Sequence[str], label_map: Mapping[str, str]) -> Classes:
    """The classes of a new head: the labels, renamed or merged by the map, in sorted order."""
    renamed = renamed_labels(label_map, labels)
    spellings = {name.casefold(): name for name in renamed.values()}
    names = tuple(sorted(spellings.values(), key=lambda name: (int(name) if name.isdecimal() else -1, name.casefold())))
    if len(names) < 2:
        raise UserError("every text has the same label; a classifier needs two classes or more")
    if len(names) > len(labels) / 2:
        raise UserError(f"{len(labels)} texts have {len(names)} different labels; name the right --label-column")
    sizes = Counter(renamed.get(label, label).casefold() for label in labels)
    if lone := [name for name in names if sizes[name.casefold()] == 1]:
        raise UserError(
            f"the class {lone[0][:40]!r} has one text, as a total row or a slip would; "
            "remove that row, add more like it, or merge it with --label-map LABEL=CLASS"
        )
    order = {name.casefold(): index for index, name in enumerate(names)}
    return Classes(names, order | {label.casefold(): order[name.casefold()] for label, name in renamed.items()})


def existing_classes(labels: Sequence[str], label_map: Mapping[str, str], names: Sequence[str]) -> Classes:
    """Match labels to a trained head's classes, by name or by number.

    A class takes the label's spelling where they differ only in letter case, or where the head left it unnamed.
    """
    by_number = {str(index): index for index in range(len(names))}
    head = Classes(tuple(names), by_number | {name.casefold(): index for index, name in enumerate(names)})
    index = {label: head.of(name) for label, name in renamed_labels(label_map, labels).items()}
    spelled, uses = list(names), Counter(index.values())
    for label, place in index.items():
        if uses[place] == 1 and (label.casefold() == names[place].casefold() or _UNNAMED.fullmatch(names[place])):
            spelled[place] = label
    return Classes(tuple(spelled), {**head.index, **{label.casefold(): place for label, place in index.items()}})


def check_better_than_chance(truth: Sequence[int], predicted: Sequence[int], names: Sequence[str]) -> None:
    """Refuse a mapping under which the classifier's mean recall is near chance, and suggest one that fits."""
    confusion = np.zeros((len(names), len(names)))
    np.add.at(confusion, (truth, predicted), 1)
    present = np.flatnonzero(confusion.sum(axis=1)).tolist()
    recalls = confusion[present] / confusion[present].sum(axis=1, keepdims=True)
    chance = 1 / len(names)
    enough = chance + _LEAST_GAIN_OVER_CHANCE * (1 - chance)
    score = recalls[range(len(present)), present].mean()
    if score >= enough:
        return
    rows, columns = linear_sum_assignment(recalls, maximize=True)
    moves = [
        f"those given as {names[old]!r} look like {names[new]!r}" for old, new in zip(present, columns, strict=True)
    ]
    hint = f" ({'; '.join(moves[:4])})" if recalls[rows, columns].mean() >= enough else ""
    raise UserError(
        f"with these labels the classifier's mean recall is {score:.0%}, and chance is {chance:.0%}{hint}; "
        "correct the mapping with --label-map LABEL=CLASS, or train a new head with --encoder"
    )


def renamed_labels(label_map: Mapping[str, str], labels: Sequence[str]) -> dict[str, str]:
    """The name that `label_map` gives each of the `labels`, or its own."""
    found = {label.casefold(): label for label in dict.fromkeys(labels)}
    for label in label_map:
        if label.casefold() not in found:
            raise UserError(f"--label-map names {label!r}, but the labels are {listed(list(found.values()))}")
    folded = {label.casefold(): name for label, name in label_map.items()}
    return {label: folded.get(key, label) for key, label in found.items()}


def listed(names: Sequence[str]) -> str:
    """The first few `names`, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if len(names) > 12 else "")
