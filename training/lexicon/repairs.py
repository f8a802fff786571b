"""Repairs: for a rare word that an attacker might swap in, a near synonym that the classifier knows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus

RARE = 5  # a word in fewer training texts may be repaired
_COMMON = 3
_LEAST_ODDS = 0.3  # of a swap against a word's own use, were every word swapped
_NEAREST = 4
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
    """A common near synonym for each rare word that `is_fragmented`, since hardening gives those no embedding.

    Of several, it takes the one that leans to the classes as the words that it may have been swapped for do. A word
    that is `tied` to a class is never replaced, and replaces another only where the `usage` shows that to be safe.
    """
    leanings, prior, chosen = usage.leanings(), usage.prior, {}
    for word, sources in _sources(usage, thesauri).items():
        uses, plain = usage.count(word), word.isalpha() and word.isascii() and len(word) > 2 and not is_stop(word)
        likely_swap = uses < RARE and sum(sources.values()) >= _LEAST_ODDS * (uses + _UNSEEN_USES)
        if not (plain and likely_swap and is_fragmented(word)):
            continue
        common = (source for source in sources if len(source) > 2 and usage.count(source) >= max(_COMMON, uses + 1))
        if near := [source for source in common if _are_near_synonyms(word, source, thesauri)]:
            mean = np.average([leanings[source] for source in sources], axis=0, weights=list(sources.values()))
            gaps = np.abs([leanings[source] - mean for source in near]).max(axis=1)
            chosen[word] = near[(np.log([sources[source] for source in near]) - _LEANING_WEIGHT * gaps).argmax()]

    def class_of(word: str) -> int:
        return int((leanings[word] / prior.clip(min=1e-9)).argmax())

    # A word from a single text had no say in the choice of its synonym, so that text is a fair trial of it.
    trials = defaultdict(list)
    for word, synonym in chosen.items():
        if synonym in tied and usage.count(word) == 1:
            (label,) = usage.by_class[word]
            trials[class_of(synonym)].append(math.log(leanings[synonym][label] / prior[label]))
    safe = {label for label, gains in trials.items() if _shown_safe(gains)}
    return {
        word: synonym
        for word, synonym in chosen.items()
        if word not in tied and (synonym not in tied or class_of(synonym) in safe)
    }


def _are_near_synonyms(word: str, other: str, thesauri: Sequence[Thesaurus]) -> bool:
    """Whether two of the `thesauri` link `word` and `other`, or one lists each among the other's nearest.

    They must also share a part of speech, and be neither antonyms nor names.
    """
    links = sum(other in thesaurus(word) or word in thesaurus(other) for thesaurus in thesauri)
    mutual = other in thesauri[0](word)[:_NEAREST] and word in thesauri[0](other)[:_NEAREST]
    return (
        (links > 1 or mutual)
        and not wordnet.parts_of_speech(word).isdisjoint(wordnet.parts_of_speech(other))
        and other not in wordnet.antonyms(word)
        and not (wordnet.is_name(word) or wordnet.is_name(other))
    )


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
    """Whether synonyms foretell their texts' labels better than the prior does.

    The score is logarithmic, so a few harmless words that become damning ones outweigh many right guesses.
    """
    return len(gains) >= _FEWEST_TRIALS and sum(gains) > 0
