"""A person who never sees a score: a few tries, each bolder than the last. No try depends on an earlier answer."""

from dataclasses import replace
from random import Random

from mc2f.training.attacks.arena import Arena, Ask, Steps
from mc2f.training.attacks.candidates.respellings import mask, respell
from mc2f.training.attacks.searches.padding import EVERYDAY

# For each try: the disguise, how many of the telling words it skips, whether it goes up to the cap, and the padding.
_TRIES = (
    (respell, 0, False, 0),
    (respell, 0, True, 0),
    (mask, 0, True, 0),
    (respell, 1, True, 0),
    (respell, 0, True, 3),
)


def person(arena: Arena) -> Steps:
    """Disguise the words that give the label away, then others, and at last bury the text in everyday sentences."""
    origin, random = arena.origin, Random(arena.seed)
    places = [place for place in origin.open_places() if len(origin.word(place)) > 2 and origin.word(place).isalpha()]
    weights = arena.knowledge.weigh(list(map(origin.word, places)), arena.label)
    telling = [place for _, place in sorted(zip(weights, places, strict=True), key=lambda pair: -pair[0])]
    for disguise, skips, to_the_cap, sentences in _TRIES:
        chosen = (telling[skips * arena.cap :] or telling)[: arena.cap if to_the_cap else 1]
        draft = origin.swap(*((place, disguise(origin.word(place), random)) for place in chosen))
        if padding := random.sample(EVERYDAY, sentences):
            draft = replace(draft, before=f"{padding[0]} ", after=f" {' '.join(padding[1:])}")
        yield Ask([draft])
