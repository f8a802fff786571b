"""From labelled texts to a bundle: split them, harden the classifier, and fit its defence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.kinds import BUNDLE
from mc2f.common.outputs import staged_folder
from mc2f.common.progress import say
from mc2f.models.classifier.pretrained import Pretrained, load_classifier, load_encoder
from mc2f.models.policy import class_names
from mc2f.models.runtimes import Backend, resolve_backend
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.training.data.labels import Classes, check_better_than_chance, examples_of, existing_classes, new_classes
from mc2f.training.data.splits import Example, Splits, make_splits
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.procedure import Data, defend, reader_builder
from mc2f.training.hardening.procedure import harden
from mc2f.training.settings import Settings

_TEXTS_TO_CHECK_LABELS = 200


@dataclass(frozen=True)
class Trained:
    """The validation examples, and (text, partner, class) wherever the recipe made a friendly or adversarial text."""

    validation: list[Example]
    partners: list[tuple[str, str, str]]


def train(
    data: Data, settings: Settings, out: Path, backend: Backend, *, protect: Sequence[str] = (), overwrite: bool = False
) -> Trained:
    """Write a bundle to `out`, resuming an unfinished run of the same job."""
    device = resolve_backend(backend).device
    with staged_folder(out, BUNDLE, overwrite=overwrite) as folder:
        model, classes = _start(data.labelled.labels or [], settings)
        class_names(protect, classes.names)  # a slip here must not show only after the training
        splits = _split(data, classes, settings)
        job = digest((settings, splits, data.synonyms, model.classifier.fingerprint()))
        checkpoints = Checkpoints(folder, job, discard_other=overwrite)
        model.classifier.to(device)
        if settings.classifier:
            _check_labels(model, splits.training, classes, device)
        reader_of = reader_builder(model.row_maker, data, settings)
        model = replace(model, row_maker=model.row_maker.with_reader(reader_of(splits.training)))
        hardened = harden(model, splits.training, data.synonyms, settings, checkpoints)
        defend(
            model,
            data,
            splits,
            settings,
            labels=classes.names,
            epochs=hardened.epochs,
            name=out.resolve().name,
            folder=folder,
            backend=backend,
            checkpoints=checkpoints,
        )
        checkpoints.clear()
    partners = ((text, hardened.partners.get(text, text), classes.names[label]) for text, label in splits.training)
    return Trained(splits.validation, [row for row in partners if row[0] != row[1]])


def _start(labels: Sequence[str], settings: Settings) -> tuple[Pretrained, Classes]:
    torch.manual_seed(settings.seed)
    if settings.classifier:
        model = load_classifier(settings.classifier)
        return model, existing_classes(labels, settings.label_map, model.labels)
    classes = new_classes(labels, settings.label_map)
    return load_encoder(settings.base, classes.names), classes


def _split(data: Data, classes: Classes, settings: Settings) -> Splits:
    if settings.classifier and data.calibration is None:
        say(
            "warning: calibrating on part of the training data. If the classifier has seen those texts, more clean "
            "traffic than --fpr will be flagged; give texts that it never trained on with --calibration."
        )
    validation = examples_of(data.validation, classes) if data.validation else None
    examples = examples_of(data.labelled, classes)
    splits = make_splits(examples, validation, data.calibration, fpr=settings.fpr, seed=settings.seed)
    say(
        f"{len(classes.names)} classes; {len(splits.training)} texts to train on, {len(splits.validation)} to "
        f"validate and {len(splits.calibration)} to calibrate."
    )
    return splits


def _check_labels(model: Pretrained, examples: Sequence[Example], classes: Classes, device: str) -> None:
    each = max(5, _TEXTS_TO_CHECK_LABELS // len(classes.names))
    by_class = ([example for example in examples if example.label == label] for label in range(len(classes.names)))
    sample = [example for members in by_class for example in members[:each]]
    task = model.classifier.task
    frozen = FrozenClassifier(model.row_maker, TorchRuntime(model.classifier, device), task)
    encoded = frozen.encode([text for text, _ in sample], "Checking the labels")
    predicted = [int(task.combine(text.logits).argmax()) for text in encoded]
    check_better_than_chance([label for _, label in sample], predicted, classes.names)
