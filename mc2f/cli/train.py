"""`mc2f train`."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.cli import options as shared
from mc2f.cli import table_options as tables
from mc2f.models.options import Device, LoadOptions, OnFlag, Precision, Runtime
from mc2f.training.settings import Preset, RecipeName, Settings

_MODEL = "ID_OR_PATH"
_HELD_OUT = "cut from DATA"


def train(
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
    text_column: tables.TextColumnOption = None,
    label_column: tables.LabelColumnOption = None,
    no_header: tables.NoHeaderOption = False,
    format: tables.FormatOption = None,
    encoding: tables.EncodingOption = None,
    device: shared.DeviceOption = Device.AUTO,
    runtime: shared.RuntimeOption = Runtime.AUTO,
    precision: shared.PrecisionOption = Precision.AUTO,
    no_defence: shared.NoDefenceOption = False,
    on_flag: shared.OnFlagOption = OnFlag.PURIFY,
    protect: shared.ProtectOption = None,
) -> None:
    """Train a classifier and its defence from labelled files. After a kill, the same command resumes."""
    from mc2f.common.outputs import check_free, write_whole
    from mc2f.tables import read_synonyms
    from mc2f.training.data.labels import parse_label_map

    for path in filter(None, (out, export_partners)):
        check_free(path, overwrite)
    settings = Settings(
        encoder=encoder,
        classifier=classifier,
        recipe=recipe,
        preset=preset,
        label_map=parse_label_map(label_map or ()),
        epochs=epochs,
        learning_rate=learning_rate,
        counterparts=counterparts,
        flow_steps=flow_steps,
        fpr=fpr,
        seed=seed,
        compact=compact,
    )
    layout = tables.table_options(text_column, label_column, no_header, format, encoding)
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
        inputs, settings, out, Backend(device, runtime, precision), protect=protect or (), overwrite=overwrite
    )
    if export_partners:
        rows = (json.dumps({"text": new, "label": label, "original": old}) for old, new, label in trained.partners)
        write_whole(export_partners, "".join(f"{row}\n" for row in rows))
    options = shared.load_options(device, runtime, precision, no_defence, on_flag, protect)
    _summarise(out, dict(trained.validation), options)


def _summarise(bundle: Path, validation: dict[str, int], options: LoadOptions) -> None:
    from mc2f.models.defender import Defender
    from mc2f.training.summary import describe_accuracy, describe_detection

    defender = Defender.load(bundle, **options)
    verdicts = defender.classify(validation)
    truth = [defender.labels[label] for label in validation.values()]
    echo(f"Wrote {bundle} ({defender.fingerprint}). On {len(verdicts)} clean validation texts:")
    for line in (*describe_accuracy(verdicts, truth), *describe_detection(verdicts)):
        echo(f"  {line}")
    echo("Serve it with `mc2f serve`, and measure it under attack with `mc2f evaluate`.")
