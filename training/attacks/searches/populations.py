"""Searches that keep a population of drafts."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.search_space import Ask, SearchSpace, Steps, best_of

Scored = tuple[float, Draft]


def _single_swaps(space: SearchSpace) -> Generator[Ask, list[float], dict[int, Scored]]:
    """The best swap at each place, made alone."""
    best = {}
    for place in space.places():
        if moves := space.moves(space.origin, place):
            best[place] = best_of(moves, (yield Ask(moves)))
    return best


def _weights(progress: Sequence[float], temperature: float) -> list[float]:
    top = max(progress)
    return [math.exp((value - top) / temperature) + 1e-9 if math.isfinite(value) else 1e-9 for value in progress]


@dataclass(frozen=True)
class Genetic:
    """Alzantot et al. 2018, as Jia et al. 2019 sped it up: keep the best, cross the fit, and mutate each child."""

    population: int = 60
    rounds: int = 40

    def __call__(self, space: SearchSpace) -> Steps:
        random, singles = space.random, (yield from _single_swaps(space))
        if not singles:
            return
        places = list(singles)
        members = [singles[random.choice(places)] for _ in range(self.population)]
        for _ in range(self.rounds):
            fitness, children = _weights([progress for progress, _ in members], 1.0), []
            for _ in range(self.population - 1):
                parents = [dict(draft.swaps) for _, draft in random.choices(members, fitness, k=2)]
                inherited = ((place, random.choice(parents).get(place)) for place in places)
                swaps, place = {place: word for place, word in inherited if word}, random.choice(places)
                children.append(space.having(swaps | {place: random.choice(space.options(place))}))
            elite = max(members, key=lambda member: member[0])
            members = [elite, *zip((yield Ask(children)), children, strict=True)]


@dataclass(frozen=True)
class Swarm:
    """Discrete particle swarm optimisation (Zang et al. 2020): words drift to a particle's best, or the swarm's."""

    particles: int = 60
    rounds: int = 20

    def __call__(self, space: SearchSpace) -> Steps:
        random, singles = space.random, (yield from _single_swaps(space))
        if not singles:
            return
        places, gains = list(singles), _weights([progress for progress, _ in singles.values()], 1.0)
        own = [singles[place] for place in random.choices(places, gains, k=self.particles)]
        drafts = [draft for _, draft in own]
        speeds = [dict.fromkeys(places, random.uniform(-3, 3)) for _ in own]
        for turn in range(self.rounds):
            early = 0.8 - 0.6 * turn / self.rounds  # the inertia, and the pull of a particle's own best
            leader = dict(max(own, key=lambda scored: scored[0])[1].swaps)
            for index, speed in enumerate(speeds):
                swaps, aims = dict(drafts[index].swaps), (dict(own[index][1].swaps), leader)
                for place in places:
                    pull = sum(-1 if swaps.get(place) == aim.get(place) else 1 for aim in aims)
                    speed[place] = early * speed[place] + (1 - early) * pull
                for aim, chance in zip(aims, (early, 1 - early), strict=True):
                    moving = [p for p in places if random.random() * (1 + math.exp(-speed[p])) < 1]
                    if random.random() < chance:
                        swaps = {p: word for p in places if (word := (aim if p in moving else swaps).get(p))}
                if random.random() > 2 * len(swaps) / len(space.origin.spans) or len(swaps) < space.cap:
                    swaps |= singles[random.choices(places, gains)[0]][1].swaps
                drafts[index] = space.having(swaps)
            tried = zip((yield Ask(list(drafts))), drafts, strict=True)
            own = [max(old, new, key=lambda scored: scored[0]) for old, new in zip(own, tried, strict=True)]
