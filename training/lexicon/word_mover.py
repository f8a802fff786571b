"""Working out the word mover's moves.

An attacker swaps a telling word for one of its neighbours. So any word is either itself or a swap of one of the words
that list it, with odds that follow from how often each is used. Its embedding moves along the great circle toward those
words' mean, as far as they are likely.

Every thesaurus counts, by the square of its *fidelity*: how well its swaps keep the meaning. A link of WordNet also
counts by how usual the shared sense is for the word that moves: an honest writer seldom means "triumph" by "wallow".
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus
from mc2f.training.lexicon.word_counts import Shares, Usage

SWAP_ODDS = 1.0  # of a word's being swapped. Higher odds stop more attacks, and turn more honest texts.

_FEWEST_USES = 2
_USES_TO_COMPARE = 5  # with fewer, the classes of the texts that hold a word are mostly chance
_PRIOR_LINKS, _PRIOR_AGREEMENT = 100, 0.25  # what a thesaurus is taken to show before its own links are counted
_LEAST_APPEAL = 0.3  # an attacker also swaps neutral words, for ones that speak for another class
_MOST_SOURCES = 16
_LEAST_SHARE = 0.1
_LEAST_SHARE_IN_PIECES = 0.3  # a word in pieces starts from their mean, which keeps little of its meaning
# A link's weight by the rank of its sense among the moved word's, the last for all rarer ones, and if it has no rank.
_SENSE_WEIGHTS, _UNRANKED_WEIGHT = (1.5, 1.2, 0.6, 0.1), 0.6
_FEWEST_TRIALS = 30
_TOLERANCE = 0.1  # nats a trial

Sources = dict[str, dict[str, float]]  # for a word, how often each other one would be swapped for it


@dataclass(frozen=True)
class Words:
    """What is known of the words: their `usage` in training, those `tied` to a class, their neighbours in the
    `thesauri`, and their `frequency` in the language at large.
    """

    usage: Usage
    tied: frozenset[str]
    thesauri: Sequence[Thesaurus]
    frequency: Callable[[str], float]

    def honest_uses(self, word: str) -> float:
        """How often an honest writer would use a `word` in as many new texts as there were to train on.

        Half a use is taken off, since a word that was seen once is mostly rarer than that.
        """
        return max(self.usage.count(word) - 0.5, 0) + 0.1 + min(0.5 * self.usage.words * self.frequency(word), 1.5)


def choose_moves(words: Words, tokenizer: Tokenizer, embeddings: Tensor, odds: float = SWAP_ODDS) -> Moves | None:
    """The moves of these `words` among a classifier's `embeddings`, or None if no word moves."""
    common = [word for word in sorted(words.usage.by_class) if words.usage.count(word) >= _FEWEST_USES]
    sources = _sources(words, list(_whole_tokens(common, tokenizer)), odds)
    tokens, table = _whole_tokens([*common, *sources], tokenizer), embeddings.detach().cpu().float().numpy()
    unsafe, norms, moves = _unsafe_sources(words, sources), np.linalg.norm(table, axis=1), {}
    for word, own in zip(sources, tokenizer.ids([f" {word}" for word in sources]), strict=True):
        safe = {source: swaps for source, swaps in sources[word].items() if source not in unsafe}
        honest = words.honest_uses(word)
        # The more a word is used, the better the classifier knows it, and the more a move would make it forget.
        swaps = sum(safe.values()) / (1 + honest)
        share = swaps / (swaps + honest)
        if share <= (_LEAST_SHARE if word in tokens else _LEAST_SHARE_IN_PIECES):
            continue
        likeliest = sorted(safe, key=lambda source: -safe[source])[:_MOST_SOURCES]
        pulls = np.array([safe[source] for source in likeliest])
        mixed, middle = [*(tokens[source] for source in likeliest), *own], table[own].mean(axis=0)
        stretch = norms[own].mean() / max(float(np.linalg.norm(middle)), 1e-12)  # a mean is shorter than its pieces
        weights = np.append(share * pulls / pulls.sum(), [(1 - share) * stretch / len(own)] * len(own))
        start, end = _unit(middle), (weights := weights / weights.sum()) @ table[mixed]
        if (length := np.linalg.norm(end)) and not wordnet.is_name(word):
            angle = math.acos(min(max(start @ end / length, -1), 1))
            moves[word] = Move(likeliest[0], mixed, (weights * (weights @ norms[mixed]) / length).tolist(), angle)
    return Moves.of(moves, len(embeddings)) if moves else None


