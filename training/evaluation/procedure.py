"""One evaluation, from a subject and labelled texts to the files of its report."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from statistics import fmean

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.errors import UserError
from mc2f.common.kinds import REPORT
from mc2f.common.outputs import staged_folder, write_whole
from mc2f.common.progress import progress
from mc2f.models.policy import class_names
from mc2f.models.verdict import Action
from mc2f.training.attacks.driver import blind_tries
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.meaning.judge import Judge
from mc2f.training.attacks.meaning.word_rules import by_rules
from mc2f.training.attacks.search_space import Attack, Knowledge
from mc2f.training.attacks.surrogate import Surrogate
from mc2f.training.attacks.targets import Remembering
from mc2f.training.data.splits import Labelled
from mc2f.training.evaluation import suites
from mc2f.training.evaluation.campaign import STATE_VERSION, Campaign
from mc2f.training.evaluation.design import Design, Files
from mc2f.training.evaluation.figures.attackers import attacker_figures, query_curves
from mc2f.training.evaluation.figures.cost import cost_figures
from mc2f.training.evaluation.figures.detectors import detection_figures
from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.history import history_figures
from mc2f.training.evaluation.figures.replays import Pairs, replay_figures
from mc2f.training.evaluation.figures.screen import screen_figures
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.figures.systems import purification_figures, system_figures
from mc2f.training.evaluation.figures.tradeoff import tradeoff_figures
from mc2f.training.evaluation.figures.warning_signs import sample_warnings, system_warnings
from mc2f.training.evaluation.gate import Baseline, Gate
from mc2f.training.evaluation.labelling import Labelling, labels_in
from mc2f.training.evaluation.report.conclusion import decide
from mc2f.training.evaluation.report.examples import broken_texts, example_lines, shown_attacks
from mc2f.training.evaluation.report.report_page import report_page
from mc2f.training.evaluation.sample import Sample
from mc2f.training.evaluation.subject import Subject
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED

REPORT_VERSION = 1
_DETECTOR_TEXTS = 1000  # clean ones, to set the detectors' thresholds
_ASKED_AGAIN = 50
_CLEAN_AT_ONCE = 128
# The parts of --minutes by which the clean texts, the attacks, and the probes of history must be done.
_CLEAN_PART, _ATTACKS_PART, _HISTORY_PART = 0.35, 0.85, 0.95


def evaluate(
    subject: Subject,
    files: Files,
    attacks: dict[str, Attack],
    judge: Judge,
    design: Design,
    gate: Gate,
    out: Path,
    *,
    overwrite: bool = False,
    started: float | None = None,
) -> Json:
    """Attack a subject, write the report, and give the content of `report.json`.

    Args:
        subject: The systems to compare.
        files: The texts.
        attacks: The catalogue from which the design chooses.
        judge: It says which wins keep the meaning.
        design: What to run.
        gate: The limits that the figures are tested against.
        out: The report's folder.
        overwrite: Whether an earlier report there may be replaced.
        started: The `time.monotonic` from which the design's minutes count, if not now.
    """
    started, seconds = started or time.monotonic(), 60 * (design.minutes or math.inf)
    labelling = Labelling.match(labels_in(files.data), design.label_map, subject.labels, subject.exclusive)
    whole, subject = subject, subject.scoring(labelling.scored)
    class_names(gate.classes, labelling.names)
    victims = [labelling.names.index(name) for name in class_names(design.attack_classes, labelling.names)]
    texts = _eligible(labelling.read(files.data), subject, design)
    attackable = Sample.draw(_short(texts, design.max_words), None, victims or labelling.scored, design.rules.seed)
    sample = attackable.first(design.limit or len(attackable.places))
    names = design.chosen(attacks, subject.gradients is not None)
    gate.check_possible(design.setup(sample, names), design.judge, len(subject.systems))
    replays = {name: labelling.read(data) for name, data in files.replays.items()}
    pairs = {name: Pairs(name, data, labelling) for name, data in files.pairs.items()}

    remembering = replace(subject, systems={name: Remembering(target) for name, target in subject.systems.items()})
    shuffled = Random(design.rules.seed).sample(texts, len(texts))
    replies: dict[str, dict[str, Reply]] = {name: {} for name in subject.systems}
    clean = shuffled[: _classify(remembering, shuffled, replies, started + _CLEAN_PART * seconds)]
    labelling.check(clean, [next(iter(replies.values()))[text] for text, _ in clean])
    knowledge = Knowledge(Surrogate(*zip(*shuffled, strict=True)).weigh)
    runs = suites.plan(names, list(subject.systems), design.suite, fitted=subject.fitted, screened=bool(subject.screen))
    thrifty = suites.thrifty(runs, design.suite, design.attacks)
    campaign = Campaign(subject, attacks, runs, design.rules, knowledge, judge, thrifty)
    with staged_folder(out, REPORT, overwrite=overwrite) as folder:
        job = digest((design.setup(sample, names), subject.about, runs, design.judge, texts))
        checkpoints = Checkpoints(folder, job, version=STATE_VERSION, discard_other=overwrite)
        results = campaign.run(sample.attacked, checkpoints, started + _ATTACKS_PART * seconds)
        sample = sample.first(len(results[runs[0]]))
        _classify(remembering, sample.texts, replies)
        apart = {run.attack for run in runs if attacks[run.attack].changes_meaning}
        found = Findings(labelling, clean, sample, replies, results, apart)
        others = list(dict.fromkeys(text for text, _ in [*sample.texts, *clean]))[
            : max(_DETECTOR_TEXTS, len(sample.texts))
        ]
        replayed = {name: each.replay(whole) for name, each in pairs.items()}
        report = {
            "format_version": REPORT_VERSION,
            "setup": design.setup(sample, names),
            "subject": subject.about,
            "judge": design.judge,
            "design": asdict(design) | {"attacks": {name: attacks[name].departures.strip() for name in names}},
            **_figures(remembering, found, campaign, victims, others),
            "texts_attackable": len(attackable.places),
            "history": _history(whole, found, campaign, started + _HISTORY_PART * seconds),
            "screen": subject.screen and screen_figures(found, subject.screen.full_depth, _harmful(subject, found)),
            "replays": {name: replay_figures(remembering, each, others) for name, each in replays.items()},
            "pairs": {name: figures for name, (figures, _) in replayed.items()},
        }
        report["verdict"], report["verdict_reason"] = decide(report)
        report["warnings"] = list(dict.fromkeys(_warnings(subject, found, report, design, len(texts))))
        checks = list(gate.checks(report, _comparable(found, gate.baseline)))
        report["gate_failures"] = [text for passed, text in checks if not passed]
        report["gate_passes"] = [text for passed, text in checks if passed]
        lines = [*example_lines(found), *(line for _, own in replayed.values() for line in own)]
        page = report_page(report, broken_texts(found, subject), shown_attacks(lines, whole, labelling), len(lines))
        write_whole(folder / "examples.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
        write_whole(folder / "report.html", page)
        write_whole(folder / "report.json", json.dumps(report, indent=1, allow_nan=False) + "\n")
        checkpoints.clear()
    return report


def _eligible(texts: list[Labelled], subject: Subject, design: Design) -> list[Labelled]:
    if not design.unseen:
        return texts
    if not (subject.defender and subject.defender.bundle):
        raise UserError("--unseen needs a bundle, which knows what it was trained on; name one, or drop --unseen")
    if unseen := [each for each in texts if not subject.defender.trained_on(each.text)]:
        return unseen
    raise UserError("the bundle was trained or calibrated on every one of these texts; give others")


def _short(texts: list[Labelled], words: int | None) -> list[Labelled]:
    if short := [each for each in texts if words is None or len(each.text.split()) <= words]:
        return short
    raise UserError(f"no text has at most {words} words; raise --max-words")


def _classify(
    subject: Subject, texts: Sequence[Labelled], replies: dict[str, dict[str, Reply]], deadline: float = math.inf
) -> int:
    """Add each system's replies to clean texts, until the texts or the time run out. Gives the number done."""
    with progress("Classifying the clean texts", len(texts)) as advance:
        for first in range(0, len(texts), _CLEAN_AT_ONCE):
            if first and time.monotonic() > deadline:
                return first
            part = [text for text, _ in texts[first : first + _CLEAN_AT_ONCE]]
            for name, target in subject.systems.items():
                replies[name].update(zip(part, target.ask(part), strict=True))
            advance(len(part))
    return len(texts)


