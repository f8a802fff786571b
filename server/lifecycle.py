"""The server's life: listen, load, serve, drain."""

import gc
import socket
import sys
import time
from collections.abc import Callable
from types import FrameType

import uvicorn

from mc2f.common.errors import UserError
from mc2f.models.defender import Defender
from mc2f.server.app import create_app
from mc2f.server.logs import log, start_logging
from mc2f.server.service import Service
from mc2f.server.settings import Settings

_KEEP_ALIVE_SECONDS = 75  # longer than a proxy's usual 60, so that the proxy closes an idle connection first
_SWITCH_SECONDS = 0.0005  # the worker needs the interpreter for moments, and must not wait long for each


class _Server(uvicorn.Server):
    """On a signal it fails readiness, serves on for the drain time, finishes what it has, and exits with 0."""

    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=10,
        )
        super().__init__(config)
        self._service = service
        self._close_at = float("inf")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self._service.draining:
            self.should_exit = self.force_exit = True
        self._service.draining = True
        self._close_at = time.monotonic() + self._service.settings.drain_seconds

    async def on_tick(self, counter: int) -> bool:
        self._service.closed = time.monotonic() >= self._close_at
        return await super().on_tick(counter) or (self._service.closed and not self._service.pending)


def serve(load: Callable[[], Defender], settings: Settings) -> None:
    """Serve until a signal. Health routes answer while the model loads; if it cannot, the cause is raised."""
    start_logging()
    sys.setswitchinterval(_SWITCH_SECONDS)
    service = Service(load, settings)
    server, listener = _Server(service), _listen(settings.host, settings.port)
    failures: list[Exception] = []

    def on_ready(defender: Defender) -> None:
        gc.freeze()  # what is loaded stays, and a full collection over it would stall every request
        service.metrics.describe(defender)
        runtime, model = defender.runtime, f"{defender.name}@{defender.fingerprint}"
        log("ready", url=url, model=model, runtime=runtime.name, device=runtime.device, precision=runtime.precision)

    def on_error(error: Exception) -> None:
        failures.append(error)
        server.should_exit = True

    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    log("loading", url=url)
    service.worker.start(on_ready, on_error)
    server.run([listener])
    service.worker.stop()
    if failures:
        raise failures[0]
    log("stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port} ({error.strerror}); choose another --host or --port") from None
