"""Limits on connections, which apply before any key is checked.

Uvicorn's fast parser has no limit on the size of headers or on the time to send them, and its limit on connections
refuses probes too. So this extends its protocol.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from mc2f.server.metrics import Metrics
from mc2f.server.refusals import Refusal
from mc2f.server.settings import Settings

MOST_HEADERS = 256
MOST_PIPELINED = 16
_LINGER_SECONDS = 2  # closing a socket with unread input resets it, and the sender might never see the refusal


class Pool:
    """The connections of one port. Past `most`, a new one takes the place of the one that has been idle longest."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.connections: OrderedDict[Connection, None] = OrderedDict()

    def add(self, connection: "Connection") -> None:
        self.connections[connection] = None
        if len(self.connections) > self.most:
            next(each for each in self.connections if not each.is_being_answered).drop("too_many")


class Connection(HttpToolsProtocol):
    """`pools` holds a pool for each port. The other keyword arguments are uvicorn's."""

    def __init__(self, pools: Mapping[int | None, Pool], settings: Settings, metrics: Metrics, **more: Any) -> None:
        super().__init__(**more)
        self._pools, self._settings, self._metrics = pools, settings, metrics
        self._room = settings.limits.header_bytes  # for what comes before the next byte of a body
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._read_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._refused = False
        self.url = b""

    @property
    def is_being_answered(self) -> bool:
        """Whether the caller waits for the server, and not the server for the caller."""
        return bool(self._unanswered) and not self._unanswered[0].more_body and not self.flow.write_paused

    def drop(self, cause: str | None = None) -> None:
        """Close at once, and count the `cause` if there is one."""
        if cause:
            self._metrics.dropped.labels(cause).inc()
        self._abandon()
        self._pool.connections.pop(self, None)
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so `pause_writing` tells of any reply that the caller does not read
        self._wait_for_caller(self._settings.limits.header_seconds, "slow_headers")
        self._pool = self._pools[self.server[1] if self.server else None]
        self._pool.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._abandon()
        self._pool.connections.pop(self, None)
        self._stop_waiting()
        self.resume_writing()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._unset_keepalive_if_required()
        try:
            self._feed(data)
        except Refusal as refusal:
            self._refuse(refusal)
        except httptools.HttpParserError as error:
            ours = error.__context__  # what a callback raised
            self._refuse(ours if isinstance(ours, Refusal) else _not_http())
        if not self._unanswered and not self._read_timer:
            self._wait_for_caller(self._settings.limits.header_seconds, "slow_headers")

    def _feed(self, data: bytes) -> None:
        while data:
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + piece[upgrade.args[0] :] + data
            if not self._room:
                most = self._settings.limits.header_bytes
                raise Refusal(431, f"the headers are over the limit of {most} bytes; send fewer or shorter ones")

    def _without_upgrade(self) -> bytes:
        """The request's head again, for a new parser. After an offer such as `Upgrade: h2c`, the old skips the body."""
        headers = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        if len(headers) == len(self.headers):  # CONNECT
            raise _not_http()
        line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        return b"\r\n".join([line, *headers, b"", b""])

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= MOST_HEADERS:
            raise Refusal(431, f"the request is over the limit of {MOST_HEADERS} headers; send fewer")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._room = self._settings.limits.header_bytes
        if self.parser.should_upgrade():
            return
        if len(self._unanswered) >= MOST_PIPELINED:
            raise Refusal(400, f"over {MOST_PIPELINED} requests wait on this connection; read their replies first")
        super().on_headers_complete()
        self._unanswered.append(self.cycle)
        self._stop_waiting()
        self._pool.connections.move_to_end(self)

    def on_body(self, body: bytes) -> None:
        self._room = self._settings.limits.header_bytes
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = self._settings.limits.header_bytes
        if self.parser.should_upgrade():
            return
        super().on_message_complete()
        if self.cycle.response_complete:  # it was refused before its body had come, and the connection is idle now
            self._wait_for_caller(self.timeout_keep_alive, None)

    def on_response_complete(self) -> None:
        self._unanswered.popleft()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(self._settings.deadline_seconds, self.drop, "unread_reply")

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def _refuse(self, refusal: Refusal) -> None:
        """Answer, and throw away what else the caller sends until it closes or its time is up."""
        self._metrics.dropped.labels("large_headers" if refusal.status == 431 else "bad_http").inc()
        self._abandon()
        response = refusal.response(unquote(self.url.partition(b"?")[0]))
        headers = [b"%s: %s\r\n" % header for header in (*response.raw_headers, (b"connection", b"close"))]
        if not self.transport.is_closing():
            self.transport.write(b"".join([STATUS_LINE[refusal.status], *headers, b"\r\n", response.body]))
            self.transport.write_eof()
            self.flow.resume_reading()
        self._wait_for_caller(_LINGER_SECONDS, None)

    def _abandon(self) -> None:
        """Tell all requests that their caller has gone. Uvicorn tells only the last of several pipelined ones."""
        self._refused = True
        while self._unanswered:
            cycle = self._unanswered.pop()
            cycle.disconnected, cycle.waiting_for_100_continue = True, False
            cycle.message_event.set()

    def _wait_for_caller(self, seconds: float, cause: str | None) -> None:
        self._stop_waiting()
        self._read_timer = self.loop.call_later(seconds, self.drop, cause)

    def _stop_waiting(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None


def _not_http() -> Refusal:
    return Refusal(400, "this is not a valid HTTP/1.1 request; the server speaks neither TLS nor HTTP/2")
