"""Whether the classifier is safer with the defence: the verdict, by how much, its cost, and what to do next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from mc2f.training.evaluation.design import RULES_ONLY
from mc2f.training.evaluation.figures.attackers import QUERY_BUDGETS, strongest
from mc2f.training.evaluation.figures.shares import Json, sign
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED
from mc2f.training.reports.pages import percent, points

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot_tell"
ATTACKERS = {
    "nobody": "No attack",
    "person": "A person who never sees a score",
    "transfer": "Someone who reuses attacks on another model",
    **{f"queries_{queries}": f"A program with {queries:,} queries" for queries in QUERY_BUDGETS},
    "weights": "Someone with the weights",
    "all": "All these attacks together",
}
_HEADLINES = {
    "under_attack": "The classifier is {} with the defence.",
    "on_clean_text": "The defence makes more errors on clean text, and shows no sure gain under attack.",
    "within_chance": "The difference that the defence makes could be chance.",
    "both_zero": "Every attacked text fell, with the defence and without it.",
    "more_false_positives": "The defence catches more, but a lower threshold without it may do as well.",
    "costs_as_much": "The defence loses as much on clean text as it gains under attack.",
    "one_system": "Only one system was evaluated, so there is nothing to compare it with.",
}
_UNCHECKED = (
    "Nothing checked that the attacks keep the meaning. They were judged only by rules, which reject an antonym, a "
    "negation and another part of speech, so a swap that says something else still counts as a win."
)
_CHECKED = "A language model judged whether each swap keeps the meaning, and it errs both ways."
_NEARLY_ZERO = 0.005
_CHANGES = ("gained", "lost", "held")


def decide(report: Json) -> tuple[str, str]:
    """The verdict on a `report`, and its reason. It rests on the attacks that the judge accepts."""
    row, cost = strongest(report["attackers"])["valid"], report["clean_cost"]
    gain, clean = row["difference"], cost["accuracy"]["difference"]
    if gain is None:
        return CANNOT_TELL, "one_system"
    if sign(gain) < 0:
        return WORSE, "under_attack"
    if sign(gain) == 0:
        if sign(clean) < 0:
            return WORSE, "on_clean_text"
        return CANNOT_TELL, "both_zero" if row[UNDEFENDED]["value"] == row[DEFENDED]["value"] == 0 else "within_chance"
    # Giving a label to more innocent texts catches more attacks too, as a lower threshold would without any defence.
    fair_gains = [sign(each["now"]["attacked"]["difference"]) for each in report["tradeoffs"].values()]
    if cost["labels"] and sign(cost["innocent"]["difference"]) > 0 and max(fair_gains, default=0) <= 0:
        return CANNOT_TELL, "more_false_positives"
    if sign(clean) < 0 and -clean["value"] >= gain["value"]:
        return CANNOT_TELL, "costs_as_much"
    return BETTER, "under_attack"


@dataclass(frozen=True)
class Summary:
    """`checked` says how far the attacks are known to keep the meaning."""

    headline: str
    checked: str
    gain: str
    cost: str
    advice: list[str]

    @classmethod
    def of(cls, report: Json) -> Self:
        """The summary of a `report`."""
        verdict = report["verdict"]
        word = {BETTER: "Better", WORSE: "Worse"}.get(verdict, "Can't tell")
        reason = _HEADLINES[report["verdict_reason"]].format("safer" if verdict == BETTER else "less safe")
        checked = _UNCHECKED if report["judge"] == RULES_ONLY else _CHECKED
        gain, cost = " ".join(_gain(report)), " ".join(_cost(report))
        return cls(f"{word}. {reason}", checked, gain, cost, list(_advice(report)))

    def lines(self) -> list[str]:
        return [self.headline, self.checked, self.gain, self.cost, *(f"Next: {step}" for step in self.advice)]


def _both(row: Json) -> str:
    if not row["difference"]:
        return percent((row[DEFENDED] or row[UNDEFENDED])["value"])
    return f"{percent(row[DEFENDED]['value'])} with the defence and {percent(row[UNDEFENDED]['value'])} without"


def _change(row: Json) -> str:
    if not (change := row["difference"]):
        low, high = (row[DEFENDED] or row[UNDEFENDED])["value_interval"]
        return f" (with 95% confidence, {percent(low)} to {percent(high)})"
    low, high = map(points, change["interval"])
    return f": {points(change['value'])} points (with 95% confidence, {low} to {high})"


def _gain(report: Json) -> Iterator[str]:
    row, classes = strongest(report["attackers"]), report["design"]["attack_classes"]
    texts = f"{report['texts_attacked']:,} {' or '.join(classes)}{' ' * bool(classes)}texts"
    yield (
        f"Of {texts}, the share that stays right in the worst case, under all the attacks that the judge accepts, is "
        f"{_both(row['valid'])}{_change(row['valid'])}."
    )
    yield f"If those that it rejects count too, it is {_both(row['raw'])}."
    if minutes := report["design"]["minutes"]:
        valid = row["valid"]
        low, high = (
            valid["difference"]["interval"]
            if valid["difference"]
            else (valid[DEFENDED] or valid[UNDEFENDED])["value_interval"]
        )
        yield f"In the {minutes:g} minutes given, the interval narrowed to {100 * (high - low):.0f} points."


def _cost(report: Json) -> Iterator[str]:
    cost = report["clean_cost"]
    yield f"On {report['clean_texts']:,} clean texts, accuracy is {_both(cost['accuracy'])}{_change(cost['accuracy'])}."
    if change := cost["accuracy"]["difference"]:
        yield f"The defence broke {change['lost']:,} right answers and mended {change['gained']:,} wrong ones."
    if labels := cost["labels"]:
        innocent, names = cost["innocent"], " or ".join(map(repr, labels))
        shares = _both(innocent) + _change(innocent)
        yield f"Of {innocent['texts']:,} innocent texts, the share that gets {names} is {shares}."
    if report[DEFENDED]:
        yield f"It flags {percent(report[DEFENDED]['flagged_clean'])} of clean texts as looking attacked."


def _advice(report: Json) -> Iterator[str]:
    reason, subject = report["verdict_reason"], report["subject"]
    if reason == "one_system":
        yield "Drop --no-defence, or give --url a --guide, to compare the classifier with and without its defence."
    elif report["verdict"] == BETTER:
        broke = report["clean_cost"]["accuracy"]["difference"]["lost"]
        yield "Read the clean texts that it broke. " * bool(broke) + "Try it on live traffic with --on-flag observe."
    elif report["verdict"] == WORSE:
        yield "Do not deploy it as it is. See what it broke; --terms keeps your own words from being rewritten."
    elif reason == "more_false_positives":
        yield "Choose a threshold from the report's trade-off table, and evaluate again with --threshold."
    elif reason == "costs_as_much":
        yield "Read the clean texts that it broke, and keep your own words from being rewritten with --terms."
    elif reason == "both_zero":
        yield "Assume that the strongest attacker wins. Hide scores with --expose label, and limit callers' rates."
    else:
        yield _more_texts(report)
    helped = [
        ATTACKERS[name].lower()
        for name, row in report["attackers"].items()
        if name != "nobody" and sign(row["valid"]["difference"]) > 0
    ]
    if helped and reason in {"both_zero", "within_chance"}:
        yield f"Decide by who attacks you: it does help against {'; '.join(helped)}."
    if report["judge"] == RULES_ONLY:
        yield "Read the attacks that won, or evaluate again with a language model as the --judge, which is the default."
    if report[DEFENDED] and subject.get("fingerprint") and subject.get("fpr") is None:
        yield "This is the defence that needs no fitting. `mc2f defend` adds a detector and a purifier."
    if history := report["history"]:
        stopped = percent(history["one_name"]["value"])
        yield (
            f"Send `authors` with your requests. Then {stopped} of the blocked texts stay blocked or held "
            "under a search from one name. History cannot stop an attacker who searches a copy of the model."
        )
    if base := subject.get("trained_from"):
        yield f"Both systems have the bundle's trained weights. To see what training gained, evaluate {base} too."
    if not report["pairs"]:
        yield "If you have real evasions, replay them with --pairs. They say more than any attack here."


def _more_texts(report: Json) -> str:
    change, most = strongest(report["attackers"])["valid"]["difference"], report["texts_attackable"]
    is_spent, time = report["texts_attacked"] >= most, " and more --minutes" * bool(report["design"]["minutes"])
    rest = "Every text that can be attacked was" if is_spent else f"Attack all {most:,} texts with --limit {most}{time}"
    if abs(change["value"]) < _NEARLY_ZERO:
        cure = ". Label more" if is_spent else ""
        return f"{rest}{cure}, if a difference within that interval would matter to you."
    # The usual sample size for a paired test at the 5% level, with a power of 80%.
    variance = (change["gained"] + change["lost"]) / change["texts"] - change["value"] ** 2
    needed = 50 * math.ceil(max(7.85 * variance / change["value"] ** 2, 2 * change["texts"]) / 50)
    if needed <= most:
        return f"Attack more texts: about --limit {needed}{time} would settle a difference of this size."
    return f"{rest}. A difference of this size takes about {needed:,} texts to settle, so label {needed - most:,} more."


def enforcement_lines(report: Json) -> list[str]:
    """A `report` of what enforcing changes, in sentences. The first is the verdict."""
    answers, lines = report["answers"], []
    if answers:
        word = {BETTER: "Better", WORSE: "Worse"}.get(report["verdict"], "Can't tell")
        lines.append(
            f"{word}. Of {answers['texts']:,} reviewed texts, enforcing mends {answers['mended']:,} and breaks "
            f"{answers['broken']:,}{', which could be chance' * (report['verdict'] == CANNOT_TELL)}."
        )
    else:
        lines.append("Can't tell whether enforcing is better, since no text has a reviewed answer.")
    if report["texts"]:
        kind = "harmful label" if report["subject"]["harmful"] else "label"
        gained, lost, held = (f"{report[key]['count']:,} ({percent(report[key]['value'])})" for key in _CHANGES)
        lines.append(
            f"Of a fair sample of {report['texts']:,} texts, {gained} gain a {kind}, {lost} lose one, and {held} are "
            "held for review."
        )
    else:
        lines.append("There is no random sample of the traffic, so no rate can be given.")
    if cpu := report["cpu_ms_a_text"]:
        lines.append(f"A text takes {cpu[DEFENDED]:.1f} ms of CPU with the defence, and {cpu[UNDEFENDED]:.1f} without.")
    if report["errors"]:
        lines.append(f"The model failed on {report['errors']:,} texts, which are left out.")
    if unanswered := report["unanswered_changes"]:
        lines.append(
            f"Next: {unanswered:,} texts get other labels and have no answer. Read them in examples.jsonl, or answer "
            "them with `mc2f review` on the audit file and evaluate again."
        )
    return lines
