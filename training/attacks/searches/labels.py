"""A search that sees labels only."""

from mc2f.training.attacks.arena import Arena, Ask, Steps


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
