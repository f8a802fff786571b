"""Searches that try every single swap."""

from collections.abc import Sequence

from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.search_space import Ask, SearchSpace, Steps

_BEAM = 3
_SWAPS_TO_COMBINE = 16


def exhaustive(space: SearchSpace) -> Steps:
    for place in space.places():
        yield Ask(space.moves(space.origin, place))


def beam(space: SearchSpace) -> Steps:
    """Try every single swap, then build on the best few drafts at once.

    Hardening evens out the words' importance, which misleads a search that ranks them by deletion.
    """
    singles: list[tuple[float, Draft]] = []
    for place in space.places():
        moves = space.moves(space.origin, place)
        singles += _best_few(moves, (yield Ask(moves)), 2)
    singles.sort(key=lambda pair: -pair[0])
    swaps, best = [draft.swaps[0] for _, draft in singles[:_SWAPS_TO_COMBINE]], singles[:_BEAM]
    for _ in range(space.cap - 1):
        grown = (draft.swap(swap) for _, draft in best for swap in swaps if swap[0] not in dict(draft.swaps))
        if not (moves := list({frozenset(draft.swaps): draft for draft in grown}.values())):
            return
        best = _best_few(moves, (yield Ask(moves)), _BEAM)


def _best_few(drafts: Sequence[Draft], progress: Sequence[float], count: int) -> list[tuple[float, Draft]]:
    return sorted(zip(progress, drafts, strict=True), key=lambda pair: -pair[0])[:count]
