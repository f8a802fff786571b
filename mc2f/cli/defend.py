"""`mc2f defend`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.common.kinds import BUNDLE
from mc2f.models.options import TaskName
from mc2f.training.hardening.recipe_names import DEFAULT_RECIPE, NO_RECIPE
from mc2f.training.settings import Settings

_FLOW_STEPS = 120


@with_groups(without={"no_defence"})
def defend(
    ctx: Context,
    classifier: Annotated[str, Argument(help="A Hugging Face sequence classifier: its id, or its folder.")],
    traffic: Annotated[list[Path], Argument(help="Files of ordinary texts, or an audit file. No labels are needed.")],
    out: Annotated[Path, Option(help="Folder for the bundle.")],
    revision: shared.RevisionOption = None,
    task: Annotated[TaskName | None, Option(help="What its logits mean.", show_default="as its config says")] = None,
    label_map: Annotated[
        list[str] | None, Option(metavar="OLD=NEW,...", help="Other names for labels, as in LABEL_0=ham,LABEL_1=spam.")
    ] = None,
    fpr: shared.FprOption = Settings.fpr,
    label_rate: shared.LabelRateOption = None,
    harden: Annotated[bool, Option("--harden", help="Also train it to keep its own answers under rewrites.")] = False,
    max_clean_loss: shared.MaxCleanLossOption = None,
    pair_count: shared.PairCountOption = None,
    flow_steps: shared.FlowStepsOption = _FLOW_STEPS,
    synonyms: shared.SynonymsOption = None,
    model_name: shared.ModelNameOption = None,
    seed: shared.SeedOption = Settings.seed,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.TableFlags,
    model: ModelFlags,
) -> None:
    """Fit a defence to a classifier that you have, from its traffic. After a kill, the same command resumes."""
    claim(ctx, "out", BUNDLE)
    settings = Settings(
        classifier=classifier,
        revision=revision,
        task=task,
        recipe=DEFAULT_RECIPE if harden else NO_RECIPE,
        label_map=shared.parse_label_map(label_map),
        pair_count=pair_count,
        flow_steps=flow_steps,
        fpr=fpr,
        seed=seed,
        max_clean_loss=max_clean_loss,
    )
    serving, rates = model.spec(out), shared.parse_fractions(label_rate, "--label-rate")

    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as in `train`
    from mc2f.tables import read_synonyms
    from mc2f.training.data.traffic import read_traffic

    texts, swaps = read_traffic(traffic, table.options, model_name), read_synonyms(synonyms) if synonyms else None

    from mc2f.training import pipeline, summary
    from mc2f.training.run import Run

    made, choice = pipeline.defend(Run(settings, out, serving, rates, swaps, overwrite), texts)
    for line in summary.describe_choice(choice) if choice else ():
        echo(line)
    echo(f"Wrote {out} ({made.manifest.fingerprint}).")
    for line in (*summary.describe_bundle(made.manifest), *summary.describe_detection(made.verdicts)):
        echo(f"  {line}")
    echo("Serve it with `mc2f serve`, and measure it under attack with `mc2f evaluate`.")
