"""Column names, and the ones that people give to texts and labels."""

import re
import unicodedata
from functools import lru_cache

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


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without regard to letter case, spacing, underscores or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def unique_name(name: str, taken: list[str]) -> str:
    """`name`, or `name (2)` and so on where a header repeats it."""
    candidate, copies = name, 1
    while candidate in taken:
        copies += 1
        candidate = f"{name} ({copies})"
    return candidate


def as_written(name: str) -> str:
    """A folded name without what `unique_name` added."""
    return fold(re.sub(r" \(\d+\)$", "", name))
