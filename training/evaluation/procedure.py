"""One evaluation, from a subject and labelled texts to the files of its report."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.errors import UserError
from mc2f.common.kinds import REPORT
from mc2f.common.outputs import staged_folder
from mc2f.models.policy import class_names
from mc2f.tables import Dataset
from mc2f.training.attacks.catalogue import Attack, check_known
from mc2f.training.attacks.driver import Rules
from mc2f.training.attacks.goals import Reply
from mc2f.training.data.labels import Classes, check_better_than_chance, examples_of, existing_classes
from mc2f.training.data.splits import Example
from mc2f.training.evaluation import suites
from mc2f.training.evaluation.campaign import Campaign, Results
from mc2f.training.evaluation.detectors import detector_figures
from mc2f.training.evaluation.doubts import doubts, sample_doubts
from mc2f.training.evaluation.figures import Json, purification_figures, share, system_figures
from mc2f.training.evaluation.gate import Gate
from mc2f.training.evaluation.page import report_page
from mc2f.training.evaluation.subject import Subject, draw_sample
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED, Suite

REPORT_VERSION = 1
_CLEAN_TEXTS = 1000  # to set the detectors' thresholds


@dataclass(frozen=True)
class Design:
    """`table` is a hash of the synonym table if one was given, and `helpers` names the attacks' language models."""

    suite: Suite = Suite.QUICK
    attacks: Sequence[str] = ()
    rules: Rules = field(default_factory=Rules)
    limit: int = 200
    attack_classes: Sequence[str] = ()
    label_map: Mapping[str, str] = field(default_factory=dict)
    table: str | None = None
    helpers: Mapping[str, str] = field(default_factory=dict)
    unseen: bool = False


def evaluate(
    subject: Subject,
    data: Dataset,
    replays: Mapping[str, Dataset],
    attacks: Mapping[str, Attack],
    design: Design,
    gate: Gate,
    out: Path,
    overwrite: bool = False,
) -> Json:
    classes = existing_classes(data.labels or [], design.label_map, subject.labels)
    class_names(list(gate.recalls), classes.names)
    victims = [classes.names.index(name) for name in class_names(design.attack_classes, classes.names) or classes.names]
    sample, places, rest = draw_sample(
        _eligible(examples_of(data, classes), subject, design), design.limit, victims, design.rules.seed
    )
    names = _chosen(design, attacks, subject)
    setup = digest((sample, places, names, design.suite, design.rules, design.table, design.helpers))
    gate.check_comparable(setup)
    replayed = {name: examples_of(dataset, classes) for name, dataset in replays.items()}
    texts = [text for text, _ in sample]
    clean = {name: target.ask(texts) for name, target in subject.systems.items()}
    _check_labels(sample, next(iter(clean.values())), classes)
    with staged_folder(out, REPORT, overwrite=overwrite) as folder:
        checkpoints = Checkpoints(
            folder, digest((setup, subject.about, list(subject.systems))), discard_other=overwrite
        )
        campaign = Campaign(
            subject.systems, attacks, suites.plan(names, list(subject.systems), design.suite), design.rules
        )
        results = campaign.run([sample[place] for place in places], checkpoints)
        apart = [name for name in names if attacks[name].changes_meaning]
        trained_on = sum(map(subject.model.trained_on, texts)) if subject.model else 0
        warnings = list(sample_doubts(len(places), trained_on, design.table is not None))
        report: Json = {"format_version": REPORT_VERSION, "setup": setup, UNDEFENDED: None, DEFENDED: None}
        for name, target in subject.systems.items():
            own = {run: outcomes for run, outcomes in results.items() if run.system == name}
            report[name] = system_figures(sample, clean[name], places, own, classes.names, apart)
            warnings += doubts(name, report[name], clean[name], target.ask(texts[:50]), subject.about.get("fpr"))
        examples = list(_examples(results, sample, places, classes))
        others = [text for text, _ in rest[: max(0, _CLEAN_TEXTS - len(sample))]]
        report |= {
            "subject": subject.about,
            "labels": classes.names,
            "texts": len(sample),
            "texts_attacked": len(places),
            "design": asdict(design) | {"attacks": {name: attacks[name].departures.strip() for name in names}},
            "detector": _detection(subject, texts + others, results, places, apart),
            "purification": _purification(sample, places, clean.get(DEFENDED), results, classes),
            "replays": {name: _replay(subject, rows, texts + others) for name, rows in replayed.items()},
            "warnings": list(dict.fromkeys(warnings)),
        }
        report["gate_failures"] = list(gate.failures(report))
        (folder / "examples.jsonl").write_text("".join(f"{json.dumps(example)}\n" for example in examples), "utf-8")
        (folder / "report.html").write_text(report_page(report, examples), "utf-8")
        (folder / "report.json").write_text(json.dumps(report, indent=1, allow_nan=False) + "\n", "utf-8")
        checkpoints.clear()
    return report


