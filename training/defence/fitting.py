"""Fitting a defence round a classifier whose weights are final, and writing both as a bundle."""

from dataclasses import dataclass, replace
from pathlib import Path

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import say
from mc2f.models.bundle.storage import Bundle, Defence
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.defender import Defender
from mc2f.models.options import Device, OnFlag
from mc2f.models.runtimes import Weights, open_runtime
from mc2f.training.data.pair_attack import Pair, PairAttack, Strength
from mc2f.training.data.pairs import Budget, add_harder_pairs, make_pairs, successes
from mc2f.training.data.splits import Splits, in_turns
from mc2f.training.defence.calibration import Calibrated, ample_sample, calibrate, finish_bundle, identities
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.manifold import PUBLISHED, Method
from mc2f.training.defence.purifiers import fit_moves, tried_features, tried_words
from mc2f.training.defence.readers import ReaderMaker
from mc2f.training.defence.records import new_manifest, training_record, weights_to_store
from mc2f.training.defence.signals import fit_signals
from mc2f.training.defence.thresholds import checked_rates
from mc2f.training.run import Run
from mc2f.training.settings import Preset
from mc2f.training.shared_runtime import SharedRuntime

# Unless the user asks for a number of pairs. On a CPU, the attack takes about a minute.
_TRAIN_BUDGET = {"cpu": Budget(2000, 100_000), "cuda": Budget(2000, 50_000_000)}
_DEFEND_BUDGET = {"cpu": Budget(2000, 50_000), "cuda": Budget(2000, 5_000_000)}


@dataclass(frozen=True)
class Material:
    """What a defence is fitted from: a `model` that has had its `epochs`, and texts from `sources` in their `splits`.

    If they are traffic, their labels are the model's own answers.
    """

    model: Pretrained
    splits: Splits
    make_reader: ReaderMaker
    epochs: int
    sources: tuple[str, ...]
    calibration_sources: tuple[str, ...]
    from_traffic: bool = False


def fit_defence(
    run: Run,
    material: Material,
    folder: Path,
    checkpoints: Checkpoints,
    method: Method = PUBLISHED,
    opened: tuple[Weights, FrozenClassifier] | None = None,
) -> Calibrated:
    """Fit the purifiers and the signals to a `run`'s `material`, calibrate, and write the bundle into `folder`.

    `method` weighs the SR-CNF's losses. If the classifier's runtime has been `opened` already, pass it.
    """
    settings, model, examples = run.settings, material.model, material.splits.training
    model = replace(model, row_maker=replace(model.row_maker, trained=material.epochs > 0))
    stored = weights_to_store(run, model)
    if moves := fit_moves(run, model, examples):
        model, opened = replace(model, row_maker=replace(model.row_maker, moves=moves)), None
    weights, frozen = opened or freeze(run, model)
    # Building an ONNX graph has moved the weights to the CPU.
    attack = PairAttack(model.classifier.to(run.training_device), model.row_maker, run.synonyms, settings.seed)
    policy, task = run.policy(model.labels), model.classifier.task.name
    purifying = replace(policy, defence=True, on_flag=OnFlag.PURIFY)
    defender = Defender("", "", model.labels, model.row_maker, frozen.runtime, None, purifying, task)
    defender = tried_words(defender, material.splits.held_out, attack, settings.max_clean_loss)
    model, frozen = replace(model, row_maker=defender.row_maker), replace(frozen, row_maker=defender.row_maker)

    pairs = _pairs(run, material, attack, frozen, checkpoints)
    signals = fit_signals(frozen, examples, pairs, material.make_reader, settings, checkpoints, method)
    rates = checked_rates(run.label_rates, model.labels, run.serving.thresholds)
    held_out = ample_sample(material.splits.calibration, settings.fpr, rates)
    calibration = calibrate(frozen, held_out, signals=signals, fpr=settings.fpr, sources=material.calibration_sources)

    record = training_record(run, material.epochs, material.sources, len(examples), pairs)
    manifest = new_manifest(run, model, weights.fingerprint, record, signals.manifold.dimensions)
    texts = [text for text, _ in examples]
    defence = Defence(model.row_maker, weights.reference, signals, calibration.detector, identities(texts))
    defender = replace(defender, name=manifest.name, bundle=Bundle(folder, manifest, defence))
    if settings.preset is not Preset.PAPER:
        defender = tried_features(defender, material.splits.held_out, attack)
    # Unless the classifier has learnt from the traffic, all of that is a fair sample of its scores.
    fair = held_out + texts if material.from_traffic and not material.epochs else held_out
    return finish_bundle(replace(defender, policy=policy), calibration, rates, fair, stored)


def freeze(run: Run, model: Pretrained) -> tuple[Weights, FrozenClassifier]:
    """Open the runtime on which a `run`'s `model` will be served."""
    weights = Weights.of(model.classifier, model.row_maker)
    runtime = SharedRuntime(open_runtime(weights.with_moves(model.row_maker.moves), run.backend))
    return weights, FrozenClassifier(model.row_maker, runtime, model.classifier.task)


def _pairs(
    run: Run, material: Material, attack: PairAttack, frozen: FrozenClassifier, checkpoints: Checkpoints
) -> list[Pair]:
    """Make the pairs for the metric and the probe."""
    settings, device = run.settings, run.training_device
    examples, budget = material.splits.training, _TRAIN_BUDGET[device]
    if material.from_traffic:
        examples, budget = in_turns(examples), _DEFEND_BUDGET[device]
        if device == Device.CPU:  # there, a gradient costs as much as a dozen queries in int8
            attack = replace(attack, strength=Strength(reranks=False), judge=frozen.margins)
    if settings.pair_count is not None:
        budget = Budget(settings.pair_count)
    pairs = make_pairs(attack, examples, "Attacking the classifier", checkpoints, budget)
    if settings.pair_count is None and settings.preset is not Preset.PAPER:
        pairs = add_harder_pairs(pairs, attack, frozen.margins, examples, checkpoints)
    fooled = successes(pairs)
    say(f"The attack fooled it in {fooled} of {len(pairs)} tries{'' if fooled else '; the metric stays untrained'}.")
    return pairs
