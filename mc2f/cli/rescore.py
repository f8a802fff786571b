"""`mc2f rescore`."""

from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.errors import UserError
from mc2f.server.settings import Limits

_RAY = "Many machines"


class EngineName(StrEnum):
    LOCAL = "local"
    RAY = "ray"


@with_groups()
def rescore(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Files or folders, or - for standard input.")],
    out: Annotated[Path, Option(help="File to write: .csv, .tsv, .jsonl, .parquet or .xlsx.")],
    bundle: shared.BundleOption = None,
    previous: Annotated[Path | None, Option(help="An earlier output: also list the rows that have changed.")] = None,
    prefix: Annotated[str, Option(help="Put before the names of the new columns.")] = "",
    verbatim: Annotated[bool, Option("--verbatim", help="In CSV, leave cells that a spreadsheet would run.")] = False,
    max_text_characters: Annotated[int, Option(min=1, help="A longer text gets an error.")] = Limits.text_characters,
    engine: Annotated[EngineName, Option(help="Where to score.", rich_help_panel=_RAY)] = EngineName.LOCAL,
    ray_address: Annotated[
        str | None,
        Option(help="The cluster.", show_default="$RAY_ADDRESS, or else a new one here", rich_help_panel=_RAY),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, help="Ray actors.", show_default="one for each GPU, or else CPU", rich_help_panel=_RAY),
    ] = None,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.TableFlags,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Add a verdict to every row of a file or folder. After a kill, the same command resumes."""
    from mc2f.common.outputs import check_free
    from mc2f.server.rescore.inputs import Inputs
    from mc2f.tables.sources import list_sources
    from mc2f.tables.writing import Output

    output = Output(out, verbatim)
    check_free(out, overwrite)
    if engine is EngineName.RAY and not find_spec("ray"):
        raise UserError("Ray is not installed; install mc2f's `ray` extra, as in pip install '.[cpu,ray]'")
    layout = table.options
    spec = model.spec(bundle, source)
    with list_sources(inputs, layout) as listing:
        if out.exists() and any(each.spool is None and out.samefile(each.path) for each in listing.sources):
            raise UserError(f"{out} is also an input; write the output elsewhere")
        surveyed = Inputs.survey(listing, layout, max_text_characters)

        from mc2f.models.bundle.storage import Bundle
        from mc2f.models.defender import Defender
        from mc2f.server.rescore.changes import Previous
        from mc2f.server.rescore.cluster import RayEngine
        from mc2f.server.rescore.job import Job, changes_path
        from mc2f.server.rescore.scoring import Engine, local_engine

        if previous:
            check_free(changes_path(out), overwrite)
        earlier = Previous(previous, surveyed.tables[0][1]) if previous else None
        manifest = Bundle.open(spec.bundle).manifest
        settings = repr((layout, max_text_characters, spec))
        job = Job(surveyed, output, prefix, f"{manifest.name}@{manifest.fingerprint}", settings, earlier)
        scorer: Engine
        if engine is EngineName.RAY:
            scorer = RayEngine(
                replace(spec, bundle=spec.bundle and spec.bundle.absolute()), manifest.fingerprint, ray_address, workers
            )
        else:
            scorer = local_engine(Defender.open(spec))
        summary = job.run(scorer, overwrite)
    echo(f"Wrote {out}" + (f" and {changes_path(out)}" if earlier else ""))
    for line in (*summary.lines(), *(earlier.lines() if earlier else ())):
        echo(f"  {line}")
