"""From a trained classifier to a bundle: attack it, fit the signals, calibrate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import say
from mc2f.models.bundle.manifest import STAGES, ClassifierRecord, Manifest, TrainingRecord
from mc2f.models.bundle.storage import Defence, write_bundle
from mc2f.models.classifier.deltas import Deltas, apply_deltas, deltas_between
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.pretrained import Pretrained, load_classifier
from mc2f.models.runtimes import Backend, Weights, open_runtime, resolve_backend
from mc2f.models.text.reader import Reader
from mc2f.models.text.rows import RowMaker
from mc2f.tables import Dataset
from mc2f.training.data.pairs import MOST_PAIRS, TOKEN_BUDGET, Attacked, attack_examples
from mc2f.training.data.splits import Example, Splits
from mc2f.training.defence.calibration import calibrate, identities
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.manifold import PUBLISHED, Method
from mc2f.training.defence.signals import fit_signals
from mc2f.training.lexicon.thesaurus import thesauri_with
from mc2f.training.lexicon.vocabulary import build_lexicon, dictionary
from mc2f.training.settings import Preset, Settings


@dataclass(frozen=True)
class Data:
    """What the user brought. The two `sources` are file names, for the manifest."""

    labelled: Dataset
    validation: Dataset | None = None
    calibration: Sequence[str] | None = None
    synonyms: Mapping[str, Sequence[str]] | None = None
    sources: tuple[str, ...] = ()
    calibration_sources: tuple[str, ...] = ()


def defend(
    model: Pretrained,
    data: Data,
    splits: Splits,
    settings: Settings,
    *,
    labels: tuple[str, ...],
    epochs: int,
    name: str,
    folder: Path,
    backend: Backend,
    checkpoints: Checkpoints,
    method: Method = PUBLISHED,
) -> None:
    """Write the bundle of a classifier that has had `epochs` of hardening."""
    stored = _to_store(model, settings, changed=epochs > 0)
    attacked = _attack(model, splits.training, data, settings, checkpoints, resolve_backend(backend).device)
    weights = Weights.of(model.classifier, model.row_maker)
    frozen = FrozenClassifier(model.row_maker, open_runtime(weights, backend), model.classifier.task)
    reader_of = reader_builder(model.row_maker, data, settings)
    signals = fit_signals(frozen, splits.training, attacked, reader_of, settings, checkpoints, method)
    calibration = calibrate(
        frozen,
        splits.calibration,
        signals=signals,
        fpr=settings.fpr,
        sources=data.calibration_sources or data.sources,
    )
    manifest = Manifest(
        name=name,
        labels=labels,
        task=model.classifier.task.name,
        classifier=ClassifierRecord(
            base=settings.base if model.revision else Path(settings.base).resolve().name,
            revision=model.revision,
            pooling=model.classifier.encoder.pooling,
            window=model.row_maker.window,
            fingerprint=weights.fingerprint,
        ),
        stages={name: version for name, version in STAGES.items() if name != "lexicon" or model.row_maker.reader},
        manifold=signals.manifold.dimensions,
        training=TrainingRecord(
            recipe=settings.chosen_recipe,
            preset=settings.preset,
            seed=settings.seed,
            epochs=epochs,
            sources=data.sources,
            texts=len(splits.training),
            counterparts=sum(fooling is not None for _, fooling, _ in attacked),
        ),
        calibration=calibration.record,
    )
    trained = identities([example.text for example in splits.training])
    defence = Defence(
        model.row_maker, weights.reference, signals, calibration.detector, trained, calibration.identities
    )
    write_bundle(folder, manifest, defence, stored)


def reader_builder(row_maker: RowMaker, data: Data, settings: Settings) -> Callable[[Sequence[Example]], Reader | None]:
    """Gives the function from training examples to the reader that knows their words."""
    if settings.preset is Preset.PAPER:
        return lambda _: None
    known, thesauri = dictionary(row_maker.tokenizer, data.synonyms or {}), thesauri_with(data.synonyms)
    one_token = len(row_maker.raw("a").rows[0])
    is_fragmented = cache(lambda word: row_maker.raw(f"a {word}").tokens > one_token + 1)
    return lambda examples: Reader(build_lexicon(examples, known, thesauri, is_fragmented))


def _to_store(model: Pretrained, settings: Settings, *, changed: bool) -> Classifier | Deltas | None:
    """Compact weights are rounded here, so that all that follows is fitted to the weights that will be served."""
    if model.revision and not changed:
        return None
    if not settings.compact:
        return model.classifier
    base = load_classifier(settings.base, model.revision).classifier
    changes = deltas_between(base, model.classifier)
    apply_deltas(base, changes)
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
