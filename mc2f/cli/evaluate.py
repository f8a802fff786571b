"""`mc2f evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option, echo

from mc2f.cli.flags import attack as attacking
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.cli.outputs import claim
from mc2f.common.errors import UserError
from mc2f.common.kinds import REPORT
from mc2f.training.evaluation.gate import Gate
from mc2f.training.evaluation.suites import Protocol, Suite

GATE_FAILED = 3


def _attacking(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel=attacking.PANEL, **more)


def _gate(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel=f"Release gate (exit status {GATE_FAILED})", **more)


@with_groups()
def evaluate(
    ctx: Context,
    data: Annotated[list[Path], Argument(help="Labelled texts that the classifier never trained on.")],
    out: Annotated[Path, Option(help="Folder for the report.")],
    bundle: shared.BundleOption = None,
    url: Annotated[str | None, Option(help="A running /classify of your own instead.")] = None,
    guide: Annotated[str | None, Option(metavar="URL", help="With --url: its bundle served with --no-defence.")] = None,
    api_key: Annotated[str | None, Option(envvar="MC2F_API_KEY", help="The server's key.")] = None,
    limit: attacking.LimitOption = 200,
    unseen: Annotated[
        bool, Option("--unseen", help="Leave out texts that the bundle was trained or calibrated on.")
    ] = False,
    suite: Annotated[Suite, _attacking("full runs every attack, and takes far longer.")] = Suite.QUICK,
    attack: Annotated[
        list[str] | None, _attacking("Run this attack beside `unfiltered`. Repeatable.", metavar="NAME")
    ] = None,
    attack_class: Annotated[
        list[str] | None, _attacking("Attack only this class. Repeatable.", metavar="CLASS")
    ] = None,
    replay: Annotated[list[Path] | None, _attacking("A file of attacked texts with true labels. Repeatable.")] = None,
    protocol: attacking.ProtocolOption = Protocol.CAPPED,
    max_changed: attacking.MaxChangedOption = 0.15,
    budget: attacking.BudgetOption = 2000,
    masked_lm: attacking.MaskedLmOption = attacking.MASKED_LM,
    sentence_encoder: attacking.SentenceEncoderOption = attacking.SENTENCE_ENCODER,
    min_accuracy: Annotated[float | None, _gate("Least worst-case accuracy, as a fraction.")] = None,
    min_recall: Annotated[list[str] | None, _gate("Least worst-case recall. Repeatable.", metavar="CLASS=F")] = None,
    baseline: Annotated[Path | None, _gate("An earlier report, made with the same options.")] = None,
    tolerance: Annotated[float, _gate("How far accuracy may fall below the baseline's.")] = 0.02,
    synonyms: shared.SynonymsOption = None,
    seed: shared.SeedOption = 0,
    overwrite: shared.OverwriteOption = False,
    *,
    table: tables.LabelledTableFlags,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Attack a classifier with and without its defence, and write a report. After a kill, the same command resumes."""
    from mc2f.tables import read_synonyms

    if sum(map(bool, (bundle, source.classifier, url))) > 1 or (guide and not url):
        raise UserError("name one of --bundle, --classifier and --url; --guide goes with --url")
    attacking.require_report_extra()
    claim(ctx, "out", REPORT)
    gate = Gate.parse(min_accuracy, min_recall or (), baseline, tolerance)
    layout = table.options
    dataset = tables.load_dataset(data, layout, labelled=True)
    replays = {str(path): tables.load_dataset([path], layout, labelled=True) for path in replay or ()}
    swaps = read_synonyms(synonyms) if synonyms else None

    from mc2f.common.checkpoints import digest
    from mc2f.models.defender import Defender
    from mc2f.training.attacks.driver import Rules
    from mc2f.training.evaluation import procedure as evaluating
    from mc2f.training.evaluation.page import verdict
    from mc2f.training.evaluation.subject import Subject

    renames = shared.parse_label_map(source.label_map)
    if url:
        labels = sorted({renames.get(label, label) for label in dataset.labels or ()})
        subject = Subject.remote(url, guide, api_key, labels, dataset.texts[0])
    else:
        spec = model.spec(bundle, replace(source, label_map=None))
        subject = Subject.local(Defender.open(spec))
    design = evaluating.Design(
        suite,
        attack or (),
        Rules(max_changed if protocol is Protocol.CAPPED else 1.0, budget, seed),
        limit,
        attack_class or (),
        renames,
        digest(swaps) if swaps else None,
        {"masked language model": masked_lm, "sentence encoder": sentence_encoder},
        unseen,
    )
    attacks = attacking.open_attacks(swaps, masked_lm, sentence_encoder, model.device, model.runtime)
    report = evaluating.evaluate(subject, dataset, replays, attacks, design, gate, out, overwrite)
    echo(verdict(report))
    for line in (
        *(f"warning: {text}" for text in report["warnings"]),
        *(f"gate: {text}" for text in report["gate_failures"]),
    ):
        echo(line, err=True)
    echo(f"Wrote {out / 'report.html'}")
    if report["gate_failures"]:
        raise Exit(GATE_FAILED)
