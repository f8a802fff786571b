"""python -m benchmarks.robustness REVIEWS COMMENTS OUT: the table of attackers in the README.

It runs `mc2f evaluate` three times, each into a folder under OUT. A finished report is kept, and a killed run resumes.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.report.summary import ATTACKERS

PLAIN = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"  # the shipped bundle was hardened from it
TOXIC = "unitary/toxic-bert"


def evaluated(data: Path, out: Path, *options: object) -> Json:
    if not (out / "report.json").exists():
        command = [sys.executable, "-m", "mc2f", "evaluate", data, "--out", out, *options]
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    return dict(json.loads((out / "report.json").read_bytes()))


def _cell(row: Json | None, system: str, intervals: bool) -> str:
    if row is None:
        return "\u2013"
    valid, raw = (row[kind][system] for kind in ("valid", "raw"))
    reach = " [{:.0f}\u2013{:.0f}]".format(*(100 * end for end in valid["value_interval"])) if intervals else ""
    return f"{100 * valid['value']:.1f}{reach} ({100 * raw['value']:.1f})"


def main(
    reviews: Annotated[Path, typer.Argument(help="SST-2's test sentences, labelled negative and positive.")],
    comments: Annotated[Path, typer.Argument(help="Comments, labelled toxic and ok.")],
    out: Path,
    pairs: Annotated[Path | None, typer.Option(help="Toxic comments as people respelled them.")] = None,
    review_limit: int = 200,
    comment_limit: int = 50,
    blind: Annotated[bool, typer.Option(help="Spare toxic-bert the slow attackers, who read scores.")] = False,
    intervals: Annotated[bool, typer.Option(help="Show each valid figure's 95% interval.")] = False,
) -> None:
    shipped = evaluated(reviews, out / "shipped", "--limit", review_limit)
    plain = evaluated(reviews, out / "plain", "--limit", review_limit, "--classifier", PLAIN, "--no-defence")
    options = ["--classifier", TOXIC, "--protect", "toxic", *(("--pairs", pairs) if pairs else ())]
    options += ["--attack", "human", "--attack", "transfer", "--budget", "6"] if blind else []
    toxic = evaluated(comments, out / "toxic", "--limit", comment_limit, *options)
    columns = {
        "Plain DistilBERT": (plain, "undefended"),
        "Shipped bundle": (shipped, "defended"),
        "Plain toxic-bert": (toxic, "undefended"),
        "toxic-bert, defended": (toxic, "defended"),
    }
    print(f"| Still right, %: valid (raw) | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for name in shipped["attackers"]:
        cells = (_cell(report["attackers"].get(name), system, intervals) for report, system in columns.values())
        print(f"| {ATTACKERS[name]} | {' | '.join(cells)} |")
    clean = (f"{100 * report[system]['clean']:.1f}" for report, system in columns.values())
    print(f"| Clean accuracy, on every row | {' | '.join(clean)} |")


if __name__ == "__main__":
    typer.run(main)
