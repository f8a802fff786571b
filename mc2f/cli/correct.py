"""`mc2f correct`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.errors import UserError
from mc2f.common.kinds import BUNDLE


@with_groups(without={"no_defence"})
def correct(
    ctx: Context,
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="[BUNDLE] CORRECTIONS...",
            help="The bundle, unless --classifier is given; then files of `mc2f review`, or labelled tables.",
        ),
    ],
    out: Annotated[Path, Option(help="Folder for the new bundle.")],
    data: Annotated[
        list[Path] | None,
        Option(help="Texts whose answers should stay. Repeatable.", show_default="the audit file's sample"),
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Texts on which to report what changed; labels are optional.")
    ] = None,
    model_name: shared.ModelNameOption = None,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.LabelledTableFlags,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Make a bundle that gives reviewed texts their right labels, and other texts the same as before.

    With a bundle, --label-map says which class a label in the files stands for.
    """
    bundle, corrections = (None, inputs) if source.classifier else (inputs[0], inputs[1:])
    if not corrections:
        raise UserError("name the bundle and then the corrections, or give --classifier in place of the bundle")
    claim(ctx, "out", BUNDLE)
    renames = shared.parse_label_map(source.label_map) if bundle else {}
    serving = model.spec(bundle, replace(source, label_map=None) if bundle else source)

    from mc2f.training.correction import corrector
    from mc2f.training.correction.texts import OtherTexts, read_validation
    from mc2f.training.data.corrections import sample_beside
    from mc2f.training.data.inputs import read_labelled
    from mc2f.training.data.traffic import read_traffic
    from mc2f.training.run import staged_copy

    original = corrector.Original.open(serving)
    several, layout = not original.defender.task.exclusive, table.options
    _, taught = read_labelled(corrections, layout, multi_label=several, model_name=model_name, all_corrections=True)
    others = OtherTexts(
        sample_beside(corrections, taught),
        read_traffic(data, layout, model_name).texts if data else (),
        read_validation(validation, layout, original.defender) if validation else None,
    )
    with staged_copy(out, overwrite=overwrite) as folder:
        sources = [path.name for path in corrections]
        corrected = corrector.correct(
            original, taught, others, folder, name=out.resolve().name, sources=sources, label_map=renames
        )
    echo(f"Wrote {out}.")
    for line in corrected.describe():
        echo(f"  {line}")
