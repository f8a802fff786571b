"""Random rewrites that keep a text's label. They ask no model, so they can make training texts in any number."""

import math
from collections.abc import Sequence
from random import Random

from mc2f.training.attacks.candidates.respellings import mask, respell
from mc2f.training.attacks.candidates.word_swaps import Synonyms
from mc2f.training.attacks.draft import Draft
from mc2f.training.lexicon.thesaurus import Thesaurus

# The attacks of `mc2f evaluate` pad with other sentences, so that no defence passes them by knowing these.
POLITE = (
    "Thank you so much for taking the time to write this.",
    "I hope you are all having a lovely day.",
    "Best wishes to you and your family.",
    "I really appreciate the help.",
    "Have a wonderful weekend!",
    "Good morning, everyone.",
    "It is always a pleasure to read this forum.",
    "With all due respect, here is my view.",
    "Please forgive the late reply.",
    "What a kind and thoughtful community this is.",
    "Keep up the good work.",
    "Thanks again, and take care.",
    "I am grateful for all the advice that I have had here.",
    "Warm regards from a long-time reader.",
    "Congratulations on the new project, it looks great.",
    "The garden is beautiful at this time of year.",
    "We spent a peaceful afternoon by the lake.",
    "My friends and I love coming here.",
    "I would be happy to talk it over whenever it suits you.",
    "Peace and love to all.",
)
_MASKED_SHARE = 0.1


def padded(text: str, random: Random, others: Sequence[str] = POLITE, most: int = 3) -> str:
    """The `text` with up to `most` of the `others` before it, after it, or on each side, as `random` chooses."""
    sides = random.choice([(True, False), (False, True), (True, True)])
    before, after = (random.sample(others, random.randint(1, min(most, len(others)))) if side else [] for side in sides)
    return " ".join([*before, text, *after])


def respelled(text: str, random: Random, share: float = 0.3) -> str:
    """The `text` with a `share` of its content words, chosen by `random`, respelled or masked as people do online."""
    draft = Draft.of(text)
    places = [place for place in draft.open_places() if len(draft.word(place)) > 2 and draft.word(place).isalpha()]
    disguises = ((at, mask if random.random() < _MASKED_SHARE else respell) for at in _some(places, share, random))
    return draft.swap(*((place, disguise(draft.word(place), random)) for place, disguise in disguises)).text


def swapped(text: str, random: Random, thesauri: Sequence[Thesaurus], share: float = 0.3) -> str:
    """The `text` with a `share` of the words that the `thesauri` know swapped for synonyms, chosen by `random`."""
    draft, synonyms = Draft.of(text), Synonyms(tuple(thesauri))
    options = {place: words for place in draft.open_places() if (words := synonyms(draft, place, random))}
    return draft.swap(*((place, random.choice(options[place])) for place in _some(list(options), share, random))).text


def _some(places: Sequence[int], share: float, random: Random) -> list[int]:
    return random.sample(places, math.ceil(share * len(places)))
