"""`report.html`."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, zip_longest

import regex
from matplotlib.ticker import PercentFormatter

from mc2f.training.evaluation.figures import Json
from mc2f.training.evaluation.suites import DEFENDED, MODES, UNDEFENDED
from mc2f.training.reports.pages import percent, plot, render

_SHOWN_EXAMPLES = 24
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cc}--\s]", regex.V1)


def verdict(report: Json) -> str:
    """The result in plain words."""
    bare, defended = report[UNDEFENDED], report[DEFENDED]
    system = defended or bare
    said = (
        f"{'With its defence, the' if defended else 'The'} classifier is right on {percent(system['clean'])} of clean "
        f"texts, and on {percent(system['worst_case'])} in the worst case over these attacks."
    )
    attacked = {name.casefold() for name in report["design"]["attack_classes"]}
    for name, row in system["by_class"].items():
        if name.casefold() in attacked:
            clean, worst = (percent(row[case]["recall"]) for case in ("clean", "worst_case"))
            said += f" The class {name!r} was attacked, and its recall goes from {clean} to {worst}."
    if not (bare and defended):
        return said
    (low, high), (bare_low, bare_high) = defended["worst_case_interval"], bare["worst_case_interval"]
    effect = (
        "helps" if low > bare_high else "does harm" if high < bare_low else "makes a difference within the intervals"
    )
    without = f"Without the defence, the overall figures are {percent(bare['clean'])} and {percent(bare['worst_case'])}"
    return f"{said} {without}: the defence {effect}."


def report_page(report: Json, examples: Sequence[Json]) -> str:
    systems = {name: report[name] for name in (UNDEFENDED, DEFENDED) if report[name]}
    detectors = {name: figures for name, figures in (report["detector"] or {}).items() if figures}
    shown = [example | _marked(example["original"], example["text"]) for example in _varied(examples)]
    return render(
        "report.html",
        report=report,
        verdict=verdict(report),
        systems=systems,
        detectors=detectors,
        images=_plots(systems, detectors),
        examples=shown,
        total_examples=len(examples),
        modes={
            mode: text
            for mode, text in MODES.items()
            if any(run["mode"] == mode for s in systems.values() for run in s["attacks"])
        },
    )


def _plots(systems: Json, detectors: Json) -> dict[str, str]:
    images: dict[str, str] = {}
    with plot(images, "budget", 1) as (axes,):
        for name, system in systems.items():
            axes.plot(
                *zip(*((point["queries"], point["accuracy"]) for point in system["by_budget"]), strict=True),
                "o-",
                label=name,
            )
        axes.set(xscale="log", ylim=(0, 1.02), xlabel="queries allowed for each text and attack", ylabel="still right")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    if not detectors:
        return images
    with plot(images, "roc", len(detectors)) as row:
        for axes, (system, figures) in zip(row, detectors.items(), strict=True):
            for name, score in figures["scores"].items():
                axes.plot(score["roc"]["false_positives"], score["roc"]["detected"], label=name)
            axes.set(
                title=f"texts that fool the {system} system", xlabel="clean texts flagged", ylabel="attacks flagged"
            )
            axes.legend()
    scores = list(detectors.values())[-1]["scores"]
    with plot(images, "scores", len(scores)) as row:
        for axes, (name, score) in zip(row, scores.items(), strict=True):
            for kind, colour in (("clean", "tab:gray"), ("attacked", "tab:red")):
                bins = score["histogram"]
                axes.stairs(bins[kind], bins["edges"], fill=True, alpha=0.5, label=kind, color=colour)
            axes.set(title=name, xlabel="more suspicious \u2192", ylabel="share of texts")
            axes.legend()
    return images


def _varied(examples: Sequence[Json]) -> list[Json]:
    """A few from every attack, the defended system's first, and no original twice."""
    kinds: dict[tuple[str, str], list[Json]] = {}
    for example in sorted(
        examples, key=lambda example: (example["system"] != DEFENDED, len(example["original"]) > 600)
    ):
        kinds.setdefault((example["system"], example["attack"]), []).append(example)
    chosen: dict[str, Json] = {}
    for example in filter(None, chain.from_iterable(zip_longest(*kinds.values()))):
        chosen.setdefault(example["original"], example)
    return list(chosen.values())[:_SHOWN_EXAMPLES]


def _marked(original: str, text: str) -> Json:
    """Both texts as (words, changed) pieces, with invisible characters spelled out."""
    old, new = (
        [_INVISIBLE.sub(lambda m: f"<U+{ord(m[0]):04X}>", word) for word in each.split()] for each in (original, text)
    )
    steps = SequenceMatcher(None, old, new).get_opcodes()

    def pieces(words: list[str], side: int) -> Iterator[tuple[str, bool]]:
        for kind, *ends in steps:
            if part := words[ends[side] : ends[side + 1]]:
                yield " ".join(part), kind != "equal"

    return {"before": list(pieces(old, 0)), "after": list(pieces(new, 2))}
