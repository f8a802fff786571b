"""Column names, and the ones that people give to texts and labels."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache

_LONGEST_FOLDED = 1000  # normalising takes quadratic time in a run of marks

# In each pair, a name of the first kind beats those of the second.
TEXT_NAMES = (
    frozenset({"text"}),
    frozenset(
        {"body", "comment", "comment text", "comments", "content", "document", "feedback", "full text", "input"}
        | {"message", "post", "prompt", "review", "review text", "reviews", "sentence", "sms", "texts", "tweet"}
        | {"utterance"}
    ),
)
LABEL_NAMES = (
    frozenset({"label"}),
    frozenset({"category", "cats", "class", "intent", "labels", "polarity", "sentiment", "target", "topic"}),
)
LIST_NAMES = frozenset({"categories", "classes", "tags", "topics"})


def fold(name: str) -> str:
    """A name without regard to letter case, spacing, underscores or Unicode form."""
    return _fold(name) if len(name) <= _LONGEST_FOLDED else name


@lru_cache(maxsize=2**15)
def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def unique_names(wanted: Iterable[str], taken: Container[str] = ()) -> Iterator[str]:
    """The `wanted` names, with `name (2)` and so on for one that is repeated or `taken`."""
    given: set[str] = set()
    copies: dict[str, int] = {}
    for name in wanted:
        candidate = name
        while candidate in given or candidate in taken:
            copies[name] = copies.get(name, 1) + 1
            candidate = f"{name} ({copies[name]})"
        given.add(candidate)
        yield candidate


def as_written(name: str) -> str:
    """A folded name without what `unique_names` added."""
    return fold(re.sub(r" \(\d+\)$", "", name))
