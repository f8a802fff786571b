"""The verdict cache. A spam wave repeats one text, which then needs neither the reader nor the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from sys import getsizeof

from cachetools import LRUCache

from mc2f.models.verdict import Verdict

# Upper bounds on what Python takes for an entry's fixed parts, for each of its classes, and for each span.
_ENTRY_BYTES, _CLASS_BYTES, _SPAN_BYTES = 1200, 48, 200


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
        return (
            _ENTRY_BYTES + _CLASS_BYTES * len(verdict.probs) + _SPAN_BYTES * len(spans) + sum(map(getsizeof, strings))
        )


class VerdictCache:
    """The latest answers of one model under one policy, within `most_bytes`. Only the event loop uses it."""

    def __init__(self, most_bytes: int) -> None:
        self._answers = LRUCache[str, Answered](most_bytes, lambda answer: answer.size)

    @property
    def size(self) -> float:
        return self._answers.currsize

    def find(self, texts: Sequence[str]) -> dict[int, Answered]:
        """The answers that it has for `texts`, by their index."""
        return {index: answer for index, text in enumerate(texts) if (answer := self._answers.get(text))}

    def keep(self, answer: Answered) -> None:
        if answer.size <= self._answers.maxsize:
            self._answers[answer.text] = answer
