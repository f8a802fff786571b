"""The offline path, from top to bottom.

    `train`:   labelled texts → split → harden the classifier → attack it ─┐
    `defend`:  traffic → split → the classifier labels it → attack it ─────┴→ fit the signals → calibrate → bundle

With `--harden`, `defend` also hardens the classifier on its own answers. With `--no-defence`, `train` writes the bundle
as soon as it has the classifier.
Each slow step saves its state in the bundle's work folder, so that the same command resumes after a kill.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.errors import UserError
from mc2f.common.kinds import BUNDLE
from mc2f.common.outputs import staged_folder
from mc2f.common.progress import say
from mc2f.models.bundle.manifest import UNFITTED_STAGES
from mc2f.models.bundle.storage import Defence, write_bundle
from mc2f.models.bundle.unfitted import renamed
from mc2f.models.classifier.pretrained import Pretrained, load_classifier, load_encoder
from mc2f.models.defender import Defender
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.training.attacks.pairs import export_pairs
from mc2f.training.data.inputs import Data
from mc2f.training.data.label_sets import check_learnable, check_ranks_better_than_chance
from mc2f.training.data.labels import Classes, check_better_than_chance
from mc2f.training.data.splits import Labelled, Splits, in_turns
from mc2f.training.data.traffic import Traffic, split_traffic
from mc2f.training.defence.calibration import Calibrated
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.readers import reader_maker
from mc2f.training.defence.records import new_manifest, training_record, weights_to_store
from mc2f.training.defence.steps import Material, fit_defence, freeze
from mc2f.training.defence.thresholds import checked_rates, thresholds_for
from mc2f.training.hardening.recipe import Recipe
from mc2f.training.hardening.recipe_names import recipe_named
from mc2f.training.hardening.selection.choice import Choice, choose
from mc2f.training.hardening.selection.foreign import innocent_labels
from mc2f.training.hardening.selection.trials import Trials
from mc2f.training.hardening.swap.swap_recipe import SWAP
from mc2f.training.hardening.trainer import Schedule, Trainer
from mc2f.training.run import Run
from mc2f.training.settings import MAX_CLEAN_LOSS

OnPlain = Callable[[Pretrained], None]

_TEXTS_TO_CHECK_LABELS = 200
_TEXTS_TO_CHECK_ANSWERS = 1000


def train(run: Run, data: Data, on_plain: OnPlain | None = None) -> tuple[Splits, Choice | None]:
    """Carry out a `run` on labelled `data`: harden a classifier, and write it with its defence as a bundle.

    If the hardening is checked, it gives the choice too, and `on_plain` is shown the model with its plain weights.
    """
    settings = run.settings
    with staged_folder(run.out, BUNDLE, overwrite=run.overwrite) as folder:
        model, classes = _starting_model(run, data)
        _check_choices(run, model)
        if settings.classifier and data.calibration is None and run.serving.defence:
            say(
                "warning: calibrating on part of the training data. If the classifier has seen those texts, more clean "
                "traffic than --fpr will be flagged; give texts that it never trained on with --calibration."
            )
        splits = data.split(classes, fpr=settings.fpr, seed=settings.seed)
        checkpoints = run.checkpoints(folder, model, splits)
        model.classifier.to(run.training_device)
        _check_labels(run, model, splits.training)

        make_reader = reader_maker(run, model)
        model = replace(model, row_maker=model.row_maker.with_reader(make_reader(splits.training)))
        epochs, attacked, choice = 0, dict[str, str](), None
        if settings.checks_hardening:
            epochs, choice = _harden_and_check(
                run, _trainer(run, model, splits.training, checkpoints, SWAP), splits.held_out, on_plain
            )
        elif settings.hardens:
            epochs, attacked = harden(run, model, splits.training, checkpoints)

        held_out = data.calibration.sources if data.calibration else ()
        material = Material(model, splits, make_reader, epochs, data.sources, held_out or data.sources)
        if run.serving.defence:
            fit_defence(run, material, folder, checkpoints)
        else:
            _write_unfitted(run, material, folder)
        if run.export_pairs:  # last, since a file that exists would stop the same command from resuming
            export_pairs(run.export_pairs, splits.training, attacked, model)
        checkpoints.clear()
    return splits, choice


def defend(run: Run, traffic: Traffic) -> tuple[Calibrated, Choice | None]:
    """Carry out a `run` on unlabelled `traffic`: write a bundle that defends the classifier.

    If the run hardens it, it gives the choice of how far.
    """
    settings = run.settings
    with staged_folder(run.out, BUNDLE, overwrite=run.overwrite) as folder:
        rarest = min([settings.fpr, *(rate for rate in run.label_rates.values() if rate > 0)])
        texts, held_out, further = split_traffic(
            traffic, run.general_reader, run.serving.text_format, fpr=settings.fpr, rarest=rarest, seed=settings.seed
        )
        model = load_classifier(settings.base, settings.revision, settings.task)
        model = replace(model, labels=renamed(model.labels, settings.label_map))
        _check_choices(run, model)
        checkpoints = run.checkpoints(folder, model, (texts, held_out, further))

        weights, frozen = freeze(run, model)
        features = frozen.with_reader(run.general_reader).features(texts, "Labelling the traffic", checkpoints)
        examples = [Labelled(text, frozen.labels(rows)) for text, rows in zip(texts, features, strict=True)]
        make_reader = reader_maker(run, model, from_traffic=True)
        model = replace(model, row_maker=model.row_maker.with_reader(make_reader(examples)))

        epochs, choice = 0, None
        sure = frozen.with_reader(run.general_reader).sure_answers(held_out[:_TEXTS_TO_CHECK_ANSWERS])
        if settings.hardens:
            answers = dict(zip(texts, map(frozen.probabilities, features), strict=True))
            model.classifier.to(run.training_device)
            trainer = replace(_trainer(run, model, examples, checkpoints, SWAP), answers=answers)
            epochs, choice = _harden_and_check(run, trainer, sure)

        splits = Splits(examples, sure, held_out)
        material = Material(
            model, splits, make_reader, epochs, traffic.sources, traffic.sources, from_traffic=True, further=further
        )
        opened = None if settings.hardens else (weights, frozen)
        calibrated = fit_defence(run, material, folder, checkpoints, opened)
        checkpoints.clear()
    return calibrated, choice


def harden(
    run: Run, model: Pretrained, examples: Sequence[Labelled], checkpoints: Checkpoints, recipe: Recipe | None = None
) -> tuple[int, dict[str, str]]:
    """Train the `model` on the `examples` with the `run`'s recipe, or with another `recipe`.

    It gives the number of epochs, and the attacked version of each text if the recipe made any.
    """
    recipe = recipe or recipe_named(run.settings.chosen_recipe)
    trainer = _trainer(run, model, examples, checkpoints, recipe)
    return trainer.schedule.epochs, recipe.apply(trainer)


def _write_unfitted(run: Run, material: Material, folder: Path) -> None:
    """Write the classifier into `folder` with only the stages that need no fitting, as `pack --classifier` does."""
    model = replace(material.model, row_maker=replace(material.model.row_maker, trained=material.epochs > 0))
    stored = weights_to_store(run, model)
    weights, frozen = freeze(run, model)
    policy, task = run.policy(model.labels), model.classifier.task.name
    defender = Defender("", "", model.labels, model.row_maker, frozen.runtime, None, policy, task)
    rates = checked_rates(run.label_rates, model.labels, run.serving.thresholds)
    record = training_record(run, material.epochs, material.sources, len(material.splits.training), ())
    manifest = new_manifest(run, model, weights.fingerprint, record, None, False)
    fields = {
        "stages": {name: manifest.stages[name] for name in UNFITTED_STAGES if name in manifest.stages},
        "thresholds": thresholds_for(rates, defender, material.splits.calibration),
        "protect": policy.protect,
        "harmless": policy.harmless,
    }
    write_bundle(folder, manifest.model_copy(update=fields), Defence(model.row_maker, weights.reference), stored)


def _harden_and_check(
    run: Run, trainer: Trainer, held_out: Sequence[Labelled], on_plain: OnPlain | None = None
) -> tuple[int, Choice]:
    """Harden with the default recipe, and keep as much as pays on the `held_out` texts. Gives the epochs that count."""
    settings, model = run.settings, trainer.model
    if not held_out:
        raise UserError("no held-out text is left to check the hardening on; give more texts, or do not harden")
    blend = SWAP.train(trainer)
    blend.keep(0)
    if on_plain:
        on_plain(model)
    exclusive = model.classifier.task.exclusive
    harmful = run.policy(model.labels).harmful(model.labels, exclusive=exclusive)
    innocent = innocent_labels(model.labels, harmful, exclusive=exclusive)
    trials = Trials.of(model, held_out, innocent, run.synonyms, settings.seed)
    limit = MAX_CLEAN_LOSS if settings.max_clean_loss is None else settings.max_clean_loss
    choice = choose(blend.keep, SWAP.shares(from_scratch=trainer.from_scratch), trials, limit)
    return trainer.schedule.epochs if choice.kept.share or trainer.from_scratch else 0, choice


def _trainer(
    run: Run, model: Pretrained, examples: Sequence[Labelled], checkpoints: Checkpoints, recipe: Recipe
) -> Trainer:
    settings, from_scratch, texts = run.settings, bool(run.settings.encoder), len(examples)
    usual = recipe.schedule(
        Schedule.usual(model.classifier, texts, settings.seed), from_scratch=from_scratch, texts=texts
    )
    schedule = Schedule(settings.epochs or usual.epochs, settings.learning_rate or usual.learning_rate, settings.seed)
    say(f"Recipe {settings.chosen_recipe}: {schedule.epochs} epochs, learning rate {schedule.learning_rate:.1e}.")
    return Trainer(model, examples, schedule, checkpoints, run.synonyms, from_scratch, digest(recipe))


def _starting_model(run: Run, data: Data) -> tuple[Pretrained, Classes]:
    settings = run.settings
    torch.manual_seed(settings.seed)
    if settings.classifier:
        model = load_classifier(settings.classifier, settings.revision, settings.task)
        classes = data.classes_of(model.labels, settings.label_map)
        return replace(model, labels=classes.names), classes
    task, classes = data.new_head(settings.task, settings.label_map)
    return load_encoder(settings.base, classes.names, task), classes


def _check_choices(run: Run, model: Pretrained) -> None:
    """A slip in a flag must not show only after the slow steps."""
    run.policy(model.labels)
    checked_rates(run.label_rates, model.labels, run.serving.thresholds)


def _check_labels(run: Run, model: Pretrained, examples: Sequence[Labelled]) -> None:
    """Refuse labels that cannot be learnt, or that a trained classifier does not recognise."""
    task, names = model.classifier.task, model.labels
    if run.settings.hardens and not task.exclusive:
        check_learnable([labels for _, labels in examples], names)
    if not run.settings.classifier:
        return
    sample = in_turns(examples)[: max(_TEXTS_TO_CHECK_LABELS, 5 * len(names))]
    frozen = FrozenClassifier(model.row_maker, TorchRuntime(model.classifier, run.training_device), task)
    logits = [task.combine(text.logits) for text in frozen.encode([text for text, _ in sample], "Checking the labels")]
    if task.exclusive:
        check_better_than_chance([label for _, (label,) in sample], [int(each.argmax()) for each in logits], names)
    else:
        check_ranks_better_than_chance([labels for _, labels in sample], logits, names)
