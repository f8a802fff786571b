"""Building a bundle's lexicon from its training texts and the thesauri."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader.lexicon import LONGEST_WORD, Lexicon
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus
from mc2f.training.lexicon.usage import Usage

_PSEUDO_COUNT = 0.3
_SWAPPED_SHARE = 0.5


def dictionary(tokenizer: Tokenizer, table: Mapping[str, Sequence[str]]) -> set[str]:
    """Correctly spelled words. A WordPiece vocabulary adds names; other kinds hold too many fragments."""
    words = (word.lower() for word in (*wordnet.all_forms(), *table, *tokenizer.whole_words()))
    return {word for word in words if word.isalpha() and len(word) <= LONGEST_WORD}


def build_lexicon(examples: Sequence[tuple[str, int]], known: Iterable[str], thesauri: Sequence[Thesaurus]) -> Lexicon:
    """A word from a single text that no dictionary has may be a typo or somebody's name, and is not stored."""
    usage, counts = Usage.of(examples), dict.fromkeys(sorted(known), 0)
    for word, seen in usage.by_class.items():
        if (word in counts or seen.total() > 1) and len(word) <= LONGEST_WORD and not word.isdecimal():
            counts[word] = seen.total()
    tied = frozenset(word for word in usage.by_class if word in counts and usage.is_tied(word))
    return Lexicon(counts, tied, _swap_odds(counts, thesauri))


def _swap_odds(counts: Mapping[str, int], thesauri: Sequence[Thesaurus]) -> dict[str, float]:
    """How much more often each word would be seen if half of all words were swapped at random."""
    swapped: dict[str, float] = defaultdict(float)
    for word, count in counts.items():
        if count and not is_stop(word):
            lists = [near for thesaurus in thesauri if (near := thesaurus(word))]
            for near in lists:
                for other in near:
                    swapped[other] += _SWAPPED_SHARE * count / len(near) / len(lists)
    odds = {}
    for word in swapped.keys() | {word for word, count in counts.items() if count and not is_stop(word)}:
        count = counts.get(word, 0)
        ratio = (swapped.get(word, 0) + (1 - _SWAPPED_SHARE) * count + _PSEUDO_COUNT) / (count + _PSEUDO_COUNT)
        if value := round(math.log(ratio), 1):
            odds[word] = value
    return odds
