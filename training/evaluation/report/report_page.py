"""`report.html`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.ticker import PercentFormatter

from mc2f.training.evaluation.design import RULES_ONLY
from mc2f.training.evaluation.figures.history import PROBERS
from mc2f.training.evaluation.figures.shares import Json, sign
from mc2f.training.evaluation.report.conclusion import ATTACKERS, Summary
from mc2f.training.evaluation.report.examples import ShownAttacks
from mc2f.training.evaluation.suites import DEFENDED, MODES, UNDEFENDED
from mc2f.training.reports.pages import Picture, picture, render

SYSTEMS = {UNDEFENDED: "Without the defence", DEFENDED: "With the defence"}
# What each attack does, for a reader who has not met its name.
ATTACKS = {
    "unfiltered": "swaps words for any of their synonyms, one at a time",
    "textfooler": "swaps words for synonyms that keep the sentence similar",
    "textbugger": "mixes typos, look-alike signs and synonyms",
    "bert-attack": "swaps words for a language model's guesses",
    "bae": "swaps words for a language model's guesses that keep the sentence very similar",
    "pwws": "swaps the words that matter most for WordNet's synonyms",
    "deepwordbug": "puts a typo into each word that matters",
    "pso": "searches combinations of synonyms with a swarm of candidates",
    "genetic": "breeds combinations of synonyms",
    "unicode": "hides words with look-alike letters and invisible characters",
    "evasive": "misspells words in ways that mc2f's reader may not undo",
    "respelled": "swaps in synonyms, and misspells them too",
    "beam": "follows several chains of synonym swaps at once",
    "exhaustive": "tries every single synonym swap",
    "labels-only": "swaps synonyms at random, and sees only the label",
    "padding": "adds harmless sentences",
    "human": "respells, masks and pads as a person would, in five tries",
    "transfer": "reuses typos and synonyms that fool another model",
    "hotflip": "uses the model's weights to pick synonyms and misspellings",
    "pairs": "replays your own evasions",
}
_COLOURS = {UNDEFENDED: "C1", DEFENDED: "C0"}
_MOST_TRADEOFFS = 6


def report_page(report: Json, broken: Sequence[Json], attacks: ShownAttacks, examples: int) -> str:
    """The page of a `report`, with some `broken` clean texts, and some `attacks` of so many `examples`."""
    systems = {name: report[name] for name in SYSTEMS if report[name]}
    detectors = {name: figures for name, figures in (report["detector"] or {}).items() if figures}
    modes = {run["mode"] for system in systems.values() for run in system["attacks"]}
    apart = {run["attack"] for system in systems.values() for run in system["attacks"] if not run["in_worst_case"]}
    return render(
        "report.html",
        report=report,
        summary=Summary.of(report),
        systems=systems,
        titles=SYSTEMS,
        attackers=ATTACKERS,
        probers=PROBERS,
        has_model=report["judge"] != RULES_ONLY,
        sign=sign,
        detectors=detectors,
        pictures=dict(_pictures(report, detectors)),
        broken=broken,
        attacks=attacks,
        winners={name: texts for name, texts in attacks.winners.items() if name not in apart},
        does=ATTACKS,
        examples=examples,
        modes={mode: text for mode, text in MODES.items() if mode in modes},
    )


def _pictures(report: Json, detectors: Json) -> Iterator[tuple[str, Picture]]:
    yield "queries", picture(partial(_queries, report["by_queries"]))
    for label, figures in list(report["tradeoffs"].items())[:_MOST_TRADEOFFS]:
        yield f"tradeoff {label}", picture(partial(_tradeoff, figures["curves"]))
    for system, figures in detectors.items():
        yield f"roc {system}", picture(partial(_roc, figures["scores"]))
    if detectors:
        yield "scores", picture(partial(_histogram, list(detectors.values())[-1]["scores"]["mc2f"]["histogram"]))


def _queries(curves: Json, axes: Any) -> None:
    for system, curve in curves.items():
        for kind, line in (("valid", "o-"), ("raw", ":")):
            queries, shares = zip(*((point["queries"], point[kind]) for point in curve), strict=True)
            axes.plot(queries, shares, line, color=_COLOURS[system], markersize=3, label=f"{_short(system)}, {kind}")
    axes.set(xscale="log", xlabel="queries for each text and attack", ylabel="still right")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    _finish(axes)


def _tradeoff(curves: Json, axes: Any) -> None:
    for system, curve in curves.items():
        for kind, line in (("attacked", "-"), ("clean", ":")):
            style = {"color": _COLOURS[system], "drawstyle": "steps-post", "label": f"{_short(system)}, {kind}"}
            axes.plot(curve["false_positives"], curve[kind], line, **style)
    axes.set(xlim=(0, 0.3), xlabel="false positives", ylabel="recall")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _finish(axes)


def _roc(scores: Json, axes: Any) -> None:
    for name, score in scores.items():
        axes.plot(score["roc"]["false_positives"], score["roc"]["detected"], label=name)
    axes.set(xlabel="clean texts flagged", ylabel="attacks flagged")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _finish(axes)


def _histogram(bins: Json, axes: Any) -> None:
    for kind in ("clean", "attacked"):
        axes.stairs(bins[kind], bins["edges"], fill=True, alpha=0.6, label=kind)
    axes.set(xlabel="more suspicious \u2192", ylabel="share of texts")
    _finish(axes)


def _short(system: str) -> str:
    return SYSTEMS[system].split()[0].lower()


def _finish(axes: Any) -> None:
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.figure.legend(loc="outside lower center", ncols=2, columnspacing=1)
