"""Fitting a defence round a classifier whose weights are final, and writing both as a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import say
from mc2f.models.bundle.manifest import ScreenRecord
from mc2f.models.bundle.storage import Bundle, Defence
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.defender import Defender
from mc2f.models.options import Device
from mc2f.models.policy import Policy
from mc2f.models.runtimes import EncoderRuntime, Weights, open_runtime
from mc2f.training.attacks.pairs import Budget, Pair, PairAttack, Strength, add_harder_pairs, make_pairs, successes
from mc2f.training.attacks.targets import LocalTarget
from mc2f.training.data.splits import Labelled, Splits, first_within, in_turns
from mc2f.training.defence.calibration import (
    Calibrated,
    Goals,
    calibrate,
    calibration_texts,
    enforcing,
    finish_bundle,
    identities,
    summarised,
)
from mc2f.training.defence.features import FrozenClassifier, score_all
from mc2f.training.defence.manifold import PUBLISHED, Method
from mc2f.training.defence.purifier_trial import SHARES, Cases, choose_purifier
from mc2f.training.defence.readers import ReaderMaker
from mc2f.training.defence.records import new_manifest, training_record, weights_to_store
from mc2f.training.defence.rewritten import Rewriter
from mc2f.training.defence.screen.fitting import fit_screen
from mc2f.training.defence.signal_fitting import fit_manifolds, fit_signals
from mc2f.training.defence.thresholds import checked_rates
from mc2f.training.defence.word_mover_trial import fit_moves, tried_words
from mc2f.training.lexicon.thesaurus import thesauri_with
from mc2f.training.run import Run
from mc2f.training.settings import Preset
from mc2f.training.shared_runtime import SharedRuntime

# Unless the user asks for a number of pairs. On a CPU, the attack takes about a minute.
_TRAIN_BUDGET = {"cpu": Budget(2000, 100_000), "cuda": Budget(2000, 50_000_000)}
_DEFEND_BUDGET = {"cpu": Budget(2000, 50_000), "cuda": Budget(2000, 5_000_000)}
_REWRITTEN_PAIRS, _TRIAL_WORDS = 600, 20_000

# The paper's causal weight, and one at which that loss counts for as much as the likelihood.
_METHODS = [Method(causal=weight, causal_stride=5, purified=max(SHARES)) for weight in (PUBLISHED.causal, 5.0)]


@dataclass(frozen=True)
class Material:
    """What a defence is fitted from: a `model` that has had its `epochs`, and texts from `sources` in their `splits`.

    If they are traffic, their labels are the model's own answers. Only the screen learns from the `further` ones.
    """

    model: Pretrained
    splits: Splits
    make_reader: ReaderMaker
    epochs: int
    sources: tuple[str, ...]
    calibration_sources: tuple[str, ...]
    from_traffic: bool = False
    further: Sequence[str] = ()


def fit_defence(
    run: Run,
    material: Material,
    folder: Path,
    checkpoints: Checkpoints,
    opened: tuple[Weights, FrozenClassifier] | None = None,
    method: Method | None = None,
) -> Calibrated:
    """Fit every stage to a `run`'s `material`, calibrate, and write the bundle into `folder`.

    If the classifier's runtime has been `opened` already, pass it. A study may weigh the SR-CNF's losses by a `method`.
    """
    settings, model, examples = run.settings, material.model, material.splits.training
    model = replace(model, row_maker=replace(model.row_maker, trained=material.epochs > 0))
    stored = weights_to_store(run, model)
    if moves := fit_moves(run, model, examples):
        model = replace(model, row_maker=replace(model.row_maker, moves=moves))
    weights, frozen = opened if opened and not moves else freeze(run, model, opened[1].runtime if opened else None)
    # Building an ONNX graph has moved the weights to the CPU.
    attack = PairAttack(model.classifier.to(run.training_device), model.row_maker, run.synonyms, settings.seed)
    policy, task = run.policy(model.labels), model.classifier.task.name
    defender = enforcing(Defender("", "", model.labels, model.row_maker, frozen.runtime, None, policy, task))
    defender = tried_words(defender, material.splits.held_out, attack, settings.max_clean_loss)
    model, frozen = replace(model, row_maker=defender.row_maker), replace(frozen, row_maker=defender.row_maker)

    rates = checked_rates(run.label_rates, model.labels, run.serving.thresholds)
    held_out = calibration_texts(defender, material.splits.calibration, settings.fpr, rates)
    texts, rewriter = [text for text, _ in examples], Rewriter.of(examples, defender.task, thesauri_with(run.synonyms))
    pairs = _pairs(run, material, attack, defender, checkpoints)
    fooled = [(pair.original, pair.adversarial) for pair in pairs if pair.adversarial]
    if published := settings.preset is Preset.PAPER:
        (manifold,) = fit_manifolds(frozen, examples, fooled, [method or PUBLISHED], settings, checkpoints).values()
        purified = None
    else:
        fooled += [
            (each.original.text, each.text) for each in rewriter.rewrite(_REWRITTEN_PAIRS, Random(settings.seed))
        ]
        manifolds = fit_manifolds(frozen, examples, fooled, [method] if method else _METHODS, settings, checkpoints)
        manifold, purified = choose_purifier(defender, manifolds, *_held_out_cases(run, material, defender))
    signals = fit_signals(frozen, manifold, examples, pairs, material.make_reader, settings)
    embeddings, further = model.classifier.word_embeddings.weight, material.further
    screen = fit_screen(defender, embeddings, texts, further, rewriter, len(held_out), settings.seed, checkpoints)

    record = training_record(run, material.epochs, material.sources, len(examples), pairs)
    manifest = new_manifest(run, model, weights.fingerprint, record, manifold.dimensions, published or bool(purified))
    if screen:
        covered = ScreenRecord(depths=screen.depths, harmful=defender.harmful, most_tokens=0)
        manifest = manifest.model_copy(update={"screen": covered})
    trained = identities([*texts, *(further if screen else ())])
    defence = Defence(model.row_maker, weights.reference, signals, trained=trained, screen=screen)
    defender = replace(defender, name=manifest.name, bundle=Bundle(folder, manifest, defence), policy=policy)
    defender = calibrate(defender, held_out, Goals(settings.fpr, rates, purified), material.calibration_sources)
    # Unless the classifier has learnt from the traffic, all of that is a fair sample of its scores.
    fair = held_out + texts if material.from_traffic and not material.epochs else held_out
    return summarised(defender, finish_bundle(defender, rates, fair, stored), held_out)


def freeze(run: Run, model: Pretrained, earlier: EncoderRuntime | None = None) -> tuple[Weights, FrozenClassifier]:
    """Open the runtime on which a `run`'s `model` will be served. It keeps the features that an `earlier` one gave."""
    weights = Weights.of(model.classifier, model.row_maker)
    runtime = SharedRuntime(open_runtime(weights.with_moves(model.row_maker.moves), run.backend), earlier)
    return weights, FrozenClassifier(model.row_maker, runtime, model.classifier.task)


