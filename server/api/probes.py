"""The routes that answer without a key: health and metrics."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from mc2f.server.api.service import Service
from mc2f.server.metrics import WITHOUT_KEY, WITHOUT_SCORES, Metrics, Selection
from mc2f.server.refusals import Refusal

_DEAD: dict[int | str, dict[str, Any]] = {503: {"description": "Every inference worker has died or hangs."}}
_NOT_READY: dict[int | str, dict[str, Any]] = {503: {"description": "Starting or draining."}}


def health_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.head("/health/live", include_in_schema=False)
    @router.get("/health/live", responses=_DEAD)
    async def live() -> Response:
        return _health(service.alive, "live")

    @router.head("/health", include_in_schema=False)
    @router.head("/health/ready", include_in_schema=False)
    @router.get("/health", responses=_NOT_READY)
    @router.get("/health/ready", responses=_NOT_READY)
    async def ready() -> Response:
        return _health(service.ready, "ready")

    return router


def metrics_route(known: Metrics, public: Service | None) -> APIRouter:
    """The route for the `known` metrics. On the port of a `public` service, it withholds what that service does."""
    router = APIRouter()

    @router.get("/metrics", response_class=Response)
    async def metrics(request: Request) -> Response:
        """Prometheus metrics. Those that the key or `--expose label` would withhold are left out."""
        if public and public.caller(request) is None:
            content = generate_latest(Selection(known.registry, WITHOUT_KEY))
        elif public and not public.gives_scores:
            content = generate_latest(Selection(known.registry, WITHOUT_SCORES))
        else:
            content = generate_latest(known.registry)
        return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _health(good: bool, state: str) -> Response:
    return JSONResponse({"status": state}) if good else Refusal(503, f"the server is not {state}").response("/health")
