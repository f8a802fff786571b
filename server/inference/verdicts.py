"""The verdict cache. A spam wave repeats one text, which then needs neither the reader nor the encoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from sys import getsizeof
from typing import NamedTuple

from cachetools import LRUCache

from mc2f.models.options import TextFormat
from mc2f.models.verdict import Verdict

# Upper bounds on what Python takes for an entry's fixed parts, for each of its classes, and for each span.
_ENTRY_BYTES, _CLASS_BYTES, _SPAN_BYTES = 1400, 48, 200


class Manner(NamedTuple):
    """How a text is to be judged: the markup that it is written in, and whether it must go to full depth."""

    text_format: str = TextFormat.TEXT
    full_depth: bool = False


@dataclass(frozen=True)
class Answered:
    """A `text` with its `verdict`, its length in `tokens`, and the tokens that it `counts` for in a request's limit."""

    text: str
    verdict: Verdict
    tokens: int
    counts: int

    @property
    def size(self) -> int:
        verdict = self.verdict
        spans = verdict.detection.spans if verdict.detection else ()
        strings = self.text, verdict.reading, *(span.reads_as for span in spans)
        scores = len(verdict.probs) * (2 if verdict.would_be else 1)
        return _ENTRY_BYTES + _CLASS_BYTES * scores + _SPAN_BYTES * len(spans) + sum(map(getsizeof, strings))


class VerdictCache:
    """The latest answers of one model under one policy, within `most_bytes`. Only the event loop uses it.

    An answer is kept for its `caller` alone, since a quick reply would tell one key's holder what another has sent.
    """

    def __init__(self, most_bytes: int) -> None:
        self._answers = LRUCache[tuple[bytes, Manner, str], Answered](most_bytes, lambda answer: answer.size)

    @property
    def size(self) -> float:
        return self._answers.currsize

    def find(self, caller: bytes, manner: Manner, texts: Mapping[int, str]) -> dict[int, Answered]:
        """The answers that it has for a `caller`'s numbered `texts` in this `manner`, by their numbers."""
        known = self._answers
        return {index: known[key] for index, text in texts.items() if (key := (caller, manner, text)) in known}

    def keep(self, caller: bytes, manner: Manner, answer: Answered) -> None:
        if self._answers.maxsize and answer.size <= self._answers.maxsize:
            self._answers[caller, manner, answer.text] = answer
