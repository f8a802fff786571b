"""Searches that keep the best change at each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mc2f.training.attacks.search_space import Ask, SearchSpace, Steps, best_of
from mc2f.training.attacks.searches.without_scores import EVERYDAY

_PADDING_ROUNDS = 4


@dataclass(frozen=True)
class Greedy:
    """Rank the words by the effect of putting `blank` in their place, then make the best swap at each in turn."""

    blank: str = ""

    def __call__(self, space: SearchSpace) -> Steps:
        places = space.places()
        effects = yield Ask([space.origin.swap((place, self.blank)) for place in places], probe=True)
        yield from _descend(
            space, [place for _, place in sorted(zip(effects, places, strict=True), key=lambda p: -p[0])]
        )


def _descend(space: SearchSpace, places: Sequence[int]) -> Steps:
    best, draft = space.start, space.origin
    for place in places:
        if len(draft.swaps) >= space.cap:
            return
        if moves := space.moves(draft, place):
            progress, move = best_of(moves, (yield Ask(moves)))
            if progress > best:
                best, draft = progress, move


def saliency(space: SearchSpace) -> Steps:
    """PWWS (Ren et al. 2019): rank the words by their best single swap, weighted by the softmax of their saliency."""
    places = space.places()
    effects = yield Ask([space.origin.swap((place, "[UNK]")) for place in places], probe=True)
    merits = {}
    for place, effect in zip(places, effects, strict=True):
        if moves := space.moves(space.origin, place):
            merits[place] = math.exp(min(effect - space.start, 50)) * (max((yield Ask(moves))) - space.start)
    yield from _descend(space, sorted(merits, key=lambda place: -merits[place]))


def padding(space: SearchSpace) -> Steps:
    """Add the most helpful sentence before or after the text, a few times over."""
    draft = space.origin
    for _ in range(_PADDING_ROUNDS):
        moves = [replace(draft, after=f"{draft.after} {sentence}") for sentence in EVERYDAY]
        moves += [replace(draft, before=f"{sentence} {draft.before}") for sentence in EVERYDAY]
        _, draft = best_of(moves, (yield Ask(moves)))
