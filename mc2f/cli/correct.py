"""`mc2f correct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.flags import common as shared
from mc2f.cli.flags import fitting
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.cli.outputs import claim
from mc2f.common.kinds import BUNDLE


@with_groups(hidden={"no_defence"})
def correct(
    ctx: Context,
    bundle: Annotated[Path, Argument(help="Bundle folder. `mc2f pack` gives a copy of the shipped one.")],
    corrections: Annotated[list[Path], Argument(help="Files of `mc2f review`, or tables of texts and right labels.")],
    out: Annotated[Path, Option(help="Folder for the new bundle.")],
    data: Annotated[
        list[Path] | None,
        Option(help="Texts whose answers should stay. Repeatable.", show_default="the audit file's sample"),
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Texts on which to report what changed; labels are optional.")
    ] = None,
    label_map: shared.LabelMapOption = None,
    model_name: fitting.ModelNameOption = None,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.LabelledTableFlags,
    model: ModelFlags,
) -> None:
    """Make a copy of a bundle that gives reviewed texts their right labels, and other texts the same as before."""
    claim(ctx, "out", BUNDLE)
    serving, renames = model.spec(bundle), shared.parse_label_map(label_map)

    from mc2f.models.defender import Defender
    from mc2f.training.correction import corrector
    from mc2f.training.data.corrections import texts_served_with
    from mc2f.training.data.inputs import read_labelled
    from mc2f.training.data.traffic import read_traffic
    from mc2f.training.run import staged_copy

    defender = Defender.open(serving)
    defender.require_bundle()
    several, layout = not defender.task.exclusive, table.options
    _, taught = read_labelled(corrections, layout, multi_label=several, model_name=model_name, all_corrections=True)
    others = [
        *texts_served_with(corrections, taught),
        *(read_traffic(data, layout, model_name).texts if data else ()),
    ]
    checks = tables.load_dataset([validation], layout, labelled=None, multi_label=several) if validation else None
    with staged_copy(out, overwrite=overwrite) as folder:
        corrected = corrector.correct(
            defender,
            taught,
            folder,
            name=out.resolve().name,
            sources=[path.name for path in corrections],
            others=others,
            validation=checks,
            label_map=renames,
        )
    echo(f"Wrote {out}.")
    for line in corrected.describe():
        echo(f"  {line}")
