"""Replicas tell each other their fingerprints through a stream in Valkey or Redis.

Each replica keeps the whole history in its own memory, and applies the rules itself. So a verdict waits for one round
trip at most, and when the stream is lost a replica still knows all that it has seen or heard.
"""

import asyncio
import secrets
import time
from array import array
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from heapq import nsmallest

import msgpack
from valkey.asyncio import Valkey

from mc2f.common.errors import UserError
from mc2f.models.history import Fingerprint, History
from mc2f.server.logs import log, log_error
from mc2f.server.metrics import Metrics

_STREAM, _SECRET = "mc2f:history:1", "mc2f:history:1:secret"  # the number is the version of an entry's layout
_PATIENCE_SECONDS = 0.1  # the longest that a verdict waits
_IDLE_SECONDS, _GIVE_UP_SECONDS = 1.0, 5.0
_MOST_ENTRIES, _MOST_HASHES = 50_000, 512  # so the stream stays under 256 MB, and usually under 20
_ENTRIES_AT_ONCE, _MOST_UNSENT = 256, 2048


class Replication:
    """Keeps a `history` in step with the server at `url`. `run` does all the talking, for many requests at once.

    Replicas need one secret for their hashes. With `shares_secret`, the first to connect leaves its own in the server.
    """

    def __init__(self, url: str, history: History, metrics: Metrics, *, shares_secret: bool) -> None:
        try:
            self._client = Valkey.from_url(url)
        except ValueError:  # its message might quote a password
            raise UserError("--history-url is not valid; write it as redis://HOST:PORT, or rediss:// for TLS") from None
        self._history, self._metrics, self._shares_secret = history, metrics, shares_secret
        self._origin, self._last_read = secrets.token_bytes(8), b"0-0"
        self._unsent: deque[bytes] = deque(maxlen=_MOST_UNSENT)
        self._wanted, self._next_exchange = asyncio.Event(), asyncio.Event()
        self._failing = False
        metrics.history_failing.set_function(lambda: self._failing)

    async def share(self, texts: Sequence[Fingerprint]) -> None:
        """Send `texts` to the other replicas, and remember what they have sent. While that fails, nobody waits."""
        self._unsent.extend(map(_packed, texts))
        if not self._failing:
            self._wanted.set()
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._next_exchange.wait()
            except TimeoutError:
                self._fail(f"no answer within {_PATIENCE_SECONDS:g} seconds")
        if self._failing:
            self._metrics.history_unshared.inc(len(texts))

    async def run(self) -> None:
        """Exchange entries whenever a request asks, and at intervals, until this is cancelled."""
        while True:
            self._wanted.clear()
            exchange, self._next_exchange = self._next_exchange, asyncio.Event()
            try:
                async with asyncio.timeout(_GIVE_UP_SECONDS):
                    await self._exchange()
            except Exception as error:  # whatever the other server does, verdicts go on
                self._fail(str(error) or type(error).__name__)
            exchange.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _IDLE_SECONDS)

    async def _exchange(self) -> None:
        history, started = self._history, time.monotonic()
        commands = self._client.pipeline(transaction=False)
        sent = [self._unsent.popleft() for _ in range(min(len(self._unsent), _ENTRIES_AT_ONCE))]
        for entry in sent:
            commands.xadd(_STREAM, {self._origin: entry}, maxlen=_MOST_ENTRIES)
        commands.xtrim(_STREAM, minid=max(int(1000 * (history.clock() - history.seconds)), 0), approximate=False)
        if sent:
            commands.pexpire(_STREAM, int(1000 * history.seconds))
        if self._shares_secret:
            commands.set(_SECRET, history.secret, nx=True)
        commands.get(_SECRET)
        commands.xrange(_STREAM, b"(" + self._last_read, count=len(sent) + _ENTRIES_AT_ONCE)
        try:
            *_, secret, entries = await commands.execute()
        except BaseException:
            self._unsent.extendleft(reversed(sent))  # an entry that arrives twice counts once
            raise
        if self._failing and time.monotonic() - started < _PATIENCE_SECONDS:
            self._failing = False
            log("history_recovered")
        if self._shares_secret and secret:
            history.secret = secret
        if entries:
            self._last_read = entries[-1][0]
        heard = (_unpacked(each) for _, fields in entries for origin, each in fields.items() if origin != self._origin)
        now = history.clock()  # another replica's clock may be ahead
        history.remember([each._replace(time=min(each.time, now)) for each in heard])
        if self._unsent or len(entries) == len(sent) + _ENTRIES_AT_ONCE:
            self._wanted.set()

    def _fail(self, cause: str) -> None:
        if not self._failing:
            log_error("history_failed", cause=cause)
        self._failing = True


def _packed(text: Fingerprint) -> bytes:
    *plain, words, triples = text
    hashes = (array("I", nsmallest(_MOST_HASHES, each)).tobytes() for each in (words, triples))
    return bytes(msgpack.packb([*plain, *hashes]))


def _unpacked(entry: bytes) -> Fingerprint:
    *plain, words, triples = msgpack.unpackb(entry)
    return Fingerprint._make([*plain, frozenset(array("I", words)), frozenset(array("I", triples))])
