"""python -m benchmarks.robustness OUT [--reviews FILE] [--comments FILE]: the table of attackers in the docs.

It runs `mc2f evaluate` for each model whose file is named, into a folder under OUT, and prints the columns of all the
reports that are there. A finished report is kept, and a killed run resumes.
"""

import json
import resource
import subprocess
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.report.conclusion import ATTACKERS

PLAIN = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"  # the shipped bundle was hardened from it
TOXIC = "unitary/toxic-bert"


class Model(StrEnum):
    SHIPPED = "shipped"
    PLAIN = "plain"
    TOXIC = "toxic"


COLUMNS = {
    "Plain DistilBERT": (Model.PLAIN, "undefended"),
    "Shipped bundle": (Model.SHIPPED, "defended"),
    "Plain toxic-bert": (Model.TOXIC, "undefended"),
    "toxic-bert, defended": (Model.TOXIC, "defended"),
}


def evaluate(data: Path, out: Path, *options: object) -> None:
    def clocks() -> tuple[float, float]:
        return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command, before = [sys.executable, "-m", "mc2f", "evaluate", data, "--out", out, *options], clocks()
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    wall, cpu = (now - then for now, then in zip(clocks(), before, strict=True))
    print(f"{out.name} took {wall:.0f} s, and {cpu:.0f} s of CPU time.")


def _cell(row: Json | None, system: str, intervals: bool) -> str:
    if row is None:
        return "\u2013"
    valid, raw = (row[kind][system] for kind in ("valid", "raw"))
    reach = " [{:.0f}\u2013{:.0f}]".format(*(100 * end for end in valid["value_interval"])) if intervals else ""
    return f"{100 * valid['value']:.1f}{reach} ({100 * raw['value']:.1f})"


def print_table(reports: dict[Model, Json], intervals: bool) -> None:
    columns = {title: (reports[model], system) for title, (model, system) in COLUMNS.items() if model in reports}
    rows = {
        title: [_cell(report["attackers"].get(name), system, intervals) for report, system in columns.values()]
        for name, title in ATTACKERS.items()
        if any(name in report["attackers"] for report in reports.values())
    }
    rows["Texts attacked"] = [str(report["texts_attacked"]) for report, _ in columns.values()]
    rows["Clean accuracy, on every row"] = [f"{100 * each[system]['clean']:.1f}" for each, system in columns.values()]
    print(f"| Still right, %: valid (raw) | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells)} |")


def main(
    out: Path,
    reviews: Annotated[Path | None, typer.Option(help="SST-2's test sentences, negative and positive.")] = None,
    comments: Annotated[Path | None, typer.Option(help="Comments, labelled toxic and ok.")] = None,
    only: Annotated[list[Model] | None, typer.Option(help="Run no other model. Repeatable.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="Toxic comments as people respelled them.")] = None,
    review_limit: int = 200,
    comment_limit: int = 50,
    comment_words: Annotated[int, typer.Option(help="Attack no longer comment.")] = 30,
    intervals: Annotated[bool, typer.Option(help="Show each valid figure's 95% interval.")] = False,
) -> None:
    toxic = "--classifier", TOXIC, "--protect", "toxic", "--limit", comment_limit, "--max-words", comment_words
    runs: dict[Model, tuple[Path | None, tuple[object, ...]]] = {
        Model.SHIPPED: (reviews, ("--limit", review_limit)),
        Model.PLAIN: (reviews, ("--limit", review_limit, "--classifier", PLAIN, "--no-defence")),
        Model.TOXIC: (comments, (*toxic, *(("--pairs", pairs) if pairs else ()))),
    }
    reports = {}
    for model, (data, options) in runs.items():
        report = out / model / "report.json"
        if data and (not only or model in only) and not report.exists():
            evaluate(data, out / model, *options)
        if report.exists():
            reports[model] = json.loads(report.read_bytes())
    if not reports:
        raise typer.BadParameter(f"{out} holds no report; name --reviews or --comments")
    print_table(reports, intervals)


if __name__ == "__main__":
    typer.run(main)
