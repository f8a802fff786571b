"""HotFlip (Ebrahimi et al. 2018): one gradient ranks every swap, and real queries try the best few."""

from collections import Counter

from mc2f.training.attacks.arena import Arena, Ask, Steps, best_of
from mc2f.training.attacks.draft import Swap

_TRIALS_A_SOURCE = 4
_TRIALS_A_WORD = 2


def hotflip(arena: Arena) -> Steps:
    """Each source of candidates gets its own trials, since the gradient cannot see which kind the reader undoes."""
    assert arena.knowledge.rank, "this search needs the target's weights"
    best, draft, tried = arena.start, arena.origin, set[Swap]()
    for _ in range(arena.cap + 1):  # one round may be in vain
        places = [place for place in draft.open_places() if arena.options(place)]
        trials: list[Swap] = []
        for source in range(len(arena.candidates)) if len(draft.swaps) < arena.cap else ():
            options = {at: [word for word in arena.options(at, source) if (at, word) not in tried] for at in places}
            trials += _varied(arena.knowledge.rank(draft, arena.label, options))
        if not trials:
            return
        moves = [draft.swap(swap) for swap in trials]
        progress, move = best_of(moves, (yield Ask(moves)))
        tried.update(trials)
        if progress > best:
            best, draft, tried = progress, move, set()


def _varied(ranked: list[Swap]) -> list[Swap]:
    """The best swaps, but not all at one word."""
    uses, chosen = Counter[int](), []
    for place, word in ranked:
        uses[place] += 1
        if uses[place] <= _TRIALS_A_WORD:
            chosen.append((place, word))
    return chosen[:_TRIALS_A_SOURCE]
