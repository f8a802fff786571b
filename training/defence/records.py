"""What a new bundle says about itself, and the form in which it holds its weights."""

from collections.abc import Sequence
from pathlib import Path

from mc2f.models.bundle.manifest import STAGES, ClassifierRecord, Manifest, TrainingRecord
from mc2f.models.classifier.deltas import Deltas, apply_deltas, deltas_between
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.pretrained import Pretrained, load_classifier
from mc2f.models.manifold.srcnf import Dimensions
from mc2f.training.attacks.pairs import Pair, successes
from mc2f.training.run import Run


def weights_to_store(run: Run, model: Pretrained) -> Classifier | Deltas | None:
    """The weights of a `run`'s `model`, or None if the hub has them.

    Compact weights are rounded here, in place, so that all that follows is fitted to the weights that will be served.
    """
    if model.revision and not run.settings.hardens:
        return None
    if not run.settings.compact:
        return model.classifier
    base = load_classifier(run.settings.base, model.revision, model.classifier.task.name).classifier
    changes = deltas_between(base, model.classifier)
    apply_deltas(base, changes)
    model.classifier.load_state_dict(base.state_dict())
    return changes


def training_record(run: Run, epochs: int, sources: Sequence[str], texts: int, pairs: Sequence[Pair]) -> TrainingRecord:
    """Of a `run` that made so many `epochs` over so many `texts` from these `sources`, and found these `pairs`."""
    return TrainingRecord(
        recipe=run.settings.chosen_recipe,
        preset=run.settings.preset,
        seed=run.settings.seed,
        epochs=epochs,
        sources=tuple(sources),
        texts=texts,
        counterparts=successes(pairs),  # the stored name of the number of successful pairs
    )


def new_manifest(
    run: Run, model: Pretrained, fingerprint: str, training: TrainingRecord, sizes: Dimensions | None, purifies: bool
) -> Manifest:
    """Of a `run`'s `model`, whose weights have this `fingerprint` after this `training`.

    `sizes` are those of the SR-CNF, if there is one, which `purifies` or only scores.
    """
    present = {"lexicon": model.row_maker.reader, "words": model.row_maker.moves, "purifier": purifies}
    return Manifest(
        name=run.out.resolve().name,
        labels=model.labels,
        task=model.classifier.task.name,
        language=run.language,
        classifier=ClassifierRecord(
            base=run.settings.base if model.revision else Path(run.settings.base).resolve().name,
            revision=model.revision,
            pooling=model.classifier.encoder.pooling,
            window=model.row_maker.window,
            fingerprint=fingerprint,
        ),
        stages={name: version for name, version in STAGES.items() if present.get(name, True)},
        manifold=sizes,
        training=training,
    )
