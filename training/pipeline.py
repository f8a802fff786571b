"""From labelled texts to a bundle: split, train the classifier, attack it, fit the SR-CNF, calibrate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import torch

from mc2f.models.bundle import Defence, write_bundle
from mc2f.models.defender import class_names
from mc2f.models.manifest import ClassifierRecord, Manifest, TrainingRecord
from mc2f.models.manifold import LOW_LIKELIHOOD, SIGNALS
from mc2f.models.options import Device, Runtime
from mc2f.models.outputs import staged_folder
from mc2f.models.pretrained import Pretrained, load_classifier, load_encoder
from mc2f.models.progress import say
from mc2f.models.runtimes import choose_device, open_runtime
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.tables import Dataset
from mc2f.training.calibration import calibrate, identities
from mc2f.training.checkpoints import Checkpoints
from mc2f.training.encoding import Reader
from mc2f.training.fitting import Embeddings, fit_manifold
from mc2f.training.labels import Classes, check_better_than_chance, existing_classes, new_classes
from mc2f.training.pairs import make_pairs
from mc2f.training.recipes import RECIPES
from mc2f.training.settings import Preset, RecipeName, Settings
from mc2f.training.splits import Example, Splits, make_splits
from mc2f.training.tuning import Schedule, tune

_MOST_FLOW_TEXTS = 10_000
_TEXTS_TO_CHECK_LABELS = 200


@dataclass(frozen=True)
class Data:
    """What the user brought. The two `sources` are file names, for the manifest."""

    labelled: Dataset
    validation: Dataset | None = None
    calibration: Sequence[str] | None = None
    synonyms: Mapping[str, Sequence[str]] | None = None
    sources: tuple[str, ...] = ()
    calibration_sources: tuple[str, ...] = ()


def train(
    data: Data,
    settings: Settings,
    out: Path,
    *,
    device: Device = Device.AUTO,
    runtime: Runtime = Runtime.AUTO,
    protect: Sequence[str] = (),
    overwrite: bool = False,
) -> list[Example]:
    """Write a bundle to `out`, resuming an unfinished run of the same job. Gives the validation examples."""
    chosen_device = choose_device(device, runtime)
    with staged_folder(out, overwrite) as folder:
        model, classes = _start(data.labelled.labels or [], settings)
        class_names(protect, classes.names)  # a slip here must not show only after the training
        splits = _split(data, classes, settings)
        job = repr((settings, splits, data.synonyms, model.classifier.fingerprint()))
        checkpoints = Checkpoints(folder, sha256(job.encode()).hexdigest()[:16], discard_other=overwrite)
        model.classifier.to(chosen_device)
        if settings.classifier:
            _check_labels(model, splits.training, classes, chosen_device)
        epochs = _harden(model, splits.training, settings, checkpoints)
        pairs = make_pairs(
            model,
            splits.training,
            data.synonyms,
            wanted=settings.counterparts,
            seed=settings.seed,
            checkpoints=checkpoints,
        )
        say(f"The attack made {len(pairs)} counterparts." if pairs else "No counterparts: the metric stays untrained.")
        fingerprint = model.classifier.fingerprint()
        encoder = open_runtime(lambda: model.classifier, fingerprint, runtime=runtime, device=device)
        manifold = fit_manifold(
            _embed(Reader(model.row_maker, encoder), splits.training, pairs, checkpoints),
            encoder.head,
            steps=settings.flow_steps,
            fpr=settings.fpr,
            seed=settings.seed,
            checkpoints=checkpoints,
        )
        calibration = calibrate(
            Reader(model.row_maker, encoder, manifold),
            splits.calibration,
            signals=(LOW_LIKELIHOOD,) if settings.preset is Preset.PAPER else SIGNALS,
            fpr=settings.fpr,
            sources=data.calibration_sources or data.sources,
        )
        manifest = Manifest(
            name=out.resolve().name,
            labels=classes.names,
            classifier=ClassifierRecord(
                base=settings.base if model.revision else Path(settings.base).resolve().name,
                revision=model.revision,
                pooling=model.classifier.encoder.pooling,
                window=model.row_maker.window,
                fingerprint=fingerprint,
            ),
            manifold=manifold.shape,
            training=TrainingRecord(
                recipe=settings.chosen_recipe,
                preset=settings.preset,
                seed=settings.seed,
                epochs=epochs,
                sources=data.sources,
                texts=len(splits.training),
                counterparts=len(pairs),
            ),
            calibration=calibration.record,
        )
        trained = identities([example.text for example in splits.training])
        defence = Defence(model.row_maker, manifold, calibration.detector, trained, calibration.identities)
        on_the_hub = model.revision is not None and not epochs
        write_bundle(folder, manifest, defence, None if on_the_hub else model.classifier)
        checkpoints.clear()
    return splits.validation


def _start(labels: Sequence[str], settings: Settings) -> tuple[Pretrained, Classes]:
    torch.manual_seed(settings.seed)
    if settings.classifier:
        model = load_classifier(settings.classifier)
        return model, existing_classes(labels, settings.label_map, model.labels)
    classes = new_classes(labels, settings.label_map)
    return load_encoder(settings.base, classes.names), classes


def _split(data: Data, classes: Classes, settings: Settings) -> Splits:
    def examples(dataset: Dataset) -> list[Example]:
        labels = map(classes.of, dataset.labels or [])
        return [Example(text, label) for text, label in zip(dataset.texts, labels, strict=True)]

    if settings.classifier and data.calibration is None:
        say(
            "warning: calibrating on part of the training data. If the classifier has seen those texts, more clean "
            "traffic than --fpr will be flagged; give texts that it never trained on with --calibration."
        )
    validation = examples(data.validation) if data.validation else None
    splits = make_splits(examples(data.labelled), validation, data.calibration, fpr=settings.fpr, seed=settings.seed)
    say(
        f"{len(classes.names)} classes; {len(splits.training)} texts to train on, {len(splits.validation)} to "
        f"validate and {len(splits.calibration)} to calibrate."
    )
    return splits


def _check_labels(model: Pretrained, examples: Sequence[Example], classes: Classes, device: str) -> None:
    each = max(5, _TEXTS_TO_CHECK_LABELS // len(classes.names))
    by_class = ([example for example in examples if example.label == label] for label in range(len(classes.names)))
    sample = [example for members in by_class for example in members[:each]]
    reader = Reader(model.row_maker, TorchRuntime(model.classifier, device))
    predicted = [reading.predicted for reading in reader.read([text for text, _ in sample], "Checking the labels")]
    check_better_than_chance([label for _, label in sample], predicted, classes.names)


def _harden(model: Pretrained, examples: Sequence[Example], settings: Settings, checkpoints: Checkpoints) -> int:
    """Apply the recipe, and give the number of epochs that it took."""
    if settings.chosen_recipe is RecipeName.NONE:
        return 0
    schedule = Schedule.choose(settings, model.classifier, len(examples))
    say(
        f"Recipe {settings.chosen_recipe}: {schedule.epochs} epochs at a learning rate of {schedule.learning_rate:.1e}."
    )
    tune(model.classifier, model.row_maker, examples, RECIPES[settings.chosen_recipe], schedule, checkpoints)
    return schedule.epochs


def _embed(
    reader: Reader, examples: Sequence[Example], pairs: Sequence[tuple[str, str]], checkpoints: Checkpoints
) -> Embeddings:
    clean = list(dict.fromkeys([text for text, _ in [*examples[:_MOST_FLOW_TEXTS], *pairs]]))
    texts = clean + [attacked for _, attacked in pairs]
    features = dict(zip(texts, reader.features(texts, "Embedding", checkpoints), strict=True))
    rows = torch.cat([features[text] for text in clean])
    originals, attacked = (
        torch.cat([rows[:0], *(reader.deciding(features[pair[side]]) for pair in pairs)]) for side in (0, 1)
    )
    return Embeddings(rows, attacked, reader.runtime.head(originals))
