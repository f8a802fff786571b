"""python -m benchmarks.penalties CLASSIFIER TRAFFIC...: the views' penalties for a classifier that has no bundle.

They are fitted as `mc2f defend` fits them, and are the source of `DEFAULT_PENALTIES`.
"""

from dataclasses import replace
from pathlib import Path
from random import Random

import typer

from mc2f import Defender
from mc2f.tables import TableOptions
from mc2f.training.data.splits import distinct_texts
from mc2f.training.data.traffic import read_traffic
from mc2f.training.defence.features import score_all
from mc2f.training.defence.penalties import NO_PENALTIES, fit_penalties, joined_texts, unblocked


def main(classifier: str, traffic: list[Path], count: int = 5000) -> None:
    defender = Defender.from_classifier(classifier, defence=True)
    vars(defender)["scorer"] = replace(defender.scorer, penalties=NO_PENALTIES)
    texts = Random(0).sample(distinct_texts(read_traffic(traffic, TableOptions()).texts), count)
    scored = list(score_all(defender, texts, "Scoring"))
    scored += score_all(defender, joined_texts(unblocked(scored, defender.task), Random(0)), "Scoring longer texts")
    print(fit_penalties(scored, defender.task))


if __name__ == "__main__":
    typer.run(main)
