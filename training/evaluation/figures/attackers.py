"""The report's main rows: attackers by what they can do. These figures rest on the attacked texts alone."""

from collections.abc import Callable, Iterator
from statistics import fmean

from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json, compared
from mc2f.training.evaluation.figures.systems import budgets
from mc2f.training.evaluation.suites import HUMAN, SCREEN, TRANSFER, WHITE_BOX, Run

QUERY_BUDGETS = (10, 100, 1000)
_ANY = 10**18


def attacker_figures(found: Findings, budget: int) -> Json:
    """For each attacker, the share of texts that keep their label, with and without the judge.

    A program may also do what a person does, and whoever holds the weights can run every attack in private. So these
    rows count all the attacks within their reach. `budget` is the most queries that an attack was allowed.
    """

    def row(chosen: Callable[[Run], bool], queries: int) -> Json:
        return {
            kind: compared(
                {system: [fall > queries for fall in found.falls(system, valid, chosen)] for system in found.replies}
            )
            for kind, valid in (("valid", True), ("raw", False))
        }

    return {name: row(chosen, queries) for name, chosen, queries in _attackers(found, budget)}


def _attackers(found: Findings, budget: int) -> Iterator[tuple[str, Callable[[Run], bool], int]]:
    attacks = {run.attack for run in found.results}
    yield "nobody", lambda run: False, _ANY
    if HUMAN in attacks:
        yield "person", lambda run: run.attack == HUMAN, _ANY
    if TRANSFER in attacks:
        yield "transfer", lambda run: run.attack == TRANSFER, _ANY
    for queries in QUERY_BUDGETS:
        if queries <= budget:
            yield f"queries_{queries}", _by_queries, queries
    yield "weights" if WHITE_BOX in attacks else "all", lambda run: True, _ANY


def strongest(attackers: Json) -> Json:
    """The row of the `attackers` that counts every attack."""
    return dict(attackers.get("weights") or attackers["all"])


def query_curves(found: Findings) -> Json:
    """For each system, the share of texts that keep their label had every attack stopped at a number of queries."""
    results = (each for run, outcomes in found.results.items() if _by_queries(run) for each in outcomes)
    points = budgets(max(max(each.queries, (each.valid or each).queries) for each in results))

    def curve(system: str) -> list[Json]:
        falls = {kind: found.falls(system, kind == "valid", _by_queries) for kind in ("valid", "raw")}
        return [
            {"queries": at} | {kind: fmean(fall > at for fall in own) for kind, own in falls.items()} for at in points
        ]

    return {system: curve(system) for system in found.replies}


def _by_queries(run: Run) -> bool:
    return run.attack != WHITE_BOX and run.mode != SCREEN
