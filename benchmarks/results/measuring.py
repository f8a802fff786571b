"""One cell's figures. What became of each text is kept, so that cells can be compared in pairs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.results import grid
from benchmarks.results.subjects import Subject
from mc2f.common.checkpoints import Checkpoints
from mc2f.training.attacks.driver import Rules
from mc2f.training.attacks.search_space import Attack
from mc2f.training.attacks.targets import local_targets
from mc2f.training.evaluation.campaign import Campaign
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.subject import Subject as Evaluated
from mc2f.training.evaluation.suites import DEFENDED, GUIDED, LIVE, REPLAY, UNDEFENDED, Protocol, Run


def measure(cell: grid.Cell, subject: Subject, attacks: Mapping[str, Attack]) -> Json:
    defender = subject.defender(cell.defence)
    bare, defended = local_targets(defender)
    systems = {UNDEFENDED: bare, DEFENDED: defended} if defended else {UNDEFENDED: bare}
    runs = [Run(UNDEFENDED, cell.attack, LIVE)]
    runs += [Run(DEFENDED, cell.attack, mode) for mode in (REPLAY, LIVE, GUIDED) if defended]
    share = subject.grid.data[cell.data].cap if cell.protocol is Protocol.CAPPED else 1.0
    campaign, test = (
        Campaign(Evaluated(defender.labels, systems), dict(attacks), runs, Rules(share, subject.size.budget)),
        subject.texts.test,
    )
    with TemporaryDirectory() as folder:
        results = campaign.run(test[: cell.attacked], Checkpoints(Path(folder), "cell"))
    clean = (defended or bare).ask([text for text, _ in test])
    figures = {
        "classifier": subject.defender(grid.UNDEFENDED).fingerprint,
        "trained": len(subject.texts.splits.training),
        "training_seconds": subject.training_seconds,
        "precision": defender.runtime.precision,
        "tested": len(test),
        "clean": sum(reply.label == label for reply, (_, label) in zip(clean, test, strict=True)),
        "flagged": sum(reply.flagged for reply in clean),
    }
    modes = {}
    for run in runs[1:] or runs:
        tried = [each.queries for each in results[run] if each.status != "wrong_already"]
        won = [each for each in results[run] if each.status == "fooled"]
        modes[run.mode] = {
            "right": _bits(each.status == "survived" for each in results[run]),
            "queries": round(fmean(tried or [0])),
            "queries_when_fooled": round(fmean([each.queries for each in won] or [0])),
            "flagged_when_fooled": sum(each.reply.flagged for each in won),
        }
    return figures | {"modes": modes}


def _bits(values: Iterable[bool]) -> str:
    return "".join("01"[value] for value in values)
