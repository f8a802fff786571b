"""`mc2f evaluate`."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags import attack as attacking
from mc2f.cli.flags import common as shared
from mc2f.cli.flags import table as tables
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.errors import UserError
from mc2f.common.imports import without_collection
from mc2f.common.kinds import REPORT
from mc2f.common.progress import say
from mc2f.models.options import Device, ModelSpec, TaskName
from mc2f.tables import Dataset, TableError, TableOptions, read_dataset
from mc2f.training.evaluation.gate import Baseline, Gate
from mc2f.training.evaluation.suites import Protocol, Suite

if TYPE_CHECKING:
    from mc2f.training.attacks.meaning.judge import Judge
    from mc2f.training.evaluation.enforcement import Comparison, Posts

GATE_FAILED = 3
_DEFAULT_LIMIT, _TRAFFIC_LIMIT = 200, 5000
_NEED_LABELS = ("minutes", "unseen", "attack", "attack_class", "replay", "pairs", "max_words")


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
    data: Annotated[
        list[Path],
        Argument(help="Labelled texts that the classifier never trained on, traffic, or an audit file."),
    ],
    out: Annotated[Path, Option(help="Folder for the report.")],
    bundle: shared.BundleOption = None,
    url: Annotated[str | None, Option(help="A running /classify of your own instead.")] = None,
    guide: Annotated[str | None, Option(metavar="URL", help="With --url: its bundle served with --no-defence.")] = None,
    api_key: Annotated[str | None, Option(envvar="MC2F_API_KEY", help="The server's key.")] = None,
    limit: Annotated[
        int | None,
        _attacking("Texts to attack, or to take from traffic.", min=1, show_default="200, or 5,000 of traffic"),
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
    no_labels: Annotated[
        bool, Option("--no-labels", help="Take the texts as traffic, whatever their columns.")
    ] = False,
    answers: Annotated[
        list[Path] | None,
        Option(help="A review's answers on that traffic. Repeatable.", show_default="those beside an audit file"),
    ] = None,
    model_name: shared.ModelNameOption = None,
    *,
    gate: GateFlags,
    table: tables.LabelledTableFlags,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Attack a classifier with and without its defence, and write a report. After a kill, the same command resumes.

    On texts without labels, or on an audit file, report what enforcing the defence would change.
    """
    from mc2f.tables import read_synonyms
    from mc2f.tables.audit import is_audit_file

    started = time.monotonic()
    if sum(map(bool, (bundle, source.classifier, url))) > 1 or (guide and not url):
        raise UserError("name one of --bundle, --classifier and --url; --guide goes with --url")
    if minutes and gate.baseline:
        raise UserError("--minutes attacks as many texts as fit, and a --baseline needs the same ones; use --limit")
    attacking.require_report_extra()
    claim(ctx, "out", REPORT)
    limits, layout = gate.parse(), table.options
    several = True if source.task is TaskName.MULTI_LABEL else None
    audits = list(filter(is_audit_file, data))
    if audits and audits != data:
        raise UserError("audit files and tables are evaluated apart; name one kind, and a review's file with --answers")
    gated = limits != Gate(tolerance=limits.tolerance)
    attacks_asked = gated or any(ctx.params[name] for name in _NEED_LABELS)
    if (audits or no_labels) and attacks_asked:
        raise UserError("attacks and gates need labels, and this is traffic; drop those flags, or give labelled texts")
    if no_labels and not audits:
        dataset: Dataset | None = tables.load_dataset(data, layout, labelled=False)
    else:
        dataset = None if audits else _read(data, layout, several, needs_labels=attacks_asked)
    if dataset is None or not (dataset.labels or dataset.label_sets):
        compared = _comparison(url, guide, api_key, model.spec(bundle, source))
        posts = _posts(compared, dataset.texts if dataset else [], audits, answers, model_name, limit, seed)
        _report_enforcement(compared, posts, out, overwrite)
        return
    if answers:
        raise UserError("--answers goes with traffic that has no labels, and these texts have some; add --no-labels")
    replays = {
        str(path): tables.load_dataset([path], layout, labelled=True, multi_label=several) for path in replay or ()
    }
    # A file of pairs has columns of its own, so the flags that describe the data's do not apply to it.
    own = replace(layout, text_column=None, label_column=None, header=True, format=None)
    evasions = {
        str(path): tables.load_dataset([path], own, labelled=None, extra_columns=["original"]) for path in pairs or ()
    }
    swaps = read_synonyms(synonyms) if synonyms else None

    with without_collection():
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


def _read(data: list[Path], layout: TableOptions, several: bool | None, *, needs_labels: bool) -> Dataset:
    """The texts of `data` with their labels, or without if no column can be taken for them."""
    try:
        return tables.load_dataset(data, layout, labelled=True, multi_label=several)
    except TableError as error:
        if needs_labels or layout.label_columns or Path("-") in data:
            raise
        if (dataset := read_dataset(data, layout, labelled=None)).labels or dataset.label_sets:
            raise
        if "several columns" in str(error):
            raise TableError(f"{error}; or pass --no-labels if this is traffic") from None
        say("\n".join([*dataset.notes, f"The texts are taken as traffic without labels ({error})."]))
        return dataset


def _comparison(url: str | None, guide: str | None, key: str | None, spec: ModelSpec) -> "Comparison":
    from mc2f.models.defender import Defender
    from mc2f.training.evaluation.enforcement import Comparison
    from mc2f.training.evaluation.remote import RemoteTarget

    if url:
        return Comparison.of_server(RemoteTarget(url, key, ()), RemoteTarget(guide, key, ()) if guide else None)
    if not spec.defence:
        raise UserError("texts without labels show what the defence changes; drop --no-defence")
    return Comparison.of(Defender.open(spec))


def _posts(
    compared: "Comparison",
    texts: list[str],
    audits: list[Path],
    answers: list[Path] | None,
    model_name: str | None,
    limit: int | None,
    seed: int,
) -> "Posts":
    from mc2f.tables.audit import answer_paths, read_model
    from mc2f.training.data.corrections import latest, read_reviews
    from mc2f.training.evaluation.enforcement import Posts

    models = [read_model(path, model_name) for path in audits]
    for served in models:
        compared.check_served(served)
    files = answers or [path for audit in audits for path in answer_paths(audit) if path.stat().st_size]
    reviewed = latest(read_reviews(files, model_name, multi_label=not compared.exclusive))
    if not audits:
        return Posts.of_table(texts, reviewed, limit or _TRAFFIC_LIMIT, seed)
    return Posts.of_audit(
        [each for served in models for each in served.records], reviewed, limit or _TRAFFIC_LIMIT, seed
    )


def _report_enforcement(compared: "Comparison", posts: "Posts", out: Path, overwrite: bool) -> None:
    from mc2f.training.evaluation.enforcement import report_enforcement
    from mc2f.training.evaluation.report.conclusion import enforcement_lines

    echo("\n".join(enforcement_lines(report_enforcement(compared, posts, out, overwrite=overwrite))))
    echo(f"Wrote {out / 'report.html'}")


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
