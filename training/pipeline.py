"""From labelled texts to a bundle: split, harden the classifier, attack it, fit the sensors, calibrate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from mc2f.models.bundle import Defence, write_bundle
from mc2f.models.changes import Changes, apply_changes, changes_between
from mc2f.models.classifier import Classifier
from mc2f.models.cleaning.lexicon import Lexicon
from mc2f.models.defender import class_names
from mc2f.models.manifest import STAGES, ClassifierRecord, Manifest, TrainingRecord
from mc2f.models.manifold import LOW_LIKELIHOOD, SIGNALS
from mc2f.models.outputs import staged_folder
from mc2f.models.pretrained import Pretrained, load_classifier, load_encoder
from mc2f.models.probe import SUSPECT_WORDING
from mc2f.models.progress import say
from mc2f.models.rows import RowMaker
from mc2f.models.runtimes import Engine, Weights, open_runtime, resolve_engine
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.tables import Dataset
from mc2f.training.calibration import calibrate, identities
from mc2f.training.checkpoints import Checkpoints, digest
from mc2f.training.encoding import Reader
from mc2f.training.hardening import harden, thesauri_with
from mc2f.training.labels import Classes, check_better_than_chance, examples_of, existing_classes, new_classes
from mc2f.training.pairs import MOST_PAIRS, TOKEN_BUDGET, Attacked, attack_examples
from mc2f.training.sensing import fit_sensors
from mc2f.training.settings import Preset, Settings
from mc2f.training.splits import Example, Splits, make_splits
from mc2f.training.vocabulary import build_lexicon, dictionary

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


@dataclass(frozen=True)
class Trained:
    """The validation examples, and (text, partner, class) wherever the recipe made a friendly or adversarial text."""

    validation: list[Example]
    partners: list[tuple[str, str, str]]


def train(
    data: Data, settings: Settings, out: Path, engine: Engine, *, protect: Sequence[str] = (), overwrite: bool = False
) -> Trained:
    """Write a bundle to `out`, resuming an unfinished run of the same job."""
    device = resolve_engine(engine).device
    with staged_folder(out, overwrite) as folder:
        model, classes = _start(data.labelled.labels or [], settings)
        class_names(protect, classes.names)  # a slip here must not show only after the training
        splits = _split(data, classes, settings)
        job = digest((settings, splits, data.synonyms, model.classifier.fingerprint()))
        checkpoints = Checkpoints(folder, job, discard_other=overwrite)
        model.classifier.to(device)
        if settings.classifier:
            _check_labels(model, splits.training, classes, device)
        lexicon_of = _lexicon_builder(model.row_maker, data, settings)
        model = replace(model, row_maker=model.row_maker.with_lexicon(lexicon_of(splits.training)))
        hardened = harden(model, splits.training, data.synonyms, settings, checkpoints)
        stored = _to_store(model, settings, changed=hardened.epochs > 0)
        attacked = _attack(model, splits.training, data, settings, checkpoints, device)
        weights = Weights.of(model.classifier, model.row_maker)
        reader = Reader(model.row_maker, open_runtime(weights, engine))
        sensors = fit_sensors(reader, splits.training, attacked, lexicon_of, settings, checkpoints)
        signals = (LOW_LIKELIHOOD,) if settings.preset is Preset.PAPER else SIGNALS
        calibration = calibrate(
            replace(reader, sensors=sensors),
            splits.calibration,
            signals=signals if sensors.probe is None else (*signals, SUSPECT_WORDING),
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
                fingerprint=weights.fingerprint,
            ),
            stages={name: version for name, version in STAGES.items() if name != "lexicon" or model.row_maker.lexicon},
            manifold=sensors.manifold.shape,
            training=TrainingRecord(
                recipe=settings.chosen_recipe,
                preset=settings.preset,
                seed=settings.seed,
                epochs=hardened.epochs,
                sources=data.sources,
                texts=len(splits.training),
                counterparts=sum(fooling is not None for _, fooling, _ in attacked),
            ),
            calibration=calibration.record,
        )
        trained = identities([example.text for example in splits.training])
        defence = Defence(
            model.row_maker, sensors, calibration.detector, weights.reference, trained, calibration.identities
        )
        write_bundle(folder, manifest, defence, stored)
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
    reader = Reader(model.row_maker, TorchRuntime(model.classifier, device))
    predicted = [reading.predicted for reading in reader.read([text for text, _ in sample], "Checking the labels")]
    check_better_than_chance([label for _, label in sample], predicted, classes.names)


def _lexicon_builder(
    row_maker: RowMaker, data: Data, settings: Settings
) -> Callable[[Sequence[Example]], Lexicon | None]:
    if settings.preset is Preset.PAPER:
        return lambda _: None
    say("Building the lexicon.")
    known = dictionary(row_maker.tokenizer_json, data.synonyms or {})
    return partial(build_lexicon, known=known, thesauri=thesauri_with(data.synonyms))


def _to_store(model: Pretrained, settings: Settings, *, changed: bool) -> Classifier | Changes | None:
    """Compact weights are rounded here, so that all that follows is fitted to the weights that will be served."""
    if model.revision and not changed:
        return None
    if not settings.compact:
        return model.classifier
    base = load_classifier(settings.base, model.revision).classifier
    changes = changes_between(base, model.classifier)
    apply_changes(base, changes)
    model.classifier.load_state_dict(base.state_dict())
    return changes


def _attack(
    model: Pretrained, examples: Sequence[Example], data: Data, settings: Settings, saved: Checkpoints, device: str
) -> list[Attacked]:
    limits: dict[str, float] = {"successes": MOST_PAIRS, "tokens": TOKEN_BUDGET[device]}
    if settings.counterparts is not None:
        limits = {"successes": settings.counterparts}
    attacked = attack_examples(
        model, examples, data.synonyms, "Attacking the classifier", settings.seed, saved, **limits
    )
    fooled = sum(fooling is not None for _, fooling, _ in attacked)
    say(f"The attack fooled it on {fooled} of {len(attacked)} texts{'' if fooled else '; the metric stays untrained'}.")
    return attacked