def _figures(subject: Subject, found: Findings, campaign: Campaign, victims: list[int], others: list[str]) -> Json:
    labelling, defended = found.labelling, DEFENDED in subject.systems
    # The labels that the operator wants to catch. If every text has one of them, none is innocent.
    watched = _harmful(subject, found) or victims or ([] if labelling.exclusive else list(labelling.scored))
    watched = watched if any(set(watched).isdisjoint(labels) for _, labels in found.clean) else []

    def tradeoff(label: int) -> Json | None:
        attacked = [example for example in found.sample.attacked if example.label == label]
        tries = blind_tries(campaign.attacks[suites.HUMAN], attacked, campaign.rules, campaign.knowledge)
        versions = [
            [text, *(each.text for each in drafts if all(by_rules(each.word(at), word) for at, word in each.swaps))]
            for (text, _), drafts in zip(attacked, tries, strict=True)
        ]
        return tradeoff_figures(found, label, subject.systems, versions)

    return {
        UNDEFENDED: None,
        DEFENDED: None,
        **{name: system_figures(found, name) for name in subject.systems},
        "labels": [labelling.names[label] for label in labelling.scored],
        "clean_texts": len(found.clean),
        "texts": len(found.sample.texts),
        "texts_attacked": len(found.sample.places),
        "attackers": attacker_figures(found, campaign.rules.budget),
        "by_queries": query_curves(found),
        "clean_cost": cost_figures(found, watched),
        "tradeoffs": {labelling.names[label]: figures for label in watched if (figures := tradeoff(label))},
        "detector": detection_figures(subject, found, others) if defended else None,
        "purification": purification_figures(found) if defended and labelling.exclusive and subject.fitted else None,
    }


