"""The FastAPI applications: the public one, and that of the metrics port."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from mc2f.server.api.info import info_routes
from mc2f.server.api.middleware import RequestMiddleware, tidy_address
from mc2f.server.api.probes import health_routes, metrics_route
from mc2f.server.api.protocols import ROUTES
from mc2f.server.api.protocols.discovery import discovery_document
from mc2f.server.api.service import Service
from mc2f.server.metrics import Metrics
from mc2f.server.playground import add_pages
from mc2f.server.refusals import Refusal


def create_app(service: Service, metrics: Metrics, metrics_port: int | None) -> ASGIApp:
    """All routes of a `service`. With a `metrics_port`, `metrics` are served there alone, beside the health routes."""
    public = FastAPI(
        title="mc2f",
        version=version("mc2f"),
        description="A text classifier that detects and purifies inputs rewritten to fool it.",
        docs_url=None,
        redoc_url=None,
        # A proxy may serve all of this under a prefix, so the addresses that the server gives out are relative.
        servers=[{"url": "."}],
        redirect_slashes=False,
        exception_handlers={Refusal: _refused, HTTPException: _unrouted},
    )
    # The routes check the key themselves; this only declares it in OpenAPI.
    key = [Security(HTTPBearer(auto_error=False))] if service.keys.required else []
    judging = APIRouter()
    for route in ROUTES:
        route.add_to(public, judging, service)
    public.include_router(judging, dependencies=key)
    public.include_router(info_routes(service), dependencies=key)
    public.include_router(health_routes(service))
    public.add_route("/$discovery/rest", discovery_document, include_in_schema=False)
    public.add_route("/docs/", _to_docs, include_in_schema=False)
    add_pages(public)
    public.add_middleware(RequestMiddleware, service=service, metrics=metrics)

    private = FastAPI(openapi_url=None)
    private.include_router(health_routes(service))
    private.include_router(metrics_route(metrics, None))
    if metrics_port is None:
        public.include_router(metrics_route(metrics, service))

    async def by_port(scope: Scope, receive: Receive, send: Send) -> None:
        tidy_address(scope)
        await (private if scope["server"][1] == metrics_port else public)(scope, receive, send)

    return by_port


async def _to_docs(request: Request) -> Response:
    return RedirectResponse("../docs")


async def _refused(request: Request, refusal: Refusal) -> Response:
    return refusal.response(request.scope["path"])


async def _unrouted(request: Request, error: HTTPException) -> Response:
    refusal = Refusal(error.status_code, f"{error.detail.lower()}; see /docs", headers=dict(error.headers or {}))
    return refusal.response(request.scope["path"])
