"""Choosing a common word to stand in for each rare one that an attacker might swap in."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus

RARE = 5  # a word in fewer training texts may be repaired
_COMMON = 3
_LEAST_ODDS = 0.3  # of a swap against a word's own use, were every word swapped
_UNSEEN_USES = 0.3
_LEANING_WEIGHT = 10
_FEWEST_TRIALS = 30

Shares = NDArray[np.float64]


@dataclass(frozen=True)
class Usage:
    """For each word, the training texts of each class that hold it; and the classes' sizes."""

    by_class: Mapping[str, Counter[int]]
    sizes: Counter[int]

    def count(self, word: str) -> int:
        return self.by_class[word].total() if word in self.by_class else 0

    @property
    def prior(self) -> Shares:
        return np.array([self.sizes[label] / self.sizes.total() for label in range(max(self.sizes) + 1)])

    def leanings(self) -> dict[str, Shares]:
        """The classes' shares among the texts with a word, drawn toward the prior as if by two more texts."""
        prior = self.prior
        return {
            word: (np.array([seen[label] for label in range(len(prior))]) + 2 * prior) / (seen.total() + 2)
            for word, seen in self.by_class.items()
        }


def choose_repairs(
    usage: Usage, tied: frozenset[str], thesauri: Sequence[Thesaurus], is_fragmented: Callable[[str], bool]
) -> dict[str, str]:
    """Only words that the tokenizer breaks up are repaired: hardening cannot give those an embedding of their own.

    The stand-in is a likely source of the swap that leans to the classes as all the sources do on average. If it
    decides a class, held-out text must show such repairs safe; otherwise the word stays as it was typed. So does a
    word that decides a class itself.
    """
    leanings, prior, chosen = usage.leanings(), usage.prior, {}
    for word, sources in _sources(usage, thesauri).items():
        uses, mass = usage.count(word), sum(sources.values())
        common = [source for source in sources if len(source) > 2 and usage.count(source) >= max(_COMMON, uses + 1)]
        plain = word.isalpha() and word.isascii() and len(word) > 2 and not is_stop(word)
        if common and plain and uses < RARE and mass >= _LEAST_ODDS * (uses + _UNSEEN_USES) and is_fragmented(word):
            mean = np.average([leanings[source] for source in sources], axis=0, weights=list(sources.values()))
            gaps = np.abs([leanings[source] - mean for source in common]).max(axis=1)
            chosen[word] = common[(np.log([sources[source] for source in common]) - _LEANING_WEIGHT * gaps).argmax()]

    def decided(word: str) -> int:
        return int((leanings[word] / prior.clip(min=1e-9)).argmax())

    # A word from a single text had no say in the choice of its stand-in, so that text is a fair trial of it.
    trials = defaultdict(list)
    for word, stand_in in chosen.items():
        if stand_in in tied and usage.count(word) == 1:
            (label,) = usage.by_class[word]
            trials[decided(stand_in)].append(math.log(leanings[stand_in][label] / prior[label]))
    safe = {label for label, gains in trials.items() if _shown_safe(gains)}
    return {
        word: stand_in
        for word, stand_in in chosen.items()
        if word not in tied and (stand_in not in tied or decided(stand_in) in safe)
    }


def _sources(usage: Usage, thesauri: Sequence[Thesaurus]) -> dict[str, dict[str, float]]:
    """For each word, how often each other one would be swapped for it. An earlier thesaurus counts double."""
    sources: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for source in sorted(usage.by_class):
        for rank, thesaurus in enumerate(thesauri if not is_stop(source) else ()):
            near = [word for word in thesaurus(source) if word != source]
            for word in near:
                sources[word][source] += 2**-rank * usage.count(source) / len(near)
    return sources


def _shown_safe(gains: Sequence[float]) -> bool:
    """Whether stand-ins foretell their texts' labels better than the prior does.

    The score is logarithmic, so a few harmless words that become damning ones outweigh many right guesses.
    """
    return len(gains) >= _FEWEST_TRIALS and sum(gains) > 0
