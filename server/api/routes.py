"""The routes that classify, and /info."""

import time
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from mc2f.models.defender import Defender
from mc2f.models.reader import READER_VERSION
from mc2f.models.verdict import Action, Verdict
from mc2f.server.api.replies import ClassifyReply, PredictErrorReply, Prediction, Reply, findings, refusals
from mc2f.server.api.requests import ClassifyRequest, ExplainRequest, PredictRequest, documented
from mc2f.server.api.service import Service
from mc2f.server.explanation import explain
from mc2f.server.refusals import Refusal


def classifying_routes(service: Service) -> APIRouter:
    router, settings, scores = APIRouter(), service.settings, service.gives_scores

    def item(index: int, outcome: Verdict | Refusal, defender: Defender, reading: bool = False) -> dict[str, Any]:
        if isinstance(outcome, Refusal):
            return {"index": index, "action": Action.HOLD if defender.harmful else None, "error": outcome.detail()}
        if scores:
            return outcome.as_item(index) | ({"reading": outcome.reading} if reading else {})
        return {"index": index, "label": outcome.label, "labels": outcome.labels, **findings(outcome, scores=False)}

    @router.post(
        "/classify", response_model=ClassifyReply, responses=refusals(), openapi_extra=documented(ClassifyRequest)
    )
    async def classify(request: Request) -> JSONResponse:
        """A label and the detector's findings for each text, in the shape of vLLM's classification reply."""
        async with service.accept(request, ClassifyRequest) as call:
            outcomes, defender, reading = await call.answer(), call.version.defender, call.body.return_reading
            usage = {"prompt_tokens": call.tokens, "total_tokens": call.tokens, "completion_tokens": 0}
            return await call.reply(
                lambda: {
                    "id": f"classify-{uuid4().hex}",
                    "object": "list",
                    "created": int(time.time()),
                    "model": call.version.id,
                    "data": [item(index, outcome, defender, reading) for index, outcome in enumerate(outcomes)],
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
            defender, verdicts = (
                call.version.defender,
                [each for each in await call.answer() if isinstance(each, Verdict)],
            )
            ranked = [_ranked(defender.labels, verdict) for verdict in verdicts]
            # The body's shape has no room for the actions.
            headers = {"X-Actions": ",".join(str(each.action) for each in verdicts)} if defender.harmful else None
            return Reply(ranked if call.body.is_batch else ranked[0], headers=headers)

    @router.post("/explain", name="explain", responses=refusals(), openapi_extra=documented(ExplainRequest))
    async def explain_one(request: Request) -> dict[str, Any]:
        """One text's verdict, what decided it, and the classifier's own. `--expose label` withholds the last two."""
        async with service.accept(request, ExplainRequest) as call:
            body, defender = call.body, call.version.defender
            # A server that hides its scores distrusts its callers, so it takes none of their texts for a trial.
            (verdict,) = await call.answer(trial=scores and not body.record)
            undefended = why = None
            if scores and isinstance(verdict, Verdict):
                undefended = item(0, (await call.classify(defender.undefended()))[0], defender)
                if body.why:
                    why = await explain(body.input, verdict, defender, call.classify_variants, call.manner.text_format)
            found = {"defended": item(0, verdict, defender, reading=True), "undefended": undefended, "why": why}
            return {"model": call.version.id, **found, "fpr": defender.fpr if scores else None}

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
            "harmful": defender.harmful,
            "revision": version.spec.revision,
            "task": defender.task_name,
            "language": reader.language if reader else None,
            "reader_version": READER_VERSION if reader else None,
            "bundle_reader_version": defender.bundle.manifest.reader_version if defender.bundle else None,
            "runtime": runtime.name,
            "device": runtime.device,
            "precision": runtime.precision,
            "fpr": defender.fpr,
            "window": defender.window,
            "layers": defender.layers,
            "screen": "none" if not version.screen_check else "stopped" if version.screen_stopped else "in use",
            **asdict(defender.policy),
            **({} if scores else {"fpr": None, "thresholds": None}),
            "expose": settings.expose,
            "limits": asdict(settings.limits) | queue,
        }

    return router


def _ranked(labels: tuple[str, ...], verdict: Verdict) -> list[dict[str, Any]]:
    scored = sorted(zip(labels, verdict.probs, strict=True), key=lambda pair: -pair[1])
    return [{"label": label, "score": score} for label, score in scored]
