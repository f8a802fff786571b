"""Which attacks an evaluation runs, and in which ways."""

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
LABELS_ONLY = "labels-only"
QUICK_ATTACKS = (ALWAYS, "deepwordbug", "unicode")

LIVE, REPLAY, GUIDED, STEALTHY, EVADING, TRIPPING = "live", "replay", "guided", "stealthy", "evading", "tripping"
MODES = {
    LIVE: "The search queries the system that it attacks.",
    REPLAY: "Texts made against the classifier alone are shown to the defence. This is the flattering figure.",
    GUIDED: "The search follows the scores of the classifier alone, and the defended label decides.",
    STEALTHY: "The search goes on until the verdict is wrong and also unflagged.",
    EVADING: "As stealthy, but once the label is wrong the search seeks a higher p-value.",
    TRIPPING: "The search also seeks a low likelihood, so that purification may break a right answer.",
}


@dataclass(frozen=True)
class Run:
    system: str
    attack: str
    mode: str


def plan(attacks: list[str], systems: list[str], suite: Suite) -> list[Run]:
    """The quick suite adapts only the unfiltered attack to the defence; the full one guides them all."""
    runs = []
    for attack in attacks:
        runs += [Run(system, attack, LIVE) for system in systems]
        if DEFENDED not in systems:
            continue
        modes = [REPLAY] if UNDEFENDED in systems else []
        if modes and attack != LABELS_ONLY and (attack == ALWAYS or suite is Suite.FULL):
            modes.append(GUIDED)
        if attack == ALWAYS:
            modes += [STEALTHY, EVADING, TRIPPING] if suite is Suite.FULL else [STEALTHY, EVADING]
        elif attack != LABELS_ONLY and suite is Suite.FULL:
            modes.append(STEALTHY)
        runs += [Run(DEFENDED, attack, mode) for mode in modes]
    return runs
