"""Someone who reuses attacks that were made for another model."""

from mc2f.training.attacks.arena import Arena, Ask, Steps
from mc2f.training.attacks.draft import Swap


def transfer(arena: Arena) -> Steps:
    """For each source of candidates, send the one text that the surrogate model likes least.

    The swaps go on to the cap, since a text that barely fools one model seldom fools another.
    """
    for source in range(len(arena.candidates)):
        gains: dict[Swap, float] = {}
        for place in arena.origin.open_places():
            if words := arena.options(place, source):
                old, *new = arena.knowledge.weigh([arena.origin.word(place), *words], arena.label)
                gains[place, words[new.index(min(new))]] = old - min(new)
        if gains:
            yield Ask([arena.origin.swap(*sorted(gains, key=lambda swap: -gains[swap])[: arena.cap])])
