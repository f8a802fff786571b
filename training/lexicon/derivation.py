"""Deriving a broad table of synonyms from WordNet and a sentence encoder.

Neither serves alone. WordNet's synsets are narrow, and hold rare senses. An encoder puts "good" beside "bad" and "cat"
beside "dog". So a pair of words scores its similarity in the encoder plus the strength of its link in WordNet, and
pairs that WordNet shows to be opposites, or two kinds of one thing, are barred.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from wordfreq import get_frequency_dict

from mc2f.common.arrays import Array
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop

Table = dict[str, dict[str, list[tuple[float, str]]]]  # part of speech -> lemma -> (rank, synonym)
Synsets = Mapping[str, wordnet.Synset]
Embedder = Callable[[Sequence[str]], Array]

_RAREST = 5e-8  # a word's frequency
_SENSE_DECAY = 0.7
_LISTS = frozenset(
    {"achromatic", "cardinal", "chromatic", "ordinal", "periodic"}
)  # heads of colours, numbers and so on
_LINK_WEIGHT = 0.4
_ANY_LINK = 0.06
_LEAST_SCORE = {"ADJ": 0.52, "ADV": 0.52, "VERB": 0.52, "NOUN": 0.56}
_MOST_SYNONYMS = 24
_WORDS_AT_ONCE = 512
_OFFENSIVE = frozenset({"ethnic_slur", "obscenity", "disparagement"})


def derive_table(embed: Embedder) -> Table:
    """The synonyms of all but the rarest lemmas. `embed` gives each word a unit vector."""
    frequencies, synsets = get_frequency_dict("en"), {part: wordnet.synsets(part) for part in wordnet.PARTS}
    offensive = _offensive(synsets)

    def wanted(lemma: str, part: str) -> bool:
        known = len(lemma) > 2 and not (is_stop(lemma) or lemma in offensive) and frequencies.get(lemma, 0) >= _RAREST
        return known and (part, lemma) in wordnet.usual_lemmas(lemma)

    graphs = {part: _Graph.of(part, synsets[part], wanted) for part in wordnet.PARTS}
    lemmas = sorted({lemma for graph in graphs.values() for lemma in graph.lemmas})
    vectors = dict(zip(lemmas, embed(lemmas), strict=True))
    return {
        part: dict(graph.synonyms(np.stack([vectors[lemma] for lemma in graph.lemmas])))
        for part, graph in graphs.items()
    }


def _offensive(synsets: Mapping[str, Synsets]) -> set[str]:
    """The lemmas that WordNet marks as slurs or obscenities in their commonest sense as any part of speech."""
    usages = {(";u", offset) for offset, synset in synsets["NOUN"].items() if _OFFENSIVE.intersection(synset.words)}
    return {
        lemma
        for part, senses in synsets.items()
        for lemma, offsets in wordnet.sense_offsets(part).items()
        if usages.intersection(senses[offsets[0]].pointers)
    }


@dataclass(frozen=True)
class _Graph:
    """The `lemmas` of one `part` of speech. Each matrix is (lemmas, lemmas), and `links` has strengths up to 1."""

    part: str
    lemmas: list[str]
    links: sparse.csr_array
    opposites: sparse.csr_array
    barred: sparse.csr_array

    @classmethod
    def of(cls, part: str, synsets: Synsets, wanted: Callable[[str, str], bool]) -> Self:
        """Of the `wanted` lemmas of a `part` of speech that has these `synsets`. Names are left out."""
        numbers = {offset: number for number, offset in enumerate(synsets)}
        senses = {
            lemma: {numbers[offset]: _SENSE_DECAY**rank for rank, offset in enumerate(offsets)}
            for lemma, offsets in wordnet.sense_offsets(part).items()
            if lemma in synsets[offsets[0]].words and wanted(lemma, part)
        }

        def relation(*symbols: str) -> sparse.csr_array:
            targets = ((to for symbol, to in synset.pointers if symbol in symbols) for synset in synsets.values())
            return _matrix([{numbers[to]: 1.0 for to in row if to in numbers} for row in targets], len(numbers))

        has, same = _matrix(list(senses.values()), len(numbers)), sparse.eye_array(len(numbers))

        def between(related: sparse.csr_array) -> sparse.csr_array:
            return (has @ related @ has.T).minimum(1)

        similar, kind_of = relation("&"), relation("@")
        listing = sparse.diags_array([float(part == "ADJ" and each.words[0] in _LISTS) for each in synsets.values()])
        cluster = similar @ (same - listing) @ similar
        mates = between(same)
        # A kind of a thing says more than the thing does, but a manner of doing hardly does.
        wider = kind_of if part == "NOUN" else kind_of + kind_of.T
        near = between(0.7 * (similar + relation("^", "$")) + 0.4 * (cluster.minimum(1) + wider))
        links = mates.maximum(near).maximum(0.4 * (mates @ mates).minimum(1))
        side = same + similar + kind_of
        opposites = between(side @ relation("!") @ side.T)
        kinds = kind_of @ kind_of.T + kind_of.T if part == "NOUN" else similar @ listing @ similar
        return cls(part, list(senses), links, opposites, (opposites > 0.5 * links) + (between(kinds) > 1.5 * mates))

    def synonyms(self, vectors: Array) -> Iterator[tuple[str, list[tuple[float, str]]]]:
        """Each lemma with those that score high enough, given the lemmas' `vectors`."""
        # The encoder knows a rare word mostly by its spelling, so the words that are linked to it get a say.
        vectors = normalize(vectors + normalize(self.links.power(2) @ vectors)).astype(np.float32)
        contraries, least_score = normalize(self.opposites.power(2) @ vectors), _LEAST_SCORE[self.part]
        bonus = (_LINK_WEIGHT * self.links + _ANY_LINK * self.links.sign() - 2.0 * self.barred).astype(np.float32)
        for first in range(0, len(vectors), _WORDS_AT_ONCE):
            rows = slice(first, first + _WORDS_AT_ONCE)
            for row, (cosines, bonuses) in enumerate(
                zip(vectors[rows] @ vectors.T, bonus[rows].toarray(), strict=True), first
            ):
                lemma, scores = self.lemmas[row], cosines + bonuses
                near = [
                    (round(least_score - float(scores[at]), 3), self.lemmas[at])
                    for at in np.flatnonzero(scores >= least_score)
                    if at != row
                    and (bonuses[at] or self._trusts_encoder(lemma, self.lemmas[at]))
                    and scores[at] > vectors[at] @ contraries[row]  # or else it is likely an opposite
                ]
                if near:
                    yield lemma, sorted(near)[:_MOST_SYNONYMS]

    def _trusts_encoder(self, word: str, other: str) -> bool:
        """It finds nouns alike for their topic, and "subscribe" like "prescribe" for its spelling."""
        return self.part != "NOUN" and word[:4] != other[:4] and word[-6:] != other[-6:]


def _matrix(rows: Sequence[Mapping[int, float]], columns: int) -> sparse.csr_array:
    values, places = [value for row in rows for value in row.values()], [place for row in rows for place in row]
    return sparse.csr_array((values, places, np.cumsum([0, *map(len, rows)])), (len(rows), columns))