def _harmful(subject: Subject, found: Findings) -> list[int]:
    return [label for label in subject.harmful if label in found.labelling.scored]


def _history(subject: Subject, found: Findings, campaign: Campaign, deadline: float) -> Json | None:
    """The attacker follows the score of a blocked text's strongest label."""
    if not (subject.forum and subject.harmful):
        return None
    replies = ((text, found.replies[DEFENDED][text]) for text, _ in found.sample.attacked)
    blocked = [(text, reply.given[0]) for text, reply in replies if reply.action == Action.BLOCK and reply.given]
    return history_figures(subject.forum, campaign.attacks[suites.ALWAYS], campaign.rules, blocked, deadline)


def _warnings(subject: Subject, found: Findings, report: Json, design: Design, rows: int) -> Iterator[str]:
    trained_on = sum(subject.defender.trained_on(text) for text, _ in found.clean) if subject.defender else 0
    yield from sample_warnings(len(found.sample.places), len(found.clean), trained_on, design.table is not None)
    if design.max_words:
        yield f"Only texts of up to {design.max_words} words were attacked. A longer one offers more words to change."
    if len(found.clean) < rows:
        yield f"The time allowed clean figures on {len(found.clean):,} of the {rows:,} texts, drawn at random."
    texts = [text for text, _ in found.sample.texts]
    for name, replies in found.replies.items():
        again = subject.afresh(name).ask(texts[:_ASKED_AGAIN])
        yield from system_warnings(
            name, report[name], [replies[text] for text in texts], again, subject.about.get("fpr")
        )


def _comparable(found: Findings, baseline: Baseline | None) -> dict[str, float]:
    """The figures as the baseline measured them. A report without a judge also took its clean figure on the sample."""
    if baseline is None:
        return {}
    system = list(found.replies)[-1]
    figures = {"clean": fmean(found.right(system, found.clean if baseline.judge else found.sample.texts))}
    for name, valid in (("worst_case", False), ("valid_worst_case", True)):
        falls = found.falls(system, valid, lambda run: run.attack in baseline.attacks)
        figures[name] = fmean(found.standing(system, falls))
    return figures
