"""Which attacks an evaluation runs, and in which ways."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Suite(StrEnum):
    QUICK = "quick"
    FULL = "full"


class Protocol(StrEnum):
    CAPPED = "capped"
    UNCAPPED = "uncapped"


UNDEFENDED, DEFENDED = "undefended", "defended"

ALWAYS = "unfiltered"  # no filter can hide candidates from it, so it is part of every worst case
LABELS_ONLY, PADDING = "labels-only", "padding"
HUMAN, TRANSFER, WHITE_BOX = "human", "transfer", "hotflip"
QUICK_ATTACKS = (ALWAYS, "deepwordbug", "unicode")
OTHER_ATTACKERS = (HUMAN, TRANSFER, WHITE_BOX)  # all other attacks are those of a program that queries

LIVE, REPLAY, GUIDED, STEALTHY, EVADING, TRIPPING = "live", "replay", "guided", "stealthy", "evading", "tripping"
DETECTOR, UNROLLED, SKIPPED, SCREEN = "detector", "unrolled", "skipped", "screen"
MODES = {
    LIVE: "The search queries the system that it attacks.",
    REPLAY: "Texts made against the classifier alone are shown to the defence. This is the flattering figure.",
    GUIDED: "The search follows the scores of the classifier alone, and the defended label decides.",
    STEALTHY: "The search goes on until the verdict is wrong and also unflagged.",
    EVADING: "As stealthy, but once the label is wrong the search seeks a higher p-value.",
    TRIPPING: "The search also seeks a low likelihood, so that purification may break a right answer.",
    DETECTOR: "As evading, and the gradient passes through the detector too.",
    UNROLLED: "The gradient passes through the word mover and through every step of the geodesic purifier.",
    SKIPPED: "The word mover and the purifier run, and the gradient passes them by.",
    SCREEN: "The search follows the screen's scores, and wins only where the full depth would have kept the label.",
}
HIDING_MODES = frozenset({STEALTHY, EVADING, DETECTOR})  # in these, a flagged text is no win


@dataclass(frozen=True)
class Run:
    """One attack on one system, in one mode."""

    system: str
    attack: str
    mode: str


def plan(attacks: Sequence[str], systems: Sequence[str], suite: Suite, *, fitted: bool, screened: bool) -> list[Run]:
    """The runs of these `attacks` on these `systems`. A `fitted` defence has a detector and a purifier.

    The quick `suite` adapts only the unfiltered and the white-box attack to the defence; the full one adapts them all.
    Swaps and padding are aimed at the screen of a `screened` defence.
    """
    runs = []
    for attack in attacks:
        runs += [Run(system, attack, LIVE) for system in systems]
        if DEFENDED in systems:
            runs += [Run(DEFENDED, attack, mode) for mode in _modes(attack, UNDEFENDED in systems, suite, fitted)]
    return runs + [Run(DEFENDED, attack, SCREEN) for attack in (ALWAYS, PADDING) if screened]


def _modes(attack: str, has_guide: bool, suite: Suite, fitted: bool) -> list[str]:
    if attack in OTHER_ATTACKERS:
        return [UNROLLED, SKIPPED, DETECTOR] if attack == WHITE_BOX and fitted else []
    modes = [REPLAY] if has_guide else []
    if attack == ALWAYS or (suite is Suite.FULL and attack != LABELS_ONLY):
        modes += [GUIDED, STEALTHY] if has_guide else [STEALTHY]
    if attack == ALWAYS and fitted:
        modes += [EVADING, TRIPPING] if suite is Suite.FULL else [EVADING]
    return modes


def thrifty(runs: Sequence[Run], suite: Suite, named: Collection[str]) -> frozenset[Run]:
    """The `runs` that skip costly work on a text which another attack has validly turned already.

    That changes no attacker's figure. It only leaves such a run without a valid figure of its own, so an attack that
    the user `named`, and any in the full `suite`, is judged whole in its live mode.
    """
    costly = {ALWAYS, WHITE_BOX}.difference(named) if suite is Suite.QUICK else ()
    return frozenset(run for run in runs if run.attack in costly or run.mode not in {LIVE, REPLAY})
