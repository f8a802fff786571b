"""`mc2f rescore`."""

from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.errors import UserError
from mc2f.models.options import Device, Precision, Runtime
from mc2f.server.settings import Limits

_RAY = "Many machines"


class EngineName(StrEnum):
    LOCAL = "local"
    RAY = "ray"


@with_groups()
def rescore(
    ctx: Context,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Files or folders, or - for standard input.")],
    out: Annotated[Path, Option(help="File to write: .csv, .tsv, .jsonl, .parquet or .xlsx.")],
    bundle: shared.BundleOption = None,
    previous: Annotated[Path | None, Option(help="An earlier output: also list the rows that have changed.")] = None,
    prefix: Annotated[str, Option(help="Put before the names of the new columns.")] = "",
    reasons: Annotated[bool, Option("--reasons", help="Add a column that says why a row was flagged.")] = False,
    readings: Annotated[bool, Option("--readings", help="Add a column with each text as it was read.")] = False,
    verbatim: Annotated[bool, Option("--verbatim", help="In CSV, leave cells that a spreadsheet would run.")] = False,
    max_text_characters: Annotated[int, Option(min=1, help="A longer text gets an error.")] = Limits.text_characters,
    engine: Annotated[EngineName, Option(help="Where to score.", rich_help_panel=_RAY)] = EngineName.LOCAL,
    ray_address: Annotated[
        str | None,
        Option(help="The cluster.", show_default="$RAY_ADDRESS, or else a new one here", rich_help_panel=_RAY),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, help="Ray actors.", show_default="one for each CPU, up to 4 a GPU", rich_help_panel=_RAY),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start afresh, and replace an earlier output.")] = False,
    *,
    table: tables.TableFlags,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Add a verdict to every row of a file or folder. After a kill, the same command resumes."""
    from mc2f.server.rescore.added_columns import AddedColumns, scored_table
    from mc2f.server.rescore.changes import Changes, Previous
    from mc2f.server.rescore.input_rows import Inputs
    from mc2f.tables.sources import list_sources
    from mc2f.tables.writing import Output

    output, layout, spec = Output(out, verbatim), table.options, model.spec(bundle, source)
    claim(ctx, "out", kind := scored_table(layout.limits))
    if previous:
        claim(ctx, "out", kind, path=output.sibling("changes"))
    if engine is EngineName.RAY and not find_spec("ray"):
        raise UserError("Ray is not installed; install mc2f's `ray` extra, as in pip install '.[cpu,ray]'")
    with list_sources(inputs, layout) as listing:
        surveyed = Inputs.survey(listing, layout, max_text_characters)
        earlier = Previous(previous, surveyed.tables[0][1], layout.limits) if previous else None

        from mc2f.models.defender import Defender
        from mc2f.server.rescore.cluster import RayEngine
        from mc2f.server.rescore.job import Job
        from mc2f.server.rescore.scoring import Engine, local_engine, options_digest, self_contained

        spec = self_contained(spec)
        scorer: Engine
        if engine is EngineName.RAY:
            # Only the workers score. Here the model tells its name and labels, and shows a mistake in the options.
            defender = Defender.open(replace(spec, device=Device.CPU, runtime=Runtime.TORCH, precision=Precision.FP32))
            scorer = RayEngine(spec, defender.fingerprint, readings, ray_address, workers)
        else:
            defender = Defender.open(spec)
            scorer = local_engine(defender, readings=readings)
        name = f"{defender.name}@{defender.fingerprint}"
        action = "action" if defender.harmful else None
        columns = AddedColumns(name, defender.labels, defender.task.exclusive, prefix, reasons, readings, action)
        columns = columns.beside(surveyed.shape.columns, compared=bool(earlier))
        changes = Changes(earlier, columns) if earlier else None
        job = Job(surveyed, output, columns, options_digest(spec, readings=readings), changes)
        summary = job.run(scorer, kind, overwrite)
    echo(f"Wrote {out}" + (f" and {output.sibling('changes')}" if changes else ""))
    for line in (*summary.lines(), *(changes.lines() if changes else ())):
        echo(f"  {line}")
