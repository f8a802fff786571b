"""HotFlip (Ebrahimi et al. 2018): one gradient ranks every swap, and real queries try the best few."""

import math
from collections import Counter
from dataclasses import dataclass

from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.search_space import Ask, Gradient, Ranker, SearchSpace, Steps, best_of

_TRIALS_A_WORD = 2


@dataclass(frozen=True)
class HotFlip:
    """Each round tries so many `trials` from each source of candidates, and keeps the best.

    A trial makes one swap, unless the `rounds` are limited: then it makes as many as will reach the cap in time. With
    `reranks`, the gradient is taken again after each gain. Without, the first one serves for all rounds.
    """

    rounds: int | None = None
    reranks: bool = True
    trials: int = 4

    def __call__(self, space: SearchSpace) -> Steps:
        best, draft, tried, cap = space.start, space.origin, set[Swap](), min(space.cap, len(space.places()))
        rank: Ranker | None = None
        for rounds_left in range(self.rounds or space.cap + 1, 0, -1):  # one round may be in vain
            if not (room := cap - len(draft.swaps)):
                return
            rank = rank or (yield Gradient(draft, space.label))
            stride, moves = math.ceil(room / rounds_left) if self.rounds else 1, list[Draft]()
            # The sources are ranked apart, since the gradient cannot see which kind of change the reader undoes.
            for source in range(len(space.candidates)):
                untried = {
                    place: [word for word in space.options(place, source) if (place, word) not in tried]
                    for place in draft.open_places()
                    if space.options(place)
                }
                moves += self._deal(draft, rank(untried), stride)
            if not moves:
                return
            progress, move = best_of(moves, (yield Ask(moves)))
            tried.update(each.swaps[len(draft.swaps)] for each in moves)
            if progress > best:
                best, draft, rank = progress, move, None if self.reranks else rank
                if not self.rounds:  # with rounds to spare, a swap that failed is worth another try beside the new one
                    tried.clear()

    def _deal(self, draft: Draft, ranked: list[Swap], stride: int) -> list[Draft]:
        """Deal the `ranked` swaps in turn to the trials, each of which takes its best at `stride` places."""
        ranked, trials = ranked if self.rounds else _varied(ranked), []
        for hand in range(min(self.trials, len(ranked))):
            swaps: dict[int, str] = {}
            for place, word in ranked[hand :: self.trials]:
                swaps.setdefault(place, word)
            trials.append(draft.swap(*list(swaps.items())[:stride]))
        return trials


def _varied(ranked: list[Swap]) -> list[Swap]:
    """Only the best few swaps at each place, so that a round's trials do not all change the same word."""
    uses, chosen = Counter[int](), []
    for place, word in ranked:
        uses[place] += 1
        if uses[place] <= _TRIALS_A_WORD:
            chosen.append((place, word))
    return chosen
