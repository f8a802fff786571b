"""python -m benchmarks.figures: draw the figures of docs/measurements.md from the JSON files in benchmarks/results/."""

import json
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

RESULTS = Path(__file__).with_name("results")
DOCS = Path(__file__).parents[1] / "docs"

_DEFENDED, _OUR_OTHERS, _PEERS = "#1d4ed8", "#93b4f5", "#9ca3af"
_LOADS = {
    "requests of 32": "Requests of 32, texts a second",
    "single, 32 at once": "Single texts, texts a second",
    "one text, ms": "A lone text, ms (less is better)",
}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, which keeps the files small
    "svg.hashsalt": "mc2f",  # the same results give the same file
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def speed(results: dict[str, Any]) -> Figure:
    """Each server's median under each load, with the range of its rounds, from the `results` of `benchmarks.speed`."""
    loads = {title: results["figures"][load] for load, title in _LOADS.items()}
    servers = [name for name in next(iter(loads.values())) if all(name in load for load in loads.values())]
    colours = [_DEFENDED if name == "mc2f" else _OUR_OTHERS if name.startswith("mc2f") else _PEERS for name in servers]
    figure = Figure((9, 0.8 + 0.3 * len(servers)), layout="constrained")
    panels = figure.subplots(1, len(loads), sharey=True)
    for axes, (title, load) in zip(panels, loads.items(), strict=True):
        rounds = [load[name] for name in servers]
        middles = [median(each) for each in rounds]
        below, above = ([abs(end(each) - median(each)) for each in rounds] for end in (min, max))
        bars = axes.barh(servers, middles, xerr=[below, above], color=colours, error_kw={"linewidth": 0.8})
        axes.bar_label(bars, [f"{value:.{int(value < 100)}f}" for value in middles], padding=3)
        axes.set(title=title, xticks=[], xmargin=0.2)
        axes.spines["bottom"].set_visible(False)
    panels[0].invert_yaxis()
    return figure


def catches(results: dict[str, Any]) -> Figure:
    """Catches against false alarms for each kind of text, from the `results` of `benchmarks.human_evasions`."""
    curves = results["curves"]
    figure = Figure((9, 3.2), layout="constrained")
    (panels,) = figure.subplots(1, len(curves), sharey=True, squeeze=False)
    for axes, (kind, systems) in zip(panels, curves.items(), strict=True):
        for system, points in systems.items():
            axes.plot(*zip(*sorted(points), strict=True), label=system)
        axes.set(title=kind, xlim=0, ylim=(0, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color="#e5e7eb")
    panels[0].set_ylabel("Caught")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].legend(loc="lower right")
    figure.supxlabel("False alarms on honest texts", size="medium")
    return figure


# For each file of results, its drawing and the function that makes it.
DRAWINGS: dict[str, tuple[str, Callable[[dict[str, Any]], Figure]]] = {
    "speed.json": ("speed.svg", speed),
    "evasions.json": ("catches.svg", catches),
}


def main(results: Path = RESULTS, docs: Path = DOCS) -> None:
    """Draw into the folder `docs` each figure whose data is in the folder `results`."""
    for source, (target, draw) in DRAWINGS.items():
        if not (results / source).exists():
            print(f"{target} was not drawn, since there is no {results / source}")
            continue
        with matplotlib.rc_context(_STYLE):
            draw(json.loads((results / source).read_bytes())).savefig(docs / target, metadata={"Date": None})


if __name__ == "__main__":
    main()
