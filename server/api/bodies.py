"""Reading request bodies within limits on their size, their time, and the memory that all of them hold."""

import asyncio
import time
import zlib
from dataclasses import dataclass, field

from fastapi import Request
from starlette.requests import ClientDisconnect

from mc2f.server.refusals import Refusal, caller_left

_BODIES_IN_MEMORY = 32  # of the largest size
_LENGTH_DIGITS = 20
_CLOSE = {"Connection": "close"}
_OTHER_ENCODINGS = ("br", "compress", "deflate", "zstd")


@dataclass(eq=False)
class _Upload:
    timeout: asyncio.Timeout
    content: bytearray = field(default_factory=bytearray)
    started: float = field(default_factory=time.monotonic)


class BodyReader:
    """When unfinished bodies fill their memory, the one that has held the most for the longest is refused.

    So a sender who stalls loses its own request, and no other.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._uploads: dict[_Upload, int] = {}  # with the bytes that each holds
        self._held = 0

    async def read(self, request: Request, deadline: float) -> bytes:
        """The body of a `request`, unpacked, if it arrives before the event loop's time `deadline`."""
        length = request.headers.get("content-length", "0")
        if len(length) > _LENGTH_DIGITS:
            raise Refusal(400, "Content-Length has too many digits; give the body's size in bytes")
        self._check_size(int(length))
        encoding = request.headers.get("content-encoding", "").lower()
        if encoding not in {"", "identity", "gzip", "x-gzip"}:
            named = f"the Content-Encoding {encoding}" if encoding in _OTHER_ENCODINGS else "this Content-Encoding"
            message = f"{named} is not supported; send the body as it is, or in gzip"
            raise Refusal(415, message, headers={"Accept-Encoding": "gzip"})
        content = await self._receive(request, deadline)
        return self._unpacked(content) if encoding.endswith("gzip") else content

    async def _receive(self, request: Request, deadline: float) -> bytes:
        upload = _Upload(asyncio.timeout_at(deadline))
        self._uploads[upload] = 0
        try:
            async with upload.timeout:
                async for chunk in request.stream():
                    upload.content += chunk
                    self._check_size(len(upload.content))
                    self._hold(upload, len(chunk))
            return bytes(upload.content)
        except TimeoutError:
            if upload in self._uploads:
                raise Refusal(408, "the body did not arrive in time", headers=_CLOSE) from None
            message = "too many large bodies are arriving, and this one was the slowest; send it again"
            raise Refusal(429, message, headers=_CLOSE | {"Retry-After": "1"}) from None
        except ClientDisconnect:
            raise caller_left() from None
        finally:
            self._held -= self._uploads.pop(upload, 0)
            upload.content.clear()  # a refusal's traceback would keep it until the next garbage collection

    def _hold(self, upload: _Upload, size: int) -> None:
        if upload in self._uploads:
            self._uploads[upload] += size
            self._held += size
        while self._held > _BODIES_IN_MEMORY * self._most_bytes:
            now = time.monotonic()
            slowest = max(self._uploads, key=lambda each: len(each.content) * (now - each.started))
            self._held -= self._uploads.pop(slowest)
            if not slowest.timeout.expired():
                slowest.timeout.reschedule(0)

    def _unpacked(self, content: bytes) -> bytes:
        stream = zlib.decompressobj(wbits=zlib.MAX_WBITS + 16)
        try:
            unpacked = stream.decompress(content, self._most_bytes + 1)
        except zlib.error:
            unpacked = b""
        self._check_size(len(unpacked))
        if not stream.eof or stream.unused_data:
            raise Refusal(400, "the body is not one whole gzip stream, as its Content-Encoding says; send it again")
        return unpacked

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise Refusal(413, f"the body is over the limit of {self._most_bytes} bytes; split the request")
