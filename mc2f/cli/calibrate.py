"""`mc2f calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.cli import options as shared
from mc2f.cli import table_options as tables
from mc2f.models.options import Device, OnFlag, Precision, Runtime


def calibrate(
    bundle: Annotated[Path, Argument(help="Bundle folder. `mc2f pack` gives a copy of the shipped one.")],
    data: Annotated[list[Path], Argument(help="Files of clean texts like your traffic; no labels needed.")],
    out: Annotated[Path, Option(help="Folder for the new bundle.")],
    fpr: Annotated[float | None, Option(help="Share of clean texts to flag.", show_default="the bundle's")] = None,
    overwrite: shared.OverwriteOption = False,
    text_column: tables.TextColumnOption = None,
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
    """Make a copy of a bundle with thresholds from your own clean traffic."""
    from mc2f.common.outputs import check_free, staged_folder

    check_free(out, overwrite)
    layout = tables.table_options(text_column, None, no_header, format, encoding)
    texts = tables.load_dataset(data, layout, labelled=False).texts

    from mc2f.models.defender import Defender
    from mc2f.training.defence.calibration import recalibrate
    from mc2f.training.summary import describe_detection

    defender = Defender.load(bundle, **shared.load_options(device, runtime, precision, no_defence, on_flag, protect))
    with staged_folder(out, overwrite) as folder:
        sources = [path.name for path in data]
        verdicts = recalibrate(defender, texts, folder, name=out.resolve().name, fpr=fpr, sources=sources)
    echo(f"Wrote {out}, calibrated on {len(verdicts)} texts.")
    for line in describe_detection(verdicts):
        echo(f"  {line}")