def _eligible(examples: list[Example], subject: Subject, design: Design) -> list[Example]:
    if not design.unseen:
        return examples
    if not (subject.model and subject.model.bundle):
        raise UserError("--unseen needs a bundle, which knows what it was trained on; name one, or drop --unseen")
    if unseen := [example for example in examples if not subject.model.trained_on(example.text)]:
        return unseen
    raise UserError("the bundle was trained or calibrated on every one of these texts; give others")


def _chosen(design: Design, attacks: Mapping[str, Attack], subject: Subject) -> list[str]:
    check_known(design.attacks, attacks)
    # The scores of a server may be anything, so some search must do without them.
    blind = () if subject.model else (suites.LABELS_ONLY,)
    usual = attacks if design.suite is Suite.FULL else (*suites.QUICK_ATTACKS, *blind)
    return list(dict.fromkeys([suites.ALWAYS, *(design.attacks or usual)]))


def _check_labels(sample: Sequence[Example], replies: Sequence[Reply], classes: Classes) -> None:
    answered = [
        (label, reply.label) for (_, label), reply in zip(sample, replies, strict=True) if reply.label is not None
    ]
    if not answered:
        raise UserError("the classifier failed on every clean text; check it, or the server's log")
    truth, found = zip(*answered, strict=True)
    if len(answered) >= 30 and len(set(truth)) > 1:
        check_better_than_chance(truth, found, classes.names)


def _examples(results: Results, sample: Sequence[Example], places: Sequence[int], classes: Classes) -> Iterator[Json]:
    for run, outcomes in results.items():
        for place, outcome in zip(places, outcomes, strict=True):
            if outcome.status == "fooled" and outcome.reply.label is not None:
                yield asdict(run) | {
                    "original": sample[place].text,
                    "text": outcome.text,
                    "label": classes.names[sample[place].label],
                    "predicted_label": classes.names[outcome.reply.label],
                    "flagged": outcome.reply.flagged,
                    "queries": outcome.queries,
                    "words_changed": outcome.changed,
                }


def _detection(
    subject: Subject, clean: Sequence[str], results: Results, places: Sequence[int], apart: Sequence[str]
) -> Json | None:
    """Measured twice: on texts that fool the classifier alone, and on those that fool the defended system."""
    if DEFENDED not in subject.systems:
        return None
    figures = {}
    for system in subject.systems:
        live = (
            each
            for run, each in results.items()
            if (run.system, run.mode) == (system, suites.LIVE) and run.attack not in apart
        )
        wins = [
            (place, each.text)
            for outcomes in live
            for place, each in zip(places, outcomes, strict=True)
            if each.status == "fooled"
        ]
        figures[system] = _detect(subject, clean, wins)
    return figures


def _detect(subject: Subject, clean: Sequence[str], attacked: Sequence[tuple[int, str]]) -> Json | None:
    return detector_figures(subject.systems[DEFENDED], subject.systems.get(UNDEFENDED), subject.model, clean, attacked)


def _purification(
    sample: Sequence[Example], places: Sequence[int], clean: Sequence[Reply] | None, results: Results, classes: Classes
) -> Json | None:
    if clean is None:
        return None
    shown = {
        each.text: (sample[place].label, each.reply)
        for run, outcomes in results.items()
        for place, each in zip(places, outcomes, strict=True)
        if run.system == DEFENDED and each.text != sample[place].text
    }
    answers = {
        "clean": [(label, reply) for (_, label), reply in zip(sample, clean, strict=True)],
        "attacked": list(shown.values()),
    }
    return {name: purification_figures(pairs, classes.names) for name, pairs in answers.items()}


def _replay(subject: Subject, examples: Sequence[Example], clean: Sequence[str]) -> Json:
    """Somebody else's attacked texts: the accuracy on them, and the detection of those that fool the first system."""
    figures: Json = {"texts": len(examples), UNDEFENDED: None, DEFENDED: None, "detector": None}
    fooling = None
    for name, target in subject.systems.items():
        replies = target.ask([text for text, _ in examples])
        wrong = [text for (text, label), reply in zip(examples, replies, strict=True) if reply.label != label]
        figures[name] = share("accuracy", len(examples) - len(wrong), len(examples))
        fooling = wrong if fooling is None else fooling
    if DEFENDED in subject.systems:
        figures["detector"] = _detect(subject, clean, list(enumerate(fooling or ())))
    return figures
