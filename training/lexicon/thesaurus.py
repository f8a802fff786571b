"""Thesauri: functions from a lower-case word to those that may replace it."""

from collections.abc import Callable, Mapping, Sequence

from mc2f.training.lexicon import wordnet

Thesaurus = Callable[[str], Sequence[str]]


def from_table(table: Mapping[str, Sequence[str]]) -> Thesaurus:
    """The thesaurus of a user's `table` of words and their neighbours."""
    folded: dict[str, list[str]] = {}
    for word, neighbours in table.items():
        folded.setdefault(word.lower(), []).extend(neighbours)
    return lambda word: folded.get(word, ())


def thesauri_with(table: Mapping[str, Sequence[str]] | None) -> tuple[Thesaurus, ...]:
    """The user's `table` if there is one, and then WordNet."""
    return (from_table(table), wordnet.synonyms) if table else (wordnet.synonyms,)
