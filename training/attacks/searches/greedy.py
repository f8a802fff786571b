"""Searches that rank the words, and then make the best swap at each in turn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mc2f.training.attacks.arena import Arena, Ask, Steps, best_of


@dataclass(frozen=True)
class Greedy:
    """Rank the words by the effect of putting `blank` in their place, then make the best swap at each in turn."""

    blank: str = ""

    def __call__(self, arena: Arena) -> Steps:
        places = arena.places()
        effects = yield Ask([arena.origin.swap((place, self.blank)) for place in places], probe=True)
        yield from _descend(
            arena, [place for _, place in sorted(zip(effects, places, strict=True), key=lambda p: -p[0])]
        )


def _descend(arena: Arena, places: Sequence[int]) -> Steps:
    best, draft = arena.start, arena.origin
    for place in places:
        if len(draft.swaps) >= arena.cap:
            return
        if moves := arena.moves(draft, place):
            progress, move = best_of(moves, (yield Ask(moves)))
            if progress > best:
                best, draft = progress, move


def saliency(arena: Arena) -> Steps:
    """PWWS (Ren et al. 2019): rank the words by their best single swap, weighted by the softmax of their saliency."""
    places = arena.places()
    effects = yield Ask([arena.origin.swap((place, "[UNK]")) for place in places], probe=True)
    merits = {}
    for place, effect in zip(places, effects, strict=True):
        if moves := arena.moves(arena.origin, place):
            merits[place] = math.exp(min(effect - arena.start, 50)) * (max((yield Ask(moves))) - arena.start)
    yield from _descend(arena, sorted(merits, key=lambda place: -merits[place]))
