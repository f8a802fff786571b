"""How models share the cores.

Each has threads of its own, among which the system divides the cores evenly. That suffices between two busy models.
A quiet one would also wait for Python's lock at each of its many small steps, so a busy model pauses for it.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_FEW_REQUESTS = 4
_LONGEST_PAUSE_SECONDS = 0.1
_LINGER_SECONDS = 0.005  # a caller's next request often follows its last at once
_LOOK_SECONDS = 0.002


class Share:
    """One model's part. `has_backlog` says if more than a batch waits for it, and `everyone` gives all the shares."""

    def __init__(self, has_backlog: Callable[[], bool], everyone: Callable[[], Iterable["Share"]]) -> None:
        self._has_backlog, self._everyone = has_backlog, everyone
        self.requests = 0
        self._answered_at = self._paused_at = self._free_until = 0.0
        self._lock = threading.Lock()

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
        """Pause if this model is busy and a quiet one has a request. It then runs for as long as it paused."""
        while self._should_pause():
            time.sleep(_LOOK_SECONDS)

    @property
    def _busy(self) -> bool:
        return self.requests > _FEW_REQUESTS or self._has_backlog()

    def _has_right_of_way(self, now: float) -> bool:
        return (self.requests > 0 or now - self._answered_at < _LINGER_SECONDS) and not self._busy

    def _should_pause(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if now >= self._free_until and self._busy and any(each._has_right_of_way(now) for each in self._everyone()):
                self._paused_at = self._paused_at or now
                if now - self._paused_at < _LONGEST_PAUSE_SECONDS:
                    return True
            if self._paused_at:
                self._free_until, self._paused_at = now + (now - self._paused_at), 0.0
            return False
