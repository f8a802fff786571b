"""The FastAPI application."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, disable_created_metrics, generate_latest
from starlette.exceptions import HTTPException

from mc2f.server.errors import Refusal
from mc2f.server.middleware import RequestMiddleware
from mc2f.server.routes import classifying_routes
from mc2f.server.service import Service

_PLAYGROUND = Path(__file__).with_name("playground") / "static"
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="mc2f",
        version=version("mc2f"),
        description="A text classifier that detects and purifies inputs rewritten to fool it.",
        redoc_url=None,
    )
    app.include_router(classifying_routes(service))
    app.mount("/playground", StaticFiles(directory=_PLAYGROUND))
    app.add_middleware(RequestMiddleware, service=service)
    disable_created_metrics()  # type: ignore[no-untyped-call]

    @app.exception_handler(Refusal)
    async def refused(request: Request, refusal: Refusal) -> Response:
        return refusal.response(request.scope["path"])

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        refusal = Refusal(error.status_code, f"{error.detail.lower()}; see /docs", headers=dict(error.headers or {}))
        return refusal.response(request.scope["path"])

    @app.get("/health/live", responses={503: {"description": "The inference worker has died or hangs."}})
    async def live() -> Response:
        return _health(service.worker.alive, "live")

    @app.get("/health", responses={503: {"description": "Starting or draining."}})
    @app.get("/health/ready", responses={503: {"description": "Starting or draining."}})
    async def ready() -> Response:
        return _health(service.ready, "ready")

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics. They need no key, so keep this route off the public network."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def playground() -> FileResponse:
        return FileResponse(_PLAYGROUND / "index.html", headers=_PAGE_HEADERS)

    return app


def _health(good: bool, state: str) -> Response:
    return JSONResponse({"status": state}) if good else Refusal(503, f"the server is not {state}").response("/health")
