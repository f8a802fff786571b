"""A request's way from its bytes to its verdicts: key, limits, model, queue and deadline."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic

from fastapi import Request

from mc2f.models.defender import Defender
from mc2f.models.history import Recognition
from mc2f.models.options import TextFormat
from mc2f.models.verdict import Verdict
from mc2f.server.api.bodies import BodyReader
from mc2f.server.api.replies import Reply
from mc2f.server.api.requests import Body, PipelineRequest, parse
from mc2f.server.audit import Audit, Decision
from mc2f.server.history import ServerHistory
from mc2f.server.inference.order import Order
from mc2f.server.inference.reader_processes import Readers
from mc2f.server.inference.registry import Registry
from mc2f.server.inference.served_model import ServedModel, Version
from mc2f.server.inference.verdicts import Answered, Manner
from mc2f.server.keys import Keys
from mc2f.server.refusals import PERSPECTIVE, Refusal, caller_left, overloaded, too_large, unavailable
from mc2f.server.settings import Expose, Settings

_BUSY_CONNECTIONS = 0.9  # the share that may wait for a model; the rest can always make room for a probe
_REFUSAL_SECONDS = 0.25
_UNKNOWN = Recognition()


class Service:
    """`draining` turns readiness off, and `closed` then refuses new work. `pending` counts unanswered requests."""

    def __init__(
        self, registry: Registry, keys: Keys, audit: Audit | None, history: ServerHistory | None, settings: Settings
    ) -> None:
        self.registry, self.keys, self.audit, self.history, self.settings = registry, keys, audit, history, settings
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

    def caller(self, request: Request) -> bytes | None:
        """What stands for the holder of a `request`'s key, or None if that is not valid."""
        if not self.keys.required:
            return b""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        key = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        return self.keys.holder(key.encode("latin-1"))

    def admit(self, request: Request) -> bytes:
        """The caller of a `request`. One is refused if it has no valid key, or comes too early or too late."""
        if (caller := self.caller(request)) is None:
            way = "?key=KEY" if request.scope["path"].startswith(PERSPECTIVE) else "Authorization: Bearer KEY"
            message = f"the API key is missing or wrong; send it as `{way}`"
            # Without a realm, Google's Python client cannot parse the header, and hides the message.
            raise Refusal(401, message, headers={"WWW-Authenticate": 'Bearer realm="mc2f"'})
        if self.closed or not self.registry.models or not self.alive:
            raise unavailable("shutting down" if self.closed else "not ready")
        return caller

    def find(self, name: object) -> ServedModel:
        """The model of this `name`, which may end in a fingerprint as in a reply. Only a config file has names."""
        models, is_named = self.registry.models, self.settings.config and name not in (None, "")
        if model := models.get(str(name).partition("@")[0] if is_named else self.registry.default):
            return model
        fault = "there is no model of this name" if is_named else "the default model has been removed, so name one"
        raise Refusal(404, f"{fault}; the models are {', '.join(models)}", "model")

    @asynccontextmanager
    async def accept(self, request: Request, kind: type[Body]) -> AsyncIterator["Call[Body]"]:
        """Admit a `request` and parse its body of this `kind`. A draining server waits for the end of the block."""
        caller = self.admit(request)
        self.pending += 1
        try:
            deadline = asyncio.get_running_loop().time() + self.settings.deadline_seconds
            body = parse(kind, await self._bodies.read(request, deadline), self.settings.limits.texts)
            model = self.find(body.model_name(request.headers, self.registry.models))
            request.state.model = model.name
            self._check(body, model)
            gone = asyncio.ensure_future(request.receive())
            self._at_models += 1
            try:
                with model.answering() as version:
                    yield Call(self, request, caller, body, model, version, deadline, gone)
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
    caller: bytes
    body: Body
    model: ServedModel
    version: Version
    deadline: float
    gone: asyncio.Future[Any]
    tokens: int = field(default=0, init=False)

    async def answer(self, *, trial: bool = False) -> list[Verdict | Refusal]:
        """A verdict for each text of the body. Only `item_errors` can put a refusal among them.

        Each is remembered, counted and audited. Those of a `trial` are counted apart, and are never sampled.
        """
        faults: dict[int, Refusal] = {}
        answers = await self._through_cache(faults if self.body.allows_item_errors else None)
        self.tokens = sum(each.tokens for each in answers.values())
        recognised = await self._recognised(answers)
        verdicts = {index: each.verdict for index, each in answers.items()}
        verdicts |= {index: each.applied_to(verdicts[index]) for index, each in recognised.items()}
        self.model.metrics.trials.inc(len(verdicts)) if trial else self.model.metrics.count(list(verdicts.values()))
        flagged = sum(bool(verdict.detection and verdict.detection.flagged) for verdict in verdicts.values())
        self.request.state.logged = {"texts": len(verdicts), "flagged": flagged}
        if (audit := self.service.audit) and self.body.may_be_stored:
            texts, ids, authors, markup = self.texts, self.body.text_ids, self.body.text_authors, self.body.format
            decisions = [
                Decision(texts[at], ids[at], verdict, authors[at], recognised.get(at, _UNKNOWN).wave, markup, trial)
                for at, verdict in verdicts.items()
            ]
            await audit.record(self.request.state.id, self.version, decisions, self.caller.hex())
        return [verdicts.get(index) or faults[index] for index in range(len(self.texts))]

    async def verdicts(self, *, trial: bool = False) -> list[Verdict]:
        """As `answer`, for a body that allows no item errors."""
        return [each for each in await self.answer(trial=trial) if isinstance(each, Verdict)]

    async def classify(self, defender: Defender | None = None) -> list[Verdict]:
        """What this version, or another `defender` of it, says of the texts. It is neither counted nor audited."""
        readers = Readers(defender) if defender else self.version.readers
        order = Order(readers, self._legal(None), self.manner, self.service.settings.limits)
        return [each.verdict for each in (await self._run(order)).values()]

    async def classify_parts(self, parts: Sequence[str]) -> dict[int, Verdict]:
        """Verdicts on the readable ones among some `parts` of a text that has been answered, by their index."""
        order = Order(self.version.readers, dict(enumerate(parts)), self.manner, faults={})
        return {index: each.verdict for index, each in (await self._run(order)).items()}

    async def classify_variants(self, texts: Sequence[str]) -> list[Verdict]:
        """Verdicts on a bounded number of `texts` that the server made itself. They are neither counted nor audited."""
        order = Order(self.version.readers, dict(enumerate(texts)), Manner(TextFormat.TEXT, full_depth=True))
        return [each.verdict for each in (await self._run(order)).values()]

    async def suggest(self, scores: Callable[[Verdict], Mapping[str, float]]) -> None:
        """Keep the body's one text for review, with the right `scores` of some labels, given its present verdict."""
        if not (audit := self.service.audit):
            raise Refusal(400, "this server has nowhere to keep a suggestion; start it with --audit-file")
        body, (verdict,) = self.body, await self.classify()
        decision = Decision(self.texts[0], body.text_ids[0], verdict, body.text_authors[0], text_format=body.format)
        if not await audit.suggest(self.request.state.id, self.version, decision, scores(verdict), self.caller.hex()):
            raise unavailable("unable to write its audit file")

    async def reply(self, content: Callable[[], object]) -> Reply:
        """The reply with this `content`. A large one is built in a thread, since thousands of spans take a while."""
        return await self.model.beside_loop(lambda: Reply(content()), sum(map(len, self.texts)))

    def require_harmful_label(self) -> None:
        if not self.version.defender.harmful:
            message = "this model has no harmful label, so it could flag nothing; name one with --protect"
            raise Refusal(422, f"{message}, or use /classify", "model")

    @property
    def gives_scores(self) -> bool:
        return self.service.gives_scores

    @cached_property
    def texts(self) -> list[str]:
        return self.body.texts

    @cached_property
    def manner(self) -> Manner:
        text_format = self.body.format or self.version.defender.policy.text_format
        return Manner(text_format, self.body.full_depth or self.version.screen_stopped)

    async def _through_cache(self, faults: dict[int, Refusal] | None) -> dict[int, Answered]:
        """The answers for the body's texts, by their index. Cached texts count toward the limits like any other."""
        version, limits, texts = self.version, self.service.settings.limits, self._legal(faults)
        answers = version.verdicts.find(self.caller, self.manner, texts) if self.body.may_be_stored else {}
        if (used := sum(each.counts for each in answers.values())) > limits.request_tokens:
            raise too_large(limits.request_tokens, "tokens")
        self.model.metrics.cached.inc(len(answers))
        if not (new := {index: text for index, text in texts.items() if index not in answers}):
            return answers
        fresh = await self._run(Order(version.readers, new, self.manner, limits, faults, used))
        for answer in fresh.values() if self.body.may_be_stored else ():
            version.verdicts.keep(self.caller, self.manner, answer)
        if not self.manner.full_depth:
            self.model.check_screen(version, self.manner, list(fresh.values()))
        return dict(sorted((answers | fresh).items())) if answers else fresh

    def _legal(self, faults: dict[int, Refusal] | None) -> dict[int, str]:
        """The texts within the limits on characters, by their index."""
        limits, legal = self.service.settings.limits, {}
        for index, text in enumerate(self.texts):
            if len(text) <= limits.text_characters:
                legal[index] = text
                continue
            refusal = Refusal(413, f"text {index} is over the limit of {limits.text_characters} characters", "input")
            if faults is None:
                raise refusal
            faults[index] = refusal
        if sum(map(len, legal.values())) > limits.request_characters:
            raise too_large(limits.request_characters, "characters")
        return legal

    async def _recognised(self, answers: dict[int, Answered]) -> dict[int, Recognition]:
        """What history says of those of the `answers` that have an author. Each key and each model has its own."""
        history, authors = self.service.history if self.body.may_be_stored else None, self.body.text_authors
        if not (history and (signed := [index for index in answers if authors[index] is not None])):
            return {}
        texts, verdicts = [answers[index].text for index in signed], [answers[index].verdict for index in signed]
        scope = self.caller + self.model.name.encode()
        work = partial(history.fingerprint, texts, [authors[index] for index in signed], verdicts, scope)
        fingerprints = await self.model.beside_loop(work, sum(map(len, texts)))
        found = await history.recognise_among_replicas(list(fingerprints.values()))
        return {signed[place]: each for place, each in zip(fingerprints, found, strict=True)}

    async def _run(self, order: Order) -> dict[int, Answered]:
        """The answers to an `order`, which is dropped if the deadline passes or the caller leaves."""
        self.model.place(order)
        answer = asyncio.wrap_future(order.answer)
        try:
            patience = self.deadline - asyncio.get_running_loop().time()
            await asyncio.wait([answer, self.gone], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return order.answers(answer.result())
            if self.gone.done():
                raise caller_left()
            seconds = self.service.settings.deadline_seconds
            raise Refusal(504, f"no answer within {seconds:g} seconds; send less, or later")
        finally:
            answer.cancel()
