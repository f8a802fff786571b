"""The texts of one request on their way from the reader to their verdicts, within the limits on a request."""

import time
from collections import deque
from concurrent.futures import Future

from mc2f.common.errors import TextError
from mc2f.models.classifier.rows import TextRows
from mc2f.models.verdict import Verdict, View
from mc2f.server.inference.reader_processes import Readers
from mc2f.server.inference.verdicts import Answered, Manner
from mc2f.server.refusals import Refusal, too_large
from mc2f.server.settings import Limits

# No text counts for more reading than this, since the first in a language also pays for loading its lexicon.
_MOST_SECONDS_A_TEXT = 0.25


class Order:
    """Numbered `texts` for the defender of some `readers` to judge in a `manner`. Cancelling `answer` drops the work.

    With `limits`, they may take what is left after the request's `used_tokens`. A text that cannot be read refuses
    them all. If `faults` is given, its refusal goes there instead. The rows of the others go into `items`.
    """

    def __init__(
        self,
        readers: Readers,
        texts: dict[int, str],
        manner: Manner,
        limits: Limits | None = None,
        faults: dict[int, Refusal] | None = None,
        used_tokens: int = 0,
    ) -> None:
        self.readers, self.unread = readers, deque(texts)
        self.characters = sum(map(len, texts.values()))
        self.items: dict[int, TextRows] = {}
        self.answer: Future[list[Verdict]] = Future()
        self.placed_at = time.perf_counter()
        self.read_characters, self.reading_seconds = 0, 0.0
        self._texts, self._limits, self._faults, self._tokens = texts, limits, faults, used_tokens
        self._reading = readers.read(list(texts.values()), manner)

    def read_next(self) -> None:
        """Read the first of the `unread` texts."""
        index, limits = self.unread.popleft(), self._limits
        if limits and self.reading_seconds > limits.reading_seconds:
            message = f"the texts before it took over {limits.reading_seconds:g} seconds to read; send fewer at a time"
            return self._refuse(index, Refusal(413, f"text {index}: {message}", "input"))
        item, seconds = next(self._reading)
        self.read_characters += len(self._texts[index])
        self.reading_seconds += min(seconds, _MOST_SECONDS_A_TEXT)
        if isinstance(item, TextError):
            return self._refuse(index, Refusal(422, f"text {index}: {item}", "input"))
        self.items[index] = item
        self._tokens += _counted_tokens(item)
        if limits and self._tokens > limits.request_tokens:
            raise too_large(limits.request_tokens, "tokens")
        return None

    def answers(self, verdicts: list[Verdict]) -> dict[int, Answered]:
        """The `verdicts` of its `answer`, each with its text and by that text's number."""
        return {
            index: Answered(self._texts[index], verdict, item.tokens, _counted_tokens(item))
            for (index, item), verdict in zip(self.items.items(), verdicts, strict=True)
        }

    def _refuse(self, index: int, refusal: Refusal) -> None:
        if self._faults is None:
            raise refusal
        self._faults[index] = refusal


def _counted_tokens(item: TextRows) -> int:
    """What a text counts for in a request's limit. Another view may be much longer than the main one."""
    if len(item.views) == 1:
        return item.tokens
    return max(item.tokens, *(sum(map(len, item.views.get(view, ()))) // 2 for view in (View.AS_SENT, View.HIDDEN)))
