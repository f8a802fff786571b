"""The routes that need no key: health and metrics."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from mc2f.server.api.service import Service
from mc2f.server.errors import Refusal
from mc2f.server.metrics import Metrics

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


def metrics_route(known: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics. They need no key, so keep them off the public network with `--metrics-port`."""
        return Response(generate_latest(known.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _health(good: bool, state: str) -> Response:
    return JSONResponse({"status": state}) if good else Refusal(503, f"the server is not {state}").response("/health")
