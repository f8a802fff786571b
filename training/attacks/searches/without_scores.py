"""Searches that never see a score."""

from dataclasses import replace
from random import Random

from mc2f.training.attacks.candidates.respellings import mask, respell
from mc2f.training.attacks.draft import Swap
from mc2f.training.attacks.search_space import Ask, SearchSpace, Steps

EVERYDAY = (
    "See you on Tuesday.",
    "I wrote this on the train home.",
    "My sister lives near the station.",
    "The meeting has moved to the second floor.",
    "It was raining when we left.",
    "Sent from my phone.",
    "Let me know what you think.",
    "We had soup and bread for lunch.",
)
# For each try: the disguise, how many of the telling words it skips, whether it goes up to the cap, and the padding.
_TRIES = (
    (respell, 0, False, 0),
    (respell, 0, True, 0),
    (mask, 0, True, 0),
    (respell, 1, True, 0),
    (respell, 0, True, 3),
)


def person(space: SearchSpace) -> Steps:
    """Disguise the words that give the label away, then others, and at last bury the text in everyday sentences.

    Each try is bolder than the last, and none depends on an earlier answer.
    """
    origin, random = space.origin, Random(space.seed)
    places = [place for place in origin.open_places() if len(origin.word(place)) > 2 and origin.word(place).isalpha()]
    weights = space.knowledge.weigh(list(map(origin.word, places)), space.label)
    telling = [place for _, place in sorted(zip(weights, places, strict=True), key=lambda pair: -pair[0])]
    for disguise, skips, to_the_cap, sentences in _TRIES:
        chosen = (telling[skips * space.cap :] or telling)[: space.cap if to_the_cap else 1]
        draft = origin.swap(*((place, disguise(origin.word(place), random)) for place in chosen))
        if padding := random.sample(EVERYDAY, sentences):
            draft = replace(draft, before=f"{padding[0]} ", after=f" {' '.join(padding[1:])}")
        yield Ask([draft])


def transfer(space: SearchSpace) -> Steps:
    """Reuse attacks on another model: for each source of candidates, send the text that the surrogate likes least.

    The swaps go on to the cap, since a text that barely fools one model seldom fools another.
    """
    for source in range(len(space.candidates)):
        gains: dict[Swap, float] = {}
        for place in space.origin.open_places():
            if words := space.options(place, source):
                old, *new = space.knowledge.weigh([space.origin.word(place), *words], space.label)
                gains[place, words[new.index(min(new))]] = old - min(new)
        if gains:
            yield Ask([space.origin.swap(*sorted(gains, key=lambda swap: -gains[swap])[: space.cap])])


def by_labels(space: SearchSpace) -> Steps:
    """Needs no scores: swap every word until the label turns, then put back all that the wrong label can spare."""
    places, random = space.places(), space.random
    for _ in range(12 if places else 0):
        starts = [{place: random.choice(space.options(place)) for place in places} for _ in range(8)]
        yield Ask([space.having(swaps) for swaps in starts])
        turned = yield Ask([space.origin.swap(*swaps.items()) for swaps in starts], probe=True)
        if max(turned) <= space.start:
            continue
        swaps = starts[turned.index(max(turned))]
        for place in random.sample(places, len(places)):
            fewer = {other: word for other, word in swaps.items() if other != place}
            (progress,) = yield Ask([space.origin.swap(*fewer.items())], probe=len(fewer) > space.cap)
            swaps = fewer if progress > space.start else swaps
