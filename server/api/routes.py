"""The routes that classify, and /info."""

import time
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from mc2f.models.reader import READER_VERSION
from mc2f.models.verdict import Verdict
from mc2f.server.api.replies import ClassifyReply, PredictErrorReply, Prediction, refusals
from mc2f.server.api.requests import ClassifyRequest, ExplainRequest, PredictRequest, documented
from mc2f.server.api.service import Service
from mc2f.server.errors import Refusal
from mc2f.server.explanation import explain


def classifying_routes(service: Service) -> APIRouter:
    router, settings, scores = APIRouter(), service.settings, service.gives_scores

    def item(index: int, outcome: Verdict | Refusal, reading: bool = False) -> dict[str, Any]:
        if isinstance(outcome, Refusal):
            return {"index": index, "error": outcome.detail()}
        if scores:
            return outcome.as_item(index) | ({"reading": outcome.reading} if reading else {})
        detection = {"flagged": outcome.detection.flagged} if outcome.detection else None
        labels = {"label": outcome.label, "labels": outcome.labels}
        return {"index": index, **labels, "abstained": outcome.abstained, "detection": detection}

    @router.post(
        "/classify", response_model=ClassifyReply, responses=refusals(), openapi_extra=documented(ClassifyRequest)
    )
    async def classify(request: Request) -> JSONResponse:
        """A label and the detector's findings for each text, in the shape of vLLM's classification reply."""
        async with service.accept(request, ClassifyRequest) as call:
            outcomes = await call.answer()
            usage = {"prompt_tokens": call.tokens, "total_tokens": call.tokens, "completion_tokens": 0}
            return await call.reply(
                lambda: {
                    "id": f"classify-{uuid4().hex}",
                    "object": "list",
                    "created": int(time.time()),
                    "model": call.version.id,
                    "data": [item(index, outcome, call.body.return_reading) for index, outcome in enumerate(outcomes)],
                    # The count of tokens would show an attacker which disguises were seen through.
                    **({"usage": usage} if scores else {}),
                }
            )

    @router.post(
        "/predict",
        response_model=list[Prediction] | list[list[Prediction]],
        responses=refusals(shape=PredictErrorReply),
        openapi_extra=documented(PredictRequest),
    )
    async def predict(request: Request) -> JSONResponse:
        """Labels with their scores, best first, in the shape of text-embeddings-inference's reply."""
        if not scores:
            service.admit(request)
            raise Refusal(403, "this server gives no scores; use /classify")
        async with service.accept(request, PredictRequest) as call:
            labels = call.version.defender.labels
            ranked = [_ranked(labels, each) for each in await call.answer() if isinstance(each, Verdict)]
            return JSONResponse(ranked if call.body.is_batch else ranked[0])

    @router.post("/explain", name="explain", responses=refusals(), openapi_extra=documented(ExplainRequest))
    async def explain_one(request: Request) -> dict[str, Any]:
        """One text's verdict, what decided it, and the classifier's own. `--expose label` withholds the last two."""
        async with service.accept(request, ExplainRequest) as call:
            body, defender = call.body, call.version.defender
            # A server that hides its scores distrusts its callers, so it lets none of them try texts off the record.
            verdict = (await call.answer() if body.record or not scores else await call.classify(defender))[0]
            undefended = why = None
            if scores and isinstance(verdict, Verdict):
                undefended = item(0, (await call.classify(defender.undefended()))[0])
                why = await explain(body.input, verdict, defender, call.classify_variants) if body.why else None
            found = {"defended": item(0, verdict, reading=True), "undefended": undefended, "why": why}
            return {"model": call.version.id, **found, "fpr": defender.fpr}

    @router.get("/info", responses=refusals(401, 404, 503))
    async def info(request: Request, model: str | None = None) -> dict[str, Any]:
        """What is being served as `model`, how, and within which limits."""
        service.admit(request)
        served = service.find(model)
        version = served.version
        defender = version.defender
        runtime, reader = defender.runtime, defender.row_maker.reader
        queue = {"queue_tokens": round(served.queue.capacity), "deadline_seconds": settings.deadline_seconds}
        return {
            "name": version.name,
            "fingerprint": defender.fingerprint,
            "labels": defender.labels,
            "task": defender.task_name,
            "language": reader.language if reader else None,
            "reader_version": READER_VERSION if reader else None,
            "bundle_reader_version": defender.bundle.manifest.reader_version if defender.bundle else None,
            "runtime": runtime.name,
            "device": runtime.device,
            "precision": runtime.precision,
            "fpr": defender.fpr,
            "window": defender.window,
            **asdict(defender.policy),
            "expose": settings.expose,
            "limits": asdict(settings.limits) | queue,
        }

    return router


def _ranked(labels: tuple[str, ...], verdict: Verdict) -> list[dict[str, Any]]:
    scored = sorted(zip(labels, verdict.probs, strict=True), key=lambda pair: -pair[1])
    return [{"label": label, "score": score} for label, score in scored]
