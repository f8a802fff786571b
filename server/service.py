"""A request's way from its bytes to its verdicts: key, limits, queue and deadline."""

import asyncio
import hmac
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Generic

from fastapi import Request
from starlette.requests import ClientDisconnect

from mc2f.common.errors import TextError
from mc2f.models.defender import Defender
from mc2f.models.verdict import Verdict
from mc2f.server.audit import Audit
from mc2f.server.errors import Refusal, overloaded, unavailable
from mc2f.server.logs import log_failure
from mc2f.server.metrics import Metrics
from mc2f.server.queue import QueuedRequest, RequestQueue, passage_tokens
from mc2f.server.schemas import Body, parse
from mc2f.server.settings import Settings
from mc2f.server.worker import Worker

_BYTES_A_TOKEN = 3  # a low guess, so that a full queue refuses a request before tokenizing it rather than after
_SHORT_CHARACTERS = 4096
_BODIES_IN_MEMORY = 32  # of the largest size


@dataclass(frozen=True)
class Answered(Generic[Body]):
    body: Body
    verdicts: list[Verdict]
    tokens: int


class Service:
    """`draining` turns readiness off, and `closed` then refuses new work."""

    def __init__(self, load: Callable[[], Defender], settings: Settings) -> None:
        self.settings = settings
        self.queue = RequestQueue(settings)
        self.metrics = Metrics(self.queue, lambda: self.ready)
        self.worker = Worker(load, self.queue, self.metrics)
        self.draining = self.closed = False
        self.pending = 0
        self._audit = Audit(settings.audit_file, settings.audit_bytes) if settings.audit_file else None
        self._keys = [sha256(key.encode()).digest() for key in settings.api_keys]
        # Short requests have a thread of their own, so that they never wait for long ones to be read.
        self._short_reader, self._long_readers = ThreadPoolExecutor(1, "reader"), ThreadPoolExecutor(2, "reader")
        self._bytes_held = 0

    @property
    def ready(self) -> bool:
        return self.worker.defender is not None and self.worker.alive and not self.draining

    def admit(self, request: Request) -> Defender:
        """The model, for a caller with a valid key."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        key = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        offered = sha256(key.encode("latin-1")).digest()
        if self._keys and not sum(hmac.compare_digest(offered, known) for known in self._keys):
            message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
            raise Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})
        if self.worker.defender is None or self.closed or not self.worker.alive:
            raise unavailable("shutting down" if self.closed else "not ready")
        return self.worker.defender

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Work for which a draining server waits."""
        self.pending += 1
        try:
            yield
        finally:
            self.pending -= 1

    async def answer(self, request: Request, kind: type[Body], defender: Defender) -> Answered[Body]:
        with self.counted():
            deadline = asyncio.get_running_loop().time() + self.settings.deadline_seconds
            content = await self._read(request, deadline)
            with self.queue.reserved(len(content) / _BYTES_A_TOKEN):
                body = parse(kind, content, self.settings.limits.texts)
                queued = await self.tokenize(defender, body.texts)
            verdicts = await self.classify(request, queued, deadline)
            self.metrics.count(verdicts)
            flagged = sum(bool(verdict.detection and verdict.detection.flagged) for verdict in verdicts)
            request.state.logged = {"texts": len(verdicts), "flagged": flagged}
            if self._audit and flagged:
                await self._record(self._audit, request.state.id, defender.fingerprint, body.texts, verdicts)
            return Answered(body, verdicts, sum(item.tokens for item in queued.encoding.items))

    async def classify(self, request: Request, queued: QueuedRequest, deadline: float | None = None) -> list[Verdict]:
        """Queue the work, and drop it if the deadline passes or the caller leaves."""
        self.queue.put(queued)
        answer, gone = asyncio.wrap_future(queued.answer), asyncio.ensure_future(request.receive())
        patience = self.settings.deadline_seconds if deadline is None else deadline - asyncio.get_running_loop().time()
        try:
            waited: list[asyncio.Future[object]] = [answer, gone]  # type: ignore[list-item]
            await asyncio.wait(waited, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
            if gone.done():
                raise Refusal(499, "the caller left")
            raise Refusal(504, f"no answer within {self.settings.deadline_seconds:g} seconds; send less, or later")
        finally:
            answer.cancel()
            gone.cancel()

    async def _read(self, request: Request, deadline: float) -> bytes:
        limit = self.settings.limits.body_bytes
        declared = int(request.headers.get("content-length", 0))
        too_large = Refusal(413, f"the body is over the limit of {limit} bytes; split the request")
        if declared > limit:
            raise too_large
        self.queue.check_room(declared / _BYTES_A_TOKEN)
        content = bytearray()
        try:
            async with asyncio.timeout_at(deadline):
                async for chunk in request.stream():
                    content += chunk
                    self._bytes_held += len(chunk)
                    if len(content) > limit:
                        raise too_large
                    if self._bytes_held > _BODIES_IN_MEMORY * limit and len(content) > _SHORT_CHARACTERS:
                        raise overloaded(1)
        except TimeoutError:
            raise Refusal(408, "the body did not arrive in time", headers={"Connection": "close"}) from None
        except ClientDisconnect:
            raise Refusal(499, "the caller left") from None
        finally:
            self._bytes_held -= len(content)
        return bytes(content)

    async def tokenize(self, defender: Defender, texts: list[str]) -> QueuedRequest:
        limits = self.settings.limits
        for index, text in enumerate(texts):
            if len(text) > limits.text_characters:
                raise Refusal(413, f"text {index} is over the limit of {limits.text_characters} characters", "input")

        def tokenize() -> QueuedRequest:
            items, tokens = [], 0
            for index, text in enumerate(texts):
                try:
                    items.append(defender.tokenize(text))
                except TextError as error:
                    raise Refusal(422, f"text {index}: {error}", "input") from None
                # A text that cleaning shortens may also be read as it came.
                tokens += max(items[-1].tokens, sum(map(len, items[-1].raw_rows)) // 2)
                if tokens > limits.request_tokens:
                    raise Refusal(413, f"the request is over the limit of {limits.request_tokens} tokens", "input")
            passages = sum(passage_tokens(defender, item) for item in items)
            return QueuedRequest(defender, defender.begin(items), passages)

        with self.metrics.stage("tokenize").time():
            threads = self._short_reader if sum(map(len, texts)) <= _SHORT_CHARACTERS else self._long_readers
            return await asyncio.get_running_loop().run_in_executor(threads, tokenize)

    @staticmethod
    async def _record(audit: Audit, request_id: str, model: str, texts: list[str], verdicts: list[Verdict]) -> None:
        try:
            await asyncio.to_thread(audit.record, request_id, model, texts, verdicts)
        except OSError as error:  # a full disk must not take the classifier down
            log_failure(error)
