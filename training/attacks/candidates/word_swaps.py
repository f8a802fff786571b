"""Candidates that replace a whole word with a neighbour from WordNet or a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from mc2f.models.reader.edits import match_case
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.search_space import Candidates
from mc2f.training.lexicon.thesaurus import Thesaurus


@dataclass(frozen=True)
class Synonyms:
    """The first `limit` neighbours of a word in the thesauri, in the word's letter case."""

    thesauri: tuple[Thesaurus, ...]
    limit: int | None = None

    def __call__(self, draft: Draft, place: int, random: Random) -> list[str]:
        word = draft.word(place)
        neighbours = (other for thesaurus in self.thesauri for other in thesaurus(word.lower()))
        cased = (match_case(other, word) for other in neighbours if other and other.lower() != word.lower())
        return list(dict.fromkeys(cased))[: self.limit]


@dataclass(frozen=True)
class Sampled:
    """A random choice of at most `limit` words from all the `sources` together."""

    sources: Sequence[Candidates]
    limit: int

    def __call__(self, draft: Draft, place: int, random: Random) -> list[str]:
        words = [word for source in self.sources for word in source(draft, place, random) if word]
        return random.sample(words, min(len(words), self.limit))
