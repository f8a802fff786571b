"""A request's way from its bytes to its verdicts: key, limits, model, queue and deadline."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Generic

from fastapi import Request
from fastapi.responses import JSONResponse

from mc2f.models.defender import Defender
from mc2f.models.verdict import Verdict
from mc2f.server.api.bodies import BodyReader
from mc2f.server.api.requests import Body, PipelineRequest, parse
from mc2f.server.audit import Audit, Decision
from mc2f.server.config import Keys
from mc2f.server.errors import Refusal, caller_left, overloaded, too_many_tokens, unavailable
from mc2f.server.inference.model import Result, ServedModel, Version, counted_tokens
from mc2f.server.inference.registry import Registry
from mc2f.server.inference.verdicts import Answered
from mc2f.server.settings import Expose, Limits, Settings

_CHARACTERS_A_TOKEN = 3  # a low guess, so that a full queue refuses a request before reading it rather than after
_BUSY_CONNECTIONS = 0.9  # the share that may wait for a model; the rest can always make room for a probe
_SMALL_REPLY_TEXTS = 8
_REFUSAL_SECONDS = 0.25


class Service:
    """`draining` turns readiness off, and `closed` then refuses new work. `pending` counts unanswered requests."""

    def __init__(self, registry: Registry, keys: Keys, audit: Audit | None, settings: Settings) -> None:
        self.registry, self.keys, self.audit, self.settings = registry, keys, audit, settings
        self.draining = self.closed = False
        self.pending = self._at_models = 0
        self._bodies = BodyReader(settings.limits.body_bytes)

    @property
    def alive(self) -> bool:
        """One model's dead worker is no reason to restart the others."""
        models = self.registry.models
        return not models or any(model.worker.alive for model in models.values())

    @property
    def ready(self) -> bool:
        return bool(self.registry.models) and self.alive and not self.draining

    @property
    def gives_scores(self) -> bool:
        return self.settings.expose is Expose.SCORES

    def admit(self, request: Request) -> None:
        """Refuse a `request` that has no valid key, or that comes too early or too late."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        key = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        if not self.keys.accepts(key.encode("latin-1")):
            message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
            raise Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})
        if self.closed or not self.registry.models or not self.alive:
            raise unavailable("shutting down" if self.closed else "not ready")

    def find(self, name: object) -> ServedModel:
        """The model of this `name`, which may end in a fingerprint as in a reply. With no name, it is the first."""
        models = self.registry.models
        if len(models) == 1 or name is None or name == "":
            return next(iter(models.values()))
        if isinstance(name, str) and (model := models.get(name.partition("@")[0])):
            return model
        raise Refusal(404, f"there is no model of this name; the models are {', '.join(models)}", "model")

    @asynccontextmanager
    async def accept(self, request: Request, kind: type[Body]) -> AsyncIterator["Call[Body]"]:
        """Admit a `request` and parse its body of this `kind`. A draining server waits for the end of the block."""
        self.admit(request)
        self.pending += 1
        try:
            deadline = asyncio.get_running_loop().time() + self.settings.deadline_seconds
            body = parse(kind, await self._bodies.read(request, deadline), self.settings.limits.texts)
            model = self.find(body.model)
            request.state.model = model.name
            self._check(body, model)
            gone = asyncio.ensure_future(request.receive())
            self._at_models += 1
            try:
                with model.answering() as version:
                    yield Call(self, request, body, model, version, deadline, gone)
            except Refusal as refusal:
                if refusal.status == 429 and len(self.registry.models) > 1:
                    # Callers who try again at once would keep the event loop, which all models share, busy refusing.
                    await asyncio.sleep(_REFUSAL_SECONDS)
                raise
            finally:
                self._at_models -= 1
                gone.cancel()
        finally:
            self.pending -= 1

    def _check(self, body: object, model: ServedModel) -> None:
        if isinstance(body, PipelineRequest) and body.return_reading and not self.gives_scores:
            message = "this server withholds readings, which show what disguises it sees through; leave this field out"
            raise Refusal(403, message, "return_reading")
        if not model.worker.alive:
            raise unavailable("without this model's inference worker")
        # Among several models, one may hold no more connections than it leaves free, so a flood cannot take them all.
        free = _BUSY_CONNECTIONS * self.settings.limits.connections - self._at_models
        if free <= (model.share.requests if len(self.registry.models) > 1 else 0):
            raise overloaded(1)


@dataclass
class Call(Generic[Body]):
    """An accepted request, which one `version` of a `model` answers. Its work ends at `deadline`, or once it is `gone`.

    After `answer`, `tokens` is the length of its texts.
    """

    service: Service
    request: Request
    body: Body
    model: ServedModel
    version: Version
    deadline: float
    gone: asyncio.Future[Any]
    tokens: int = field(default=0, init=False)

    async def answer(self) -> list[Verdict | Refusal]:
        """A verdict for each text of the body, counted and audited. Only `item_errors` can put a refusal among them."""
        texts, faults = self.body.texts, dict[int, Refusal]()
        answers = await self._through_cache(faults if self.body.allows_item_errors else None)
        verdicts, self.tokens = [each.verdict for each in answers], sum(each.tokens for each in answers)
        self.model.metrics.count(verdicts)
        flagged = sum(bool(verdict.detection and verdict.detection.flagged) for verdict in verdicts)
        self.request.state.logged = {"texts": len(verdicts), "flagged": flagged}
        rest = iter(verdicts)
        outcomes = [faults[index] if index in faults else next(rest) for index in range(len(texts))]
        if audit := self.service.audit:
            judged = zip(texts, self.body.text_ids, outcomes, strict=True)
            decisions = [Decision(text, id, outcome) for text, id, outcome in judged if isinstance(outcome, Verdict)]
            await audit.record(self.request.state.id, self.version, decisions)
        return outcomes

    async def classify(self, defender: Defender) -> list[Verdict]:
        """What a `defender` of this version says of the body's texts. It is neither counted nor audited."""
        return await self._uncached(defender, self.body.texts, self.service.settings.limits)

    async def classify_variants(self, texts: list[str]) -> list[Verdict]:
        """Verdicts on a bounded number of `texts` that the server made itself. They are neither counted nor audited."""
        return await self._uncached(self.version.defender, texts, None)

    async def reply(self, content: Callable[[], object]) -> JSONResponse:
        """The reply with this `content`. A large one is built in a thread, since thousands of spans take a while."""
        texts = self.body.texts
        if len(texts) <= _SMALL_REPLY_TEXTS:
            return JSONResponse(content())
        return await self.model.off_loop(lambda: JSONResponse(content()), sum(map(len, texts)))

    async def _through_cache(self, faults: dict[int, Refusal] | None) -> list[Answered]:
        """The answers for the body's texts, in order. Cached texts count toward the request's limits like any other."""
        texts, cache, limits = self.body.texts, self.version.verdicts, self.service.settings.limits
        answers = cache.find(texts)
        if (used := sum(each.counts for each in answers.values())) > limits.request_tokens:
            raise too_many_tokens(limits.request_tokens)
        new = {index: text for index, text in enumerate(texts) if index not in answers}
        fresh = await self._run(self.version.defender, new, limits, faults, used) if new else {}
        self.model.metrics.cached.inc(len(answers))
        for answer in fresh.values():
            cache.keep(answer)
        return [answer for _, answer in sorted((answers | fresh).items())]

    async def _uncached(self, defender: Defender, texts: Sequence[str], limits: Limits | None) -> list[Verdict]:
        return [each.verdict for each in (await self._run(defender, dict(enumerate(texts)), limits, None, 0)).values()]

    async def _run(
        self,
        defender: Defender,
        texts: dict[int, str],
        limits: Limits | None,
        faults: dict[int, Refusal] | None,
        used_tokens: int,
    ) -> dict[int, Answered]:
        model, characters, dropped = self.model, sum(map(len, texts.values())), threading.Event()
        # A thread cannot be cancelled, so it looks itself.
        wanted = takewhile(lambda _: not dropped.is_set(), texts.items())
        with model.queue.reserved(characters / _CHARACTERS_A_TOKEN), model.metrics.stage("tokenize").time():
            reading = model.off_loop(lambda: model.tokenize(defender, wanted, limits, faults, used_tokens), characters)
            reading.add_done_callback(lambda _: dropped.set())
            queued = await self._wait(reading)
        if not (items := queued.encoding.items):
            return {}
        model.queue.put(queued)
        verdicts = await self._wait(asyncio.wrap_future(queued.answer))
        read = (index for index in texts if index not in (faults or ()))
        return {
            index: Answered(texts[index], verdict, item.tokens, counted_tokens(item))
            for index, verdict, item in zip(read, verdicts, items, strict=True)
        }

    async def _wait(self, work: asyncio.Future[Result]) -> Result:
        """The result of some `work`, which is dropped if the deadline passes or the caller leaves."""
        try:
            patience = self.deadline - asyncio.get_running_loop().time()
            await asyncio.wait([work, self.gone], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
            if self.gone.done():
                raise caller_left()
            seconds = self.service.settings.deadline_seconds
            raise Refusal(504, f"no answer within {seconds:g} seconds; send less, or later")
        finally:
            work.cancel()
