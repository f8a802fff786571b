"""`mc2f train`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.common.kinds import BUNDLE, PAIRS
from mc2f.models.options import ModelSpec, TaskName
from mc2f.training.hardening.recipe_names import DEFAULT_RECIPE, NO_RECIPE, RECIPES
from mc2f.training.settings import Preset, Settings

if TYPE_CHECKING:
    from mc2f.training.data.splits import Splits
    from mc2f.training.hardening.selection.choice import Choice

_MODEL = "ID_OR_PATH"
_HELD_OUT = "cut from DATA"
_RECIPE_HELP = f"How to train the classifier: {', '.join(RECIPES)}; or {NO_RECIPE}, which leaves it alone."


@with_groups()
def train(
    ctx: Context,
    data: Annotated[list[Path], Argument(help="Labelled files, and any files of `mc2f review`.")],
    out: Annotated[Path, Option(help="Folder for the bundle.")],
    encoder: Annotated[str | None, Option(metavar=_MODEL, help="Language model to start from.")] = None,
    classifier: Annotated[str | None, Option(metavar=_MODEL, help="Trained Hugging Face classifier to harden.")] = None,
    revision: shared.RevisionOption = None,
    task: Annotated[
        TaskName | None, Option(help="What the head's logits mean.", show_default="by the classifier, or the labels")
    ] = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help=_RECIPE_HELP, show_default=DEFAULT_RECIPE)] = None,
    preset: Annotated[Preset, Option(help="paper is MC²F as published, with no other stage.")] = Preset.DEFAULT,
    validation: Annotated[
        Path | None, Option(help="Labelled texts to check the hardening on.", show_default=_HELD_OUT)
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="Clean texts that the classifier never trained on.", show_default=_HELD_OUT)
    ] = None,
    label_map: shared.LabelMapOption = None,
    fpr: shared.FprOption = Settings.fpr,
    label_rate: shared.LabelRateOption = None,
    epochs: Annotated[int | None, Option(min=1, help="Passes over the texts.", show_default="by the data")] = None,
    learning_rate: Annotated[
        float | None, Option(help="The classifier's peak rate.", show_default="by its width")
    ] = None,
    max_clean_loss: shared.MaxCleanLossOption = None,
    pair_count: shared.PairCountOption = None,
    flow_steps: shared.FlowStepsOption = Settings.flow_steps,
    compact: Annotated[
        bool, Option("--compact", help="Store only 4-bit changes to a hub classifier's weights.")
    ] = False,
    export_pairs: Annotated[
        Path | None,
        Option(
            "--export-pairs", "--export-partners", help="JSON Lines file for the pairs of ada, fada or a gat recipe."
        ),
    ] = None,
    synonyms: shared.SynonymsOption = None,
    model_name: shared.ModelNameOption = None,
    seed: shared.SeedOption = Settings.seed,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.LabelledTableFlags,
    model: ModelFlags,
) -> None:
    """Train a classifier and its defence from labelled files. After a kill, the same command resumes."""
    claim(ctx, "out", BUNDLE)
    claim(ctx, "export_pairs", PAIRS)
    settings = Settings(
        encoder=encoder,
        classifier=classifier,
        revision=revision,
        task=task,
        recipe=recipe,
        preset=preset,
        label_map=shared.parse_label_map(label_map),
        epochs=epochs,
        learning_rate=learning_rate,
        pair_count=pair_count,
        flow_steps=flow_steps,
        fpr=fpr,
        seed=seed,
        compact=compact,
        max_clean_loss=max_clean_loss,
    )
    serving, rates = model.spec(out), shared.parse_fractions(label_rate, "--label-rate")

    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch asks for huge pages, which spares it many page faults
    from mc2f.models.classifier.pretrained import task_of
    from mc2f.tables import read_synonyms
    from mc2f.training import pipeline
    from mc2f.training.data.inputs import Data, read_labelled
    from mc2f.training.data.traffic import read_traffic
    from mc2f.training.run import Run

    head = task_of(classifier, revision, task) if classifier else task
    several = None if head is None else head is not TaskName.SINGLE_LABEL
    labelled, corrections = read_labelled(data, table.options, multi_label=several, model_name=model_name)
    several = labelled.label_sets is not None
    inputs = Data(
        labelled,
        corrections,
        tables.load_dataset([validation], table.options, labelled=True, multi_label=several) if validation else None,
        read_traffic([calibration], table.options, model_name) if calibration else None,
        tuple(path.name for path in data),
    )
    run = Run(settings, out, serving, rates, read_synonyms(synonyms) if synonyms else None, overwrite, export_pairs)
    _summarise(out, serving, *pipeline.train(run, inputs))


def _summarise(bundle: Path, serving: ModelSpec, splits: "Splits", choice: "Choice | None") -> None:
    from mc2f.models.defender import Defender
    from mc2f.training import summary
    from mc2f.training.defence.thresholds import classify_all
    from mc2f.training.ngram_baseline import ngram_answers

    defender, texts = Defender.open(serving), [text for text, _ in splits.held_out]
    verdicts = classify_all(defender, texts, "Validating")
    truth, floor = (
        [[defender.labels[label] for label in labels] for labels in answers]
        for answers in (
            (labels for _, labels in splits.held_out),
            ngram_answers(splits.training, texts, exclusive=defender.task.exclusive),
        )
    )
    if defender.task.exclusive:
        agreement = summary.describe_accuracy(verdicts, [label for (label,) in truth])
    else:
        agreement = summary.describe_label_sets(verdicts, truth)
    for line in summary.describe_choice(choice) if choice else ():
        echo(line)
    echo(f"Wrote {bundle} ({defender.fingerprint}). On {len(verdicts)} clean held-out texts:")
    detection = summary.describe_detection(verdicts[: len(splits.validation)])  # the others have set its threshold
    for line in (*agreement, summary.describe_floor(floor, truth), *detection):
        echo(f"  {line}")
    if taught := splits.corrections:
        answers = zip(classify_all(defender, [text for text, _ in taught], "Checking"), taught, strict=True)
        right = sum({*map(defender.labels.index, verdict.labels)} == {*labels} for verdict, (_, labels) in answers)
        cure = "; `mc2f correct` makes the others stick" if right < len(taught) else ""
        echo(f"{right} of the {len(taught)} corrections come out right{cure}.")
    echo("Serve it with `mc2f serve`, and measure it under attack with `mc2f evaluate`.")
