"""What an attack is made of, and what a search can see of the text that it attacks."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

from mc2f.training.attacks.draft import Draft, Swap

Candidates = Callable[[Draft, int, Random], list[str]]  # the words that may take a place in a draft
Constraint = Callable[[Sequence[Draft]], list[Draft]]  # keeps some of the drafts, which differ in their last swap


class Ask(NamedTuple):
    """Drafts to query. A probe only gathers information: it breaks the attack's rules, so it cannot win."""

    drafts: Sequence[Draft]
    probe: bool = False


class Gradient(NamedTuple):
    """Asks for the target's gradient at a `draft`, away from a `label`. Only an attacker with the weights can."""

    draft: Draft
    label: int


Ranker = Callable[[dict[int, list[str]]], list[Swap]]  # orders the words offered for each place, most harmful first

# A search is sent each draft's progress in answer to an `Ask`, and a `Ranker` in answer to a `Gradient`.
Steps = Generator[Ask | Gradient, Any, None]


def _by_length(words: Sequence[str], label: int) -> list[float]:
    return [len(word) / 100 for word in words]


@dataclass(frozen=True)
class Knowledge:
    """What an attacker knows without a query.

    `weigh(words, label)` says how strongly each word speaks for a label. `rankers` answers a batch of requests for
    gradients, for an attacker who holds the weights.
    """

    weigh: Callable[[Sequence[str], int], list[float]] = _by_length
    rankers: Callable[[Sequence[Gradient]], list[Ranker]] | None = None

    def rank(self, gradients: Sequence[Gradient]) -> list[Ranker]:
        """A ranker for each of the `gradients`."""
        if not gradients:
            return []
        assert self.rankers, "this search needs the target's weights"
        return self.rankers(gradients)


@dataclass
class SearchSpace:
    """One text under one attack.

    `label` is the one to be lost, `start` the original's progress, and `cap` the most words that may change. Once a
    win has been rejected for its meaning, `is_barred` hides the swaps that are known to change it.
    """

    origin: Draft
    label: int
    start: float
    cap: int
    seed: str
    candidates: Sequence[Candidates]
    constraints: Sequence[Constraint]
    knowledge: Knowledge
    is_barred: Callable[[Swap], bool] | None = None
    random: Random = field(init=False)
    _options: dict[int, list[list[str]]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.random = Random(self.seed)

    def options(self, place: int, source: int | None = None) -> list[str]:
        """The words that may take a `place`, from all the sources of candidates or from one `source`."""
        if place not in self._options:
            self._options[place] = [candidates(self.origin, place, self.random) for candidates in self.candidates]
        lists = self._options[place] if source is None else [self._options[place][source]]
        words = dict.fromkeys(word for found in lists for word in found)
        return [word for word in words if not (self.is_barred and self.is_barred((place, word)))]

    def places(self) -> list[int]:
        return [place for place in self.origin.open_places() if self.options(place)]

    def moves(self, draft: Draft, place: int) -> list[Draft]:
        """The `draft` with each word that the constraints allow at one `place`."""
        kept = replace(draft, swaps=tuple(swap for swap in draft.swaps if swap[0] != place))
        moves = [kept.swap((place, word)) for word in self.options(place)]
        for constraint in self.constraints:
            moves = constraint(moves) if moves else moves
        return moves

    def having(self, swaps: dict[int, str]) -> Draft:
        """A draft with these `swaps`, or with a random choice of them if they are over the cap."""
        return self.origin.swap(*self.random.sample(sorted(swaps.items()), min(len(swaps), self.cap)))


Search = Callable[[SearchSpace], Steps]


@dataclass(frozen=True)
class Attack:
    """A search, its candidates and its constraints. `departures` says how it differs from its published form.

    `share` and `most_words` cap the words changed under any protocol. An attack that `changes_meaning` stays out of
    the worst case.
    """

    search: Search
    candidates: Sequence[Candidates]
    departures: str = ""
    constraints: Sequence[Constraint] = ()
    share: float = 1.0
    most_words: int = 10**9
    changes_meaning: bool = False
    reads_scores: bool = True


def best_of(drafts: Sequence[Draft], progress: Sequence[float]) -> tuple[float, Draft]:
    return max(zip(progress, drafts, strict=True), key=lambda pair: pair[0])
