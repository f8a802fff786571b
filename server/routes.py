"""The routes that classify."""

import time
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Request, Security
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from mc2f.models.text.reader import READER_VERSION
from mc2f.models.verdict import Verdict
from mc2f.server import schemas
from mc2f.server.errors import Refusal
from mc2f.server.service import Service
from mc2f.server.settings import Expose

_REFUSALS = {
    400: "The body is not a JSON object.",
    401: "The API key is missing or wrong.",
    408: "The body did not arrive in time.",
    413: "Over a size limit; see /info.",
    422: "A field is missing or not valid.",
    429: "The queue is full; see the Retry-After header.",
    500: "The model failed on a text.",
    503: "Not ready, or shutting down.",
    504: "Past the deadline.",
}


def _refusals(model: type, more: dict[int, str] | None = None) -> dict[int | str, dict[str, Any]]:
    return {status: {"description": text, "model": model} for status, text in (_REFUSALS | (more or {})).items()}


def classifying_routes(service: Service) -> APIRouter:
    settings = service.settings
    router = APIRouter(dependencies=[Security(HTTPBearer(auto_error=False))] if settings.api_keys else [])
    scores = settings.expose is Expose.SCORES

    def item(index: int, verdict: Verdict) -> dict[str, Any]:
        if scores:
            return verdict.as_item(index)
        detection = {"flagged": verdict.detection.flagged} if verdict.detection else None
        labels = {"label": verdict.label, "labels": verdict.labels}
        return {"index": index, **labels, "abstained": verdict.abstained, "detection": detection}

    @router.post(
        "/classify",
        response_model=schemas.ClassifyReply,
        responses=_refusals(schemas.ErrorReply),
        openapi_extra=schemas.documented(schemas.ClassifyRequest),
    )
    async def classify(request: Request) -> JSONResponse:
        """A label and the detector's findings for each text, in the shape of vLLM's classification reply."""
        defender = service.admit(request)
        answered = await service.answer(request, schemas.ClassifyRequest, defender)
        reply = {
            "id": f"classify-{uuid4().hex}",
            "object": "list",
            "created": int(time.time()),
            "model": f"{defender.name}@{defender.fingerprint}",
            "data": [item(index, verdict) for index, verdict in enumerate(answered.verdicts)],
        }
        if scores:  # the count after cleaning would show an attacker which disguises were seen through
            reply["usage"] = {"prompt_tokens": answered.tokens, "total_tokens": answered.tokens, "completion_tokens": 0}
        return JSONResponse(reply)

    @router.post(
        "/predict",
        response_model=list[schemas.Prediction] | list[list[schemas.Prediction]],
        responses=_refusals(schemas.PredictErrorReply, {403: "Closed by `--expose label`."}),
        openapi_extra=schemas.documented(schemas.PredictRequest),
    )
    async def predict(request: Request) -> JSONResponse:
        """Labels with their scores, best first, in the shape of text-embeddings-inference's reply."""
        defender = service.admit(request)
        if not scores:
            raise Refusal(403, "this server gives no scores; use /classify")
        answered = await service.answer(request, schemas.PredictRequest, defender)
        ranked = [
            [
                {"label": label, "score": score}
                for label, score in sorted(zip(defender.labels, verdict.probs, strict=True), key=lambda pair: -pair[1])
            ]
            for verdict in answered.verdicts
        ]
        return JSONResponse(ranked if answered.body.is_batch else ranked[0])

    @router.post(
        "/explain", responses=_refusals(schemas.ErrorReply), openapi_extra=schemas.documented(schemas.ExplainRequest)
    )
    async def explain(request: Request) -> dict[str, Any]:
        """One text's verdict beside that of the classifier alone, which `--expose label` withholds."""
        defender = service.admit(request)
        answered = await service.answer(request, schemas.ExplainRequest, defender)
        undefended = None
        if scores:
            with service.counted():
                queued = await service.tokenize(defender.undefended(), answered.body.texts)
                (verdict,) = await service.classify(request, queued)
            undefended = item(0, verdict)
        return {"defended": item(0, answered.verdicts[0]), "undefended": undefended, "fpr": defender.fpr}

    @router.get("/info", responses={status: _refusals(schemas.ErrorReply)[status] for status in (401, 503)})
    async def info(request: Request) -> dict[str, Any]:
        """What is being served, how, and within which limits."""
        defender = service.admit(request)
        runtime, reader = defender.runtime, defender.row_maker.reader
        queue = {"queue_tokens": round(service.queue.capacity), "deadline_seconds": settings.deadline_seconds}
        return {
            "name": defender.name,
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