def _unit(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _whole_tokens(words: Sequence[str], tokenizer: Tokenizer) -> dict[str, int]:
    """The token of each of the `words` that has one of its own. That is not the token for all unknown words."""
    unknown, *spellings = tokenizer.ids([" \U000f0000\u2603", *(f" {word}" for word in words)])
    return {word: ids[0] for word, ids in zip(words, spellings, strict=True) if len(ids) == 1 and ids != unknown}


def fidelities(usage: Usage, thesauri: Sequence[Thesaurus]) -> list[float]:
    """How well each of the `thesauri` keeps the meaning, as a share of the best one's.

    That is the correlation, over its links, between the classes that the two words lean to in this `usage`.
    """
    leanings = {
        word: shares - usage.prior
        for word, shares in usage.leanings(4).items()
        if usage.count(word) >= _USES_TO_COMPARE and word.isalpha() and not is_stop(word)
    }

    def agreement(thesaurus: Thesaurus) -> float:
        links = [
            (own, leanings[other]) for word, own in leanings.items() for other in thesaurus(word) if other in leanings
        ]
        first, second = np.reshape(links, (len(links), 2, len(usage.prior))).swapaxes(0, 1)
        correlation = (first * second).sum() / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-12)
        return float((len(links) * max(correlation, 0) + _PRIOR_LINKS * _PRIOR_AGREEMENT) / (len(links) + _PRIOR_LINKS))

    agreements = list(map(agreement, thesauri))
    return [each / max(agreements) for each in agreements]


def _sources(words: Words, common: Sequence[str], odds: float) -> Sources:
    """An attacker picks among the `common` words those that lean to a class."""
    usage, leanings = words.usage, words.usage.leanings(4)
    appeal = {word: _LEAST_APPEAL + 5 * float(np.square(leanings[word] - usage.prior).sum()) for word in common}
    common = [word for word in common if word.isalpha() and not is_stop(word)]
    if not common:
        return {}
    mean = np.average([appeal[word] for word in common], weights=[usage.count(word) for word in common])
    sources: Sources = defaultdict(lambda: defaultdict(float))
    faithful = fidelities(usage, words.thesauri)
    for source in common:
        swaps, opposites = odds * usage.count(source) * appeal[source] / mean, wordnet.antonyms(source)
        for thesaurus, fidelity in zip(words.thesauri, faithful, strict=True):
            for word in (near := [word.lower() for word in thesaurus(source)]):
                if word.isalpha() and word != source and word not in opposites:
                    usual = _sense_weight(word, source) if thesaurus is wordnet.synonyms else 1
                    sources[word][source] += swaps / len(near) * fidelity**2 * usual
    return {word: sources[word] for word in sorted(sources) if len(word) > 2 and not is_stop(word)}


def _sense_weight(word: str, source: str) -> float:
    rank = wordnet.sense_rank(word, source)
    return _UNRANKED_WEIGHT if rank is None else _SENSE_WEIGHTS[min(rank, len(_SENSE_WEIGHTS) - 1)]


def _unsafe_sources(words: Words, sources: Sources) -> set[str]:
    """The words that are tied to a class, unless the texts show that moving toward those of that class is safe.

    A word from a single text has no say in its own move, so that text is a fair trial of it. The move must foretell the
    text's label about as well as the prior does. The score is logarithmic, so a few harmless words that become damning
    ones outweigh many right guesses.
    """
    usage, leanings, prior = words.usage, words.usage.leanings(2), words.usage.prior.clip(min=1e-9)
    trials = defaultdict(list)
    for word, listed in sources.items():
        if usage.count(word) == 1 and (likeliest := max(listed, key=listed.__getitem__)) in words.tied:
            (label,) = usage.by_class[word]
            trials[(leanings[likeliest] / prior).argmax()].append(
                math.log(_mean(listed, leanings)[label] / prior[label])
            )
    safe = {label for label, gains in trials.items() if len(gains) >= _FEWEST_TRIALS and np.mean(gains) > -_TOLERANCE}
    return {word for word in words.tied if (leanings[word] / prior).argmax() not in safe}


def _mean(sources: Mapping[str, float], leanings: Mapping[str, Shares]) -> Shares:
    mean: Shares = np.average([leanings[word] for word in sources], axis=0, weights=np.sqrt(list(sources.values())))
    return mean