def _pairs(
    run: Run, material: Material, attack: PairAttack, defender: Defender, checkpoints: Checkpoints
) -> list[Pair]:
    """Make the pairs for the metric and the probe."""
    settings, device = run.settings, run.training_device
    # Its queries go through the reader and the word mover, and spare the work of the other views.
    target = LocalTarget(replace(defender, policy=Policy(harmless=defender.labels)))
    examples, budget = material.splits.training, _TRAIN_BUDGET[device]
    if material.from_traffic:
        examples, budget = in_turns(examples), _DEFEND_BUDGET[device]
        if device == Device.CPU:  # there, a gradient costs as much as a dozen queries in int8
            attack = replace(attack, strength=Strength(reranks=False), target=target)
    if settings.pair_count is not None:
        budget = Budget(settings.pair_count)
    pairs = make_pairs(attack, examples, "Attacking the classifier", checkpoints, budget)
    if settings.pair_count is None and settings.preset is not Preset.PAPER:
        pairs = add_harder_pairs(pairs, attack, target, examples, checkpoints)
    fooled = successes(pairs)
    say(f"The attack fooled it in {fooled} of {len(pairs)} tries.")
    return pairs


def _held_out_cases(run: Run, material: Material, defender: Defender) -> tuple[Cases, Cases]:
    """Clean and rewritten texts that nothing was fitted to, with the labels that they should get."""
    examples = first_within(material.splits.held_out, _TRIAL_WORDS, 1)
    if material.from_traffic and defender.harmful:  # false alarms come from the doubtful texts, so those must stay
        texts = material.splits.calibration[: 2 * len(examples)]
        answers = (
            defender.task.given(defender.decide(text).logits) for text in score_all(defender, texts, "Labelling")
        )
        examples = list(map(Labelled, texts, answers))
    rewriter = Rewriter.of(examples, defender.task, thesauri_with(run.synonyms))
    versions = rewriter.rewrite(_REWRITTEN_PAIRS, Random(run.settings.seed))
    attacked = [Labelled(each.text, each.original.labels) for each in versions]
    clean, rewritten = (
        Cases(list(score_all(defender, [text for text, _ in each], "Trying the purifier")), [own for _, own in each])
        for each in (examples, attacked)
    )
    return clean, rewritten
