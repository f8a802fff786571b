"""Candidates that replace a whole word with a neighbour from WordNet or a table."""

from dataclasses import dataclass
from random import Random

from mc2f.models.reader.edits import match_case
from mc2f.training.attacks.draft import Draft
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
