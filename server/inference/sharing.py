"""How models share the cores.

Each has threads of its own, among which the system divides the cores evenly. That suffices between two busy models.
A quiet one would also wait for Python's lock at each of its many small steps, so a busy model pauses for it.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_FEW_REQUESTS = 4
_PAUSE_SECONDS = 0.1, 1.0  # bounds on the longest pause, which follows the length of a batch
_LINGER_SECONDS = 0.015  # a caller's next request often follows its last at once
_LOOK_SECONDS = 0.002


class Share:
    """One model's part. `has_backlog` says if more than a batch waits for it, and `everyone` gives all the shares.

    The worker notes in `batch_seconds` how long its last batch took.
    """

    def __init__(self, has_backlog: Callable[[], bool], everyone: Callable[[], Iterable["Share"]]) -> None:
        self._has_backlog, self._everyone = has_backlog, everyone
        self.requests = 0
        self.batch_seconds = 0.0
        self._answered_at = 0.0
        self._thread = threading.local()

    @contextmanager
    def request(self) -> Iterator[None]:
        """Count a request while it is answered. Only the event loop calls this."""
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1
            self._answered_at = time.monotonic()

    def give_way(self) -> None:
        """Pause while this model is busy and a quiet one has a request. The thread then runs as long as it paused."""
        started = now = time.monotonic()
        if now < getattr(self._thread, "free_until", 0):
            return
        # A batch cannot be interrupted. A pause that is a little shorter earns time for one, and not for two.
        end = now + min(max(_PAUSE_SECONDS[0], 0.9 * self.batch_seconds), _PAUSE_SECONDS[1])
        while now < end and self._busy and any(each._has_right_of_way(now) for each in self._everyone()):
            time.sleep(_LOOK_SECONDS)
            now = time.monotonic()
        self._thread.free_until = now + (now - started)

    @property
    def _busy(self) -> bool:
        return self.requests > _FEW_REQUESTS or self._has_backlog()

    def _has_right_of_way(self, now: float) -> bool:
        return (self.requests > 0 or now - self._answered_at < _LINGER_SECONDS) and not self._busy
