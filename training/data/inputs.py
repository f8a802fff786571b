"""What the user brought to `mc2f train`, and the classes that its labels stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mc2f.common.progress import say
from mc2f.models.options import TaskName
from mc2f.tables import Dataset, TableOptions, read_dataset
from mc2f.training.data.corrections import MARKS, Correction, corrections_in, is_review_file, latest, read_reviews
from mc2f.training.data.label_sets import existing_label_classes, new_label_classes
from mc2f.training.data.labels import Classes, existing_classes, labels_by_text, new_classes
from mc2f.training.data.splits import Labelled, Splits, make_splits
from mc2f.training.data.traffic import Traffic


@dataclass(frozen=True)
class Data:
    """`sources` are the file names of the `labelled` texts and the `corrections`, for the manifest."""

    labelled: Dataset
    corrections: Sequence[Correction] = ()
    validation: Dataset | None = None
    calibration: Traffic | None = None
    sources: tuple[str, ...] = ()

    @property
    def label_names(self) -> list[str]:
        """Each label once if a text can have several, and otherwise the label of each text."""
        corrected = [label for correction in self.corrections for label in correction.labels]
        if self.labelled.label_sets is None:
            return [*(self.labelled.labels or ()), *corrected]
        return list(dict.fromkeys([*self.labelled.label_names, *corrected]))

    def new_head(self, asked: TaskName | None, label_map: Mapping[str, str]) -> tuple[TaskName, Classes]:
        """The task, unless one was `asked` for, and the classes of a head for these labels under `label_map`."""
        if self.labelled.label_sets is None:
            return TaskName.SINGLE_LABEL, new_classes(self.label_names, label_map)
        classes = new_label_classes(self.label_names, label_map, one_logit=asked is TaskName.ONE_LOGIT)
        return asked or (TaskName.MULTI_LABEL if len(classes.names) > 1 else TaskName.ONE_LOGIT), classes

    def classes_of(self, head: Sequence[str], label_map: Mapping[str, str]) -> Classes:
        """These labels, under `label_map`, matched to those of a trained `head`."""
        if self.labelled.label_sets is None:
            return existing_classes(self.label_names, label_map, head)
        own = [name for name in self.label_names if name in self.labelled.label_names or name not in head]
        return existing_label_classes(own, label_map, head)

    def split(self, classes: Classes, *, fpr: float, seed: int) -> Splits:
        """The texts with their `classes`, shuffled by `seed`, with enough held out to calibrate for `fpr`."""

        def examples(dataset: Dataset) -> list[Labelled]:
            return list(map(classes.labelled, dataset.texts, labels_by_text(dataset)))

        splits = make_splits(
            examples(self.labelled),
            examples(self.validation) if self.validation else None,
            self.calibration.texts if self.calibration else None,
            fpr=fpr,
            seed=seed,
            corrections=[classes.labelled(each.text, each.labels) for each in self.corrections],
        )
        say(
            f"{len(classes.names)} classes; {len(splits.training)} texts to train on, {len(splits.validation)} to "
            f"validate and {len(splits.calibration)} to calibrate."
        )
        return splits


def read_labelled(
    paths: Sequence[Path],
    options: TableOptions,
    *,
    multi_label: bool | None,
    model_name: str | None,
    all_corrections: bool = False,
) -> tuple[Dataset, list[Correction]]:
    """The labelled texts at `paths`, read with these `options`, and the corrections among and beside them.

    `multi_label` is as for `read_dataset`, and `model_name` chooses among the models of a review file. With
    `all_corrections`, every row is one.
    """
    reviews, tables = [path for path in paths if is_review_file(path)], [p for p in paths if not is_review_file(p)]
    if tables:
        dataset = read_dataset(tables, options, labelled=True, multi_label=multi_label, extra_columns=MARKS)
    else:
        dataset = Dataset([], None, [], []) if multi_label else Dataset([], [], [])
    for note in dataset.notes:
        say(note)
    reviewed = read_reviews(reviews, model_name, multi_label=dataset.label_sets is not None)
    return dataset, latest([*corrections_in(dataset, every_row=all_corrections), *reviewed])
