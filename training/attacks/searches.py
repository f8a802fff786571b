"""Searches. Each yields drafts and is sent their progress; whoever drives it stops it at a win or at the budget."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from mc2f.training.attacks.draft import Draft

Candidates = Callable[[Draft, int, Random], list[str]]
Constraint = Callable[[Sequence[Draft]], list[Draft]]

_BEAM = 3
_SWAPS_TO_COMBINE = 16


class Ask(NamedTuple):
    """A probe only gathers information: it breaks the attack's rules, so it cannot win."""

    drafts: Sequence[Draft]
    probe: bool = False


Steps = Generator[Ask, list[float], None]


@dataclass
class Arena:
    """One text under one attack. `start` is the original's progress, and `cap` the most words that may change."""

    origin: Draft
    start: float
    cap: int
    random: Random
    candidates: Sequence[Candidates]
    constraints: Sequence[Constraint]
    _options: dict[int, list[str]] = field(default_factory=dict)

    def options(self, place: int) -> list[str]:
        if place not in self._options:
            found = (word for source in self.candidates for word in source(self.origin, place, self.random))
            self._options[place] = list(dict.fromkeys(found))
        return self._options[place]

    def places(self) -> list[int]:
        return [place for place in self.origin.open_places() if self.options(place)]

    def moves(self, draft: Draft, place: int) -> list[Draft]:
        """The draft with each word that the constraints allow at one place."""
        kept = replace(draft, swaps=tuple(swap for swap in draft.swaps if swap[0] != place))
        moves = [kept.swap((place, word)) for word in self.options(place)]
        for constraint in self.constraints:
            moves = constraint(moves) if moves else moves
        return moves

    def having(self, swaps: dict[int, str]) -> Draft:
        """A draft with these swaps, or with a random choice of them if they are over the cap."""
        return self.origin.swap(*self.random.sample(sorted(swaps.items()), min(len(swaps), self.cap)))


Search = Callable[[Arena], Steps]


def best_of(drafts: Sequence[Draft], progress: Sequence[float]) -> tuple[float, Draft]:
    return max(zip(progress, drafts, strict=True), key=lambda pair: pair[0])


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


def exhaustive(arena: Arena) -> Steps:
    for place in arena.places():
        yield Ask(arena.moves(arena.origin, place))


def combining(arena: Arena) -> Steps:
    """Try every single swap, then build on the best few drafts at once. Hardening evens out the words' importance,
    which misleads a search that ranks them by deletion and never looks back.
    """
    singles: list[tuple[float, Draft]] = []
    for place in arena.places():
        moves = arena.moves(arena.origin, place)
        singles += _best_few(moves, (yield Ask(moves)), 2)
    singles.sort(key=lambda pair: -pair[0])
    swaps, beam = [draft.swaps[0] for _, draft in singles[:_SWAPS_TO_COMBINE]], singles[:_BEAM]
    for _ in range(arena.cap - 1):
        grown = (draft.swap(swap) for _, draft in beam for swap in swaps if swap[0] not in dict(draft.swaps))
        if not (moves := list({frozenset(draft.swaps): draft for draft in grown}.values())):
            return
        beam = _best_few(moves, (yield Ask(moves)), _BEAM)


def _best_few(drafts: Sequence[Draft], progress: Sequence[float], count: int) -> list[tuple[float, Draft]]:
    return sorted(zip(progress, drafts, strict=True), key=lambda pair: -pair[0])[:count]


def by_labels(arena: Arena) -> Steps:
    """Needs no scores: swap every word until the label turns, then put back all that the wrong label can spare."""
    places, random = arena.places(), arena.random
    for _ in range(12 if places else 0):
        starts = [{place: random.choice(arena.options(place)) for place in places} for _ in range(8)]
        yield Ask([arena.having(swaps) for swaps in starts])
        turned = yield Ask([arena.origin.swap(*swaps.items()) for swaps in starts], probe=True)
        if max(turned) <= arena.start:
            continue
        swaps = starts[turned.index(max(turned))]
        for place in random.sample(places, len(places)):
            fewer = {other: word for other, word in swaps.items() if other != place}
            (progress,) = yield Ask([arena.origin.swap(*fewer.items())], probe=len(fewer) > arena.cap)
            swaps = fewer if progress > arena.start else swaps


@dataclass(frozen=True)
class Padding:
    """Add the most helpful sentence before or after the text, a few times over."""

    sentences: tuple[str, ...]
    rounds: int = 4

    def __call__(self, arena: Arena) -> Steps:
        draft = arena.origin
        for _ in range(self.rounds):
            moves = [replace(draft, after=f"{draft.after} {sentence}") for sentence in self.sentences]
            moves += [replace(draft, before=f"{sentence} {draft.before}") for sentence in self.sentences]
            _, draft = best_of(moves, (yield Ask(moves)))
