"""`mc2f geometry`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import attack as attacking
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags
from mc2f.common.kinds import GEOMETRY
from mc2f.training.evaluation.suites import Protocol


@with_groups(without={"no_defence", "on_flag", "protect", "harmless", "terms", "language", "text_format", "full_depth"})
def geometry(
    ctx: Context,
    data: Annotated[list[Path], Argument(help="Labelled texts that the classifier never trained on.")],
    out: Annotated[Path, Option(help="Folder for the study.")],
    bundle: shared.BundleOption = None,
    attack: Annotated[str, Option(help="The attack's name.", rich_help_panel=attacking.PANEL)] = "textfooler",
    limit: attacking.LimitOption = 400,
    protocol: attacking.ProtocolOption = Protocol.UNCAPPED,
    max_changed: attacking.MaxChangedOption = 0.15,
    budget: attacking.BudgetOption = 2000,
    masked_lm: attacking.MaskedLmOption = attacking.MASKED_LM,
    sentence_encoder: attacking.SentenceEncoderOption = attacking.SENTENCE_ENCODER,
    label_map: shared.LabelMapOption = None,
    synonyms: shared.SynonymsOption = None,
    seed: shared.SeedOption = 0,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.LabelledTableFlags,
    model: ModelFlags,
) -> None:
    """Show where attacked texts lie among clean ones, in the features of the bundle's classifier alone."""
    from mc2f.tables import read_synonyms

    attacking.require_report_extra()
    claim(ctx, "out", GEOMETRY)
    dataset = tables.load_dataset(data, table.options, labelled=True)
    swaps = read_synonyms(synonyms) if synonyms else None

    from mc2f.common.checkpoints import digest
    from mc2f.training.attacks.driver import Rules
    from mc2f.training.evaluation.subject import Subject
    from mc2f.training.geometry.study import Study

    rules = Rules(max_changed if protocol is Protocol.CAPPED else 1.0, budget, seed)
    study = Study(attack, rules, limit, shared.parse_label_map(label_map), (digest(swaps), masked_lm, sentence_encoder))
    subject = Subject.local(model.spec(bundle))
    dataset = attacking.read_for(subject, dataset, data, table.options)
    attacks = attacking.open_attacks(swaps, masked_lm, sentence_encoder, model.device, model.runtime)
    overall = study.run(subject, dataset, attacks, out, overwrite)["overall"]
    for comparison, distances in overall["distances"].items():
        echo(
            f"{comparison.replace('_', ' ')}: " + ", ".join(f"{name} {value:.4g}" for name, value in distances.items())
        )
    echo(
        "local intrinsic dimensionality: {clean:.1f} clean, {attacked:.1f} attacked, p = {p_value:.2g}".format(
            **overall["lid"]
        )
    )
    echo(f"Wrote {out / 'geometry.html'}")
