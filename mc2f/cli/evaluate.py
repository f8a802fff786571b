"""`mc2f evaluate`."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option, echo

from mc2f.cli.flags import attack as attacking
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.cli.outputs import claim
from mc2f.common.errors import UserError
from mc2f.common.kinds import REPORT
from mc2f.models.options import Device, TaskName
from mc2f.training.evaluation.gate import Baseline, Gate
from mc2f.training.evaluation.suites import Protocol, Suite

if TYPE_CHECKING:
    from mc2f.training.attacks.meaning.judge import Judge

GATE_FAILED = 3
_DEFAULT_LIMIT = 200


def _attacking(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel=attacking.PANEL, **more)


def _gate(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel=f"Release gate (exit status {GATE_FAILED})", **more)


def _by_class(help: str) -> Any:
    return _gate(f"{help} Repeatable.", metavar="CLASS=F")


@dataclass(frozen=True)
class GateFlags:
    min_accuracy: Annotated[float | None, _gate("Least worst-case accuracy, as a fraction.")] = None
    min_recall: Annotated[list[str] | None, _by_class("Least worst-case recall.")] = None
    min_valid_accuracy: Annotated[float | None, _gate("Least accuracy under the attacks that keep the meaning.")] = None
    min_valid_recall: Annotated[list[str] | None, _by_class("Least recall under those attacks.")] = None
    max_clean_cost: Annotated[float | None, _gate("Most clean accuracy that the defence may cost.")] = None
    max_false_positives: Annotated[list[str] | None, _by_class("Most of the other texts that may get a label.")] = None
    baseline: Annotated[Path | None, _gate("An earlier report, made with the same options.")] = None
    tolerance: Annotated[float, _gate("How far accuracy may fall below the baseline's.")] = 0.02

    def parse(self) -> Gate:
        return Gate(
            self.min_accuracy,
            shared.parse_fractions(self.min_recall, "--min-recall"),
            self.min_valid_accuracy,
            shared.parse_fractions(self.min_valid_recall, "--min-valid-recall"),
            self.max_clean_cost,
            shared.parse_fractions(self.max_false_positives, "--max-false-positives"),
            Baseline.read(self.baseline) if self.baseline else None,
            self.tolerance,
        )


@with_groups()
def evaluate(
    ctx: Context,
    data: Annotated[list[Path], Argument(help="Labelled texts that the classifier never trained on.")],
    out: Annotated[Path, Option(help="Folder for the report.")],
    bundle: shared.BundleOption = None,
    url: Annotated[str | None, Option(help="A running /classify of your own instead.")] = None,
    guide: Annotated[str | None, Option(metavar="URL", help="With --url: its bundle served with --no-defence.")] = None,
    api_key: Annotated[str | None, Option(envvar="MC2F_API_KEY", help="The server's key.")] = None,
    limit: Annotated[
        int | None,
        _attacking("Texts to attack, as a stratified sample.", min=1, show_default="200, or as --minutes allow"),
    ] = None,
    minutes: Annotated[float | None, _attacking("Attack as many texts as fit into this time.", min=0.01)] = None,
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
    pairs: Annotated[
        list[Path] | None,
        _attacking("Real evasions, in the columns original and text; labels are optional. Repeatable."),
    ] = None,
    protocol: attacking.ProtocolOption = Protocol.CAPPED,
    max_changed: attacking.MaxChangedOption = 0.15,
    budget: attacking.BudgetOption = 2000,
    masked_lm: attacking.MaskedLmOption = attacking.MASKED_LM,
    sentence_encoder: attacking.SentenceEncoderOption = attacking.SENTENCE_ENCODER,
    judge: Annotated[
        str | None,
        _attacking(
            "The entailment model that judges whether an attack keeps the meaning, or `rules` for none.",
            metavar="ID_OR_PATH",
            envvar="MC2F_JUDGE",
            show_default=attacking.JUDGE,
        ),
    ] = None,
    synonyms: shared.SynonymsOption = None,
    seed: shared.SeedOption = 0,
    overwrite: shared.OverwriteOption = False,
    max_words: Annotated[int | None, _attacking("Attack no longer text; long ones cost far more.", min=1)] = None,
    *,
    gate: GateFlags,
    table: tables.LabelledTableFlags,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Attack a classifier with and without its defence, and write a report. After a kill, the same command resumes."""
    from mc2f.tables import read_synonyms

    started = time.monotonic()
    if sum(map(bool, (bundle, source.classifier, url))) > 1 or (guide and not url):
        raise UserError("name one of --bundle, --classifier and --url; --guide goes with --url")
    if minutes and gate.baseline:
        raise UserError("--minutes attacks as many texts as fit, and a --baseline needs the same ones; use --limit")
    attacking.require_report_extra()
    claim(ctx, "out", REPORT)
    limits, layout = gate.parse(), table.options
    several = True if source.task is TaskName.MULTI_LABEL else None
    dataset = tables.load_dataset(data, layout, labelled=True, multi_label=several)
    replays = {
        str(path): tables.load_dataset([path], layout, labelled=True, multi_label=several) for path in replay or ()
    }
    # A file of pairs has columns of its own, so the flags that describe the data's do not apply to it.
    own = replace(layout, text_column=None, label_column=None, header=True, format=None)
    evasions = {
        str(path): tables.load_dataset([path], own, labelled=None, extra_columns=["original"]) for path in pairs or ()
    }
    swaps = read_synonyms(synonyms) if synonyms else None

    from mc2f.common.checkpoints import digest
    from mc2f.training.attacks.driver import Rules
    from mc2f.training.evaluation import procedure
    from mc2f.training.evaluation.design import Design, Files
    from mc2f.training.evaluation.labelling import labels_in, split_label_map
    from mc2f.training.evaluation.subject import Subject

    label_map, names = shared.parse_label_map(source.label_map), dict[str, str]()
    if source.classifier:
        label_map, names = split_label_map(label_map, labels_in(dataset))
    if url:
        labels = sorted({label_map.get(label, label) for label in labels_in(dataset)})
        subject = Subject.remote(url, guide, api_key, labels, dataset.texts[0], source.task)
    else:
        subject = Subject.local(replace(model.spec(bundle, replace(source, label_map=None)), label_map=names))
    if not label_map:
        dataset = attacking.read_for(subject, dataset, data, layout)
    judge, meaning = _open_judge(judge, model.device, limits)
    design = Design(
        suite,
        attack or (),
        Rules(max_changed if protocol is Protocol.CAPPED else 1.0, budget, seed),
        limit or (None if minutes else _DEFAULT_LIMIT),
        attack_class or (),
        label_map,
        digest(swaps) if swaps else None,
        {"masked language model": masked_lm, "sentence encoder": sentence_encoder},
        unseen,
        judge,
        minutes,
        max_words,
    )
    attacks = attacking.open_attacks(swaps, masked_lm, sentence_encoder, model.device, model.runtime)
    files = Files(dataset, replays, evasions)
    _tell(
        procedure.evaluate(subject, files, attacks, meaning, design, limits, out, overwrite=overwrite, started=started),
        out,
    )


def _open_judge(source: str | None, device: Device, gate: Gate) -> "tuple[str, Judge]":
    """The judge and its name. Without a network the default one has its rules alone, unless the gate rests on it."""
    from mc2f.training.evaluation.design import RULES_ONLY

    try:
        return source or attacking.JUDGE, attacking.open_judge(source or attacking.JUDGE, device)
    except UserError as error:
        if source or gate.needs_judge:
            raise
        echo(f"warning: the judge of meaning has only its rules, since {error}", err=True)
        return RULES_ONLY, attacking.open_judge(RULES_ONLY, device)


def _tell(report: dict[str, Any], out: Path) -> None:
    from mc2f.training.evaluation.report.conclusion import Summary

    echo("\n".join(Summary.of(report).lines()))
    for warning in report["warnings"]:
        echo(f"warning: {warning}", err=True)
    for failure in report["gate_failures"]:
        echo(f"gate: {failure}", err=True)
    if report["gate_passes"] and not report["gate_failures"]:
        echo(f"The release gate passes: {'; '.join(report['gate_passes'])}.")
    echo(f"Wrote {out / 'report.html'}")
    if report["gate_failures"]:
        raise Exit(GATE_FAILED)
