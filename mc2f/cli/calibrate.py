"""`mc2f calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.common.kinds import BUNDLE


@with_groups()
def calibrate(
    ctx: Context,
    bundle: Annotated[Path, Argument(help="A bundle: its folder, builtin:sentiment or builtin:abuse.")],
    data: Annotated[list[Path], Argument(help="Clean texts like your traffic, or an audit file; no labels needed.")],
    out: Annotated[Path, Option(help="Folder for the new bundle.")],
    fpr: Annotated[float | None, Option(help="Share of clean texts to flag.", show_default="the bundle's")] = None,
    label_rate: shared.LabelRateOption = None,
    model_name: shared.ModelNameOption = None,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.TableFlags,
    model: ModelFlags,
) -> None:
    """Make a copy of a bundle with thresholds from your own clean traffic."""
    claim(ctx, "out", BUNDLE)
    serving, rates = model.spec(bundle), shared.parse_fractions(label_rate, "--label-rate")

    from mc2f.models.defender import Defender
    from mc2f.training import summary
    from mc2f.training.data.traffic import read_traffic
    from mc2f.training.defence.calibration import recalibrate
    from mc2f.training.defence.thresholds import checked_rates
    from mc2f.training.run import staged_copy

    traffic, defender = read_traffic(data, table.options, model_name), Defender.open(serving)
    rates = checked_rates(rates, defender.labels, serving.thresholds)
    with staged_copy(out, overwrite=overwrite) as folder:
        made = recalibrate(defender, traffic, folder, name=out.resolve().name, fpr=fpr, rates=rates)
    echo(f"Wrote {out} ({made.manifest.fingerprint}).")
    for line in (*summary.describe_bundle(made.manifest), *summary.describe_detection(made.verdicts)):
        echo(f"  {line}")
