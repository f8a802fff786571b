"""`mc2f calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.cli.outputs import claim
from mc2f.common.kinds import BUNDLE


@with_groups()
def calibrate(
    ctx: Context,
    bundle: Annotated[Path, Argument(help="Bundle folder. `mc2f pack` gives a copy of the shipped one.")],
    data: Annotated[list[Path], Argument(help="Files of clean texts like your traffic; no labels needed.")],
    out: Annotated[Path, Option(help="Folder for the new bundle.")],
    fpr: Annotated[float | None, Option(help="Share of clean texts to flag.", show_default="the bundle's")] = None,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.TableFlags,
    model: ModelFlags,
) -> None:
    """Make a copy of a bundle with thresholds from your own clean traffic."""
    from mc2f.common.outputs import staged_folder

    claim(ctx, "out", BUNDLE)
    layout = table.options
    texts = tables.load_dataset(data, layout, labelled=False).texts

    from mc2f.models.defender import Defender
    from mc2f.training.defence.calibration import recalibrate
    from mc2f.training.summary import describe_detection

    defender = Defender.open(model.spec(bundle))
    with staged_folder(out, BUNDLE, overwrite=overwrite) as folder:
        sources = [path.name for path in data]
        verdicts = recalibrate(defender, texts, folder, name=out.resolve().name, fpr=fpr, sources=sources)
    echo(f"Wrote {out}, calibrated on {len(verdicts)} texts.")
    for line in describe_detection(verdicts):
        echo(f"  {line}")
