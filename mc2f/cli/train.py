"""`mc2f train`."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.cli.outputs import claim
from mc2f.common.kinds import BUNDLE, PAIRS
from mc2f.models.options import ModelSpec
from mc2f.training.settings import Preset, RecipeName, Settings

_MODEL = "ID_OR_PATH"
_HELD_OUT = "cut from DATA"


@with_groups()
def train(
    ctx: Context,
    data: Annotated[list[Path], Argument(help="Labelled files.")],
    out: Annotated[Path, Option(help="Folder for the bundle.")],
    encoder: Annotated[str | None, Option(metavar=_MODEL, help="Language model to start from.")] = None,
    classifier: Annotated[str | None, Option(metavar=_MODEL, help="Trained Hugging Face classifier to defend.")] = None,
    recipe: Annotated[
        RecipeName | None, Option(help="How to train the classifier; none leaves it alone.", show_default="swap")
    ] = None,
    preset: Annotated[Preset, Option(help="paper is MC²F as published, with no other stage.")] = Preset.DEFAULT,
    validation: Annotated[Path | None, Option(help="Labelled texts for the summary.", show_default=_HELD_OUT)] = None,
    calibration: Annotated[
        Path | None, Option(help="Clean texts that the classifier never trained on.", show_default=_HELD_OUT)
    ] = None,
    label_map: shared.LabelMapOption = None,
    fpr: Annotated[float, Option(help="Share of clean texts to flag.")] = Settings.fpr,
    epochs: Annotated[int | None, Option(min=1, help="Passes over the texts.", show_default="by the data")] = None,
    learning_rate: Annotated[
        float | None, Option(help="The classifier's peak rate.", show_default="by its width")
    ] = None,
    counterparts: Annotated[
        int | None, Option(min=0, help="Attacked texts to make.", show_default="up to 2000, within a budget of work")
    ] = None,
    flow_steps: Annotated[int, Option(min=1, help="Most steps in fitting flow and metric.")] = Settings.flow_steps,
    compact: Annotated[
        bool, Option("--compact", help="Store only 4-bit changes to a hub classifier's weights.")
    ] = False,
    export_partners: Annotated[
        Path | None, Option(help="JSON Lines file for the texts that an ada, fada or gat recipe makes.")
    ] = None,
    synonyms: shared.SynonymsOption = None,
    seed: shared.SeedOption = Settings.seed,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.LabelledTableFlags,
    model: ModelFlags,
) -> None:
    """Train a classifier and its defence from labelled files. After a kill, the same command resumes."""
    from mc2f.common.outputs import write_whole
    from mc2f.tables import read_synonyms

    claim(ctx, "out", BUNDLE)
    claim(ctx, "export_partners", PAIRS)
    settings = Settings(
        encoder=encoder,
        classifier=classifier,
        recipe=recipe,
        preset=preset,
        label_map=shared.parse_label_map(label_map),
        epochs=epochs,
        learning_rate=learning_rate,
        counterparts=counterparts,
        flow_steps=flow_steps,
        fpr=fpr,
        seed=seed,
        compact=compact,
    )
    layout = table.options
    labelled = tables.load_dataset(data, layout, labelled=True)
    to_validate = tables.load_dataset([validation], layout, labelled=True) if validation else None
    to_calibrate = tables.load_dataset([calibration], layout, labelled=False).texts if calibration else None
    swaps = read_synonyms(synonyms) if synonyms else None

    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch asks for huge pages, which spares it many page faults
    from mc2f.models.runtimes import Backend
    from mc2f.training import pipeline
    from mc2f.training.defence.procedure import Data

    sources = tuple(path.name for path in data)
    inputs = Data(labelled, to_validate, to_calibrate, swaps, sources, (calibration.name,) if calibration else ())
    trained = pipeline.train(
        inputs,
        settings,
        out,
        Backend(model.device, model.runtime, model.precision),
        protect=model.protect or (),
        overwrite=overwrite,
    )
    if export_partners:
        rows = (json.dumps({"text": new, "label": label, "original": old}) for old, new, label in trained.partners)
        write_whole(export_partners, "".join(f"{row}\n" for row in rows))
    _summarise(out, dict(trained.validation), model.spec(out))


def _summarise(bundle: Path, validation: dict[str, int], spec: ModelSpec) -> None:
    from mc2f.models.defender import Defender
    from mc2f.training.summary import describe_accuracy, describe_detection

    defender = Defender.open(spec)
    verdicts = defender.classify(validation)
    truth = [defender.labels[label] for label in validation.values()]
    echo(f"Wrote {bundle} ({defender.fingerprint}). On {len(verdicts)} clean validation texts:")
    for line in (*describe_accuracy(verdicts, truth), *describe_detection(verdicts)):
        echo(f"  {line}")
    echo("Serve it with `mc2f serve`, and measure it under attack with `mc2f evaluate`.")
