"""The routes that say what is being served: /info, and the list of models in OpenAI's shape."""

from dataclasses import asdict
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from mc2f.models.reader import READER_VERSION
from mc2f.server.api.replies import refusals
from mc2f.server.api.service import Service
from mc2f.server.inference.served_model import Version


class Model(BaseModel):
    id: str
    object: Literal["model"]
    created: int = Field(description="When this version was loaded.")
    owned_by: str
    fingerprint: str


class ModelList(BaseModel):
    object: Literal["list"]
    data: list[Model]


def info_routes(service: Service) -> APIRouter:
    router, settings, scores = APIRouter(), service.settings, service.gives_scores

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

    @router.get("/v1/models", responses=refusals(401, 503))
    async def models(request: Request) -> ModelList:
        """The loaded models. The first answers a request that names none."""
        service.admit(request)
        return ModelList(object="list", data=[_listed(model.version) for model in service.registry.models.values()])

    @router.get("/v1/models/{name:path}", responses=refusals(401, 404, 503))
    async def model(request: Request, name: str) -> Model:
        """The model that answers to this name."""
        service.admit(request)
        return _listed(service.find(name).version)

    return router


def _listed(version: Version) -> Model:
    created, fingerprint = int(version.loaded_at), version.defender.fingerprint
    return Model(id=version.name, object="model", created=created, owned_by="mc2f", fingerprint=fingerprint)
