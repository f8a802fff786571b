"""The routes for clients of OpenAI's moderation API."""

from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from mc2f.models.verdict import Action, Verdict
from mc2f.server.api.replies import Model, ModelList, ModerationReply, findings, refusals
from mc2f.server.api.requests import ModerationRequest, documented
from mc2f.server.api.service import Service
from mc2f.server.inference.model import Version
from mc2f.server.refusals import Refusal


def moderation_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post(
        "/moderations",
        response_model=ModerationReply,
        responses=refusals(),
        openapi_extra=documented(ModerationRequest),
    )
    async def moderations(request: Request) -> JSONResponse:
        """Each text's labels in the shape of OpenAI's moderation reply. `detection` says if it looks attacked."""
        async with service.accept(request, ModerationRequest) as call:
            if not call.version.defender.harmful:
                message = "this model has no harmful label, so it could flag nothing; name one with --protect"
                raise Refusal(422, f"{message}, or use /classify", "model")
            outcomes, version, reading = await call.answer(), call.version, call.body.return_reading
            return await call.reply(
                lambda: {
                    "id": f"modr-{uuid4().hex}",
                    "model": version.id,
                    "results": [_result(outcome, version, service.gives_scores, reading) for outcome in outcomes],
                }
            )

    @router.get("/models", responses=refusals(401, 503))
    async def models(request: Request) -> ModelList:
        """The loaded models. The first answers a request that names none."""
        service.admit(request)
        return ModelList(object="list", data=[_listed(model.version) for model in service.registry.models.values()])

    @router.get("/models/{name:path}", responses=refusals(401, 404, 503))
    async def model(request: Request, name: str) -> Model:
        """The model that answers to this name."""
        service.admit(request)
        return _listed(service.find(name).version)

    return router


def _result(outcome: Verdict | Refusal, version: Version, scores: bool, reading: bool) -> dict[str, Any]:
    """A category that stands for several labels has the highest of their scores, and is given if any of them is."""
    if isinstance(outcome, Refusal):
        empty: dict[str, Any] = {"categories": {}, "category_scores": {}, "category_applied_input_types": {}}
        held = {"flagged": True, "action": Action.HOLD, "abstained": False, "detection": None}
        return {**held, **empty, "error": outcome.detail("/v1/")}
    categories, given = version.categories, set(outcome.labels)
    probs = dict(zip(version.defender.labels, outcome.probs, strict=True))
    best = {name: max(probs[label] for label in labels) for name, labels in categories.items()}
    return {
        "flagged": outcome.action is not Action.ALLOW,
        "categories": {name: not given.isdisjoint(labels) for name, labels in categories.items()},
        "category_scores": best if scores else {},
        "category_applied_input_types": dict.fromkeys(categories, ("text",)),
        **findings(outcome, scores=scores),
        **({"reading": outcome.reading} if reading else {}),
    }


def _listed(version: Version) -> Model:
    created, fingerprint = int(version.loaded_at), version.defender.fingerprint
    return Model(id=version.name, object="model", created=created, owned_by="mc2f", fingerprint=fingerprint)
