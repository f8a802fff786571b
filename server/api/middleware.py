"""What happens to every request: its address is tidied, and it gets an id, a log line and its count."""

import re
import time

from starlette.datastructures import Headers, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mc2f.server.api.protocols import ROUTES
from mc2f.server.api.replies import new_id
from mc2f.server.api.service import Service
from mc2f.server.logs import log_failure, log_request
from mc2f.server.metrics import Metrics
from mc2f.server.refusals import PERSPECTIVE, Refusal

_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_ROUTES = frozenset({"/info", "/v1/models", *(route.path for route in ROUTES)})
_UNCOUNTED = frozenset({"/health", "/health/live", "/health/ready", "/metrics"})


def tidy_address(scope: Scope) -> None:
    """Rewrite the request of a `scope` into the one form that the routes know.

    A closing slash is dropped, which spares the caller a redirect; only the page at /docs/ needs one, for its links.
    Google's clients send their key in the query. It moves to a header here, before any tracing can record the address.
    """
    if scope["path"] != "/docs/":
        scope["path"] = scope["path"].rstrip("/") or "/"
    if scope["path"].startswith(PERSPECTIVE):
        # No key holds a space, so one stands for a plus sign that the caller did not escape.
        in_query = QueryParams(scope["query_string"]).get("key", "").replace(" ", "+").encode()
        scope["query_string"] = b""
        if key := in_query or Headers(scope=scope).get("x-goog-api-key", "").encode("latin-1"):
            others = [(name, value) for name, value in scope["headers"] if name != b"authorization"]
            scope["headers"] = [(b"x-api-key", key), *others]


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service, metrics: Metrics) -> None:
        self._app, self._service, self._metrics = app, service, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _UNCOUNTED:
            return await self._app(scope, receive, send)
        offered = Headers(scope=scope).get("x-request-id", "")
        state = scope.setdefault("state", {})
        state["id"] = offered if _REQUEST_ID.fullmatch(offered) else new_id()
        started, status = time.perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                leaving = [(b"connection", b"close")] if self._service.draining else []
                message["headers"] = [*message["headers"], (b"x-request-id", state["id"].encode()), *leaving]
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception as error:
            log_failure(error)
            if not status:
                await Refusal(500, "the server failed; see its log").response(scope["path"])(scope, receive, sending)
        route, seconds = scope["path"] if scope["path"] in _ROUTES else "other", time.perf_counter() - started
        metrics, model = self._metrics, state.get("model", "")
        metrics.series(metrics.requests, model, route, str(status)).inc()
        if status == 200:
            metrics.series(metrics.latency, model, route).observe(seconds)
        fields = {"route": route, "status": status, "ms": round(1000 * seconds, 1), **state.get("logged", {})}
        return log_request(request_id=state["id"], **({"model": model} if model else {}), **fields)
