"""The server's life: listen, load, serve, reload, drain."""

import asyncio
import signal
import socket
import sys
import time
from dataclasses import replace
from functools import partial
from ipaddress import ip_address
from types import FrameType
from typing import Any

import uvicorn

from mc2f.common.errors import UserError
from mc2f.models.options import ModelSpec
from mc2f.models.runtimes.gpu import device as gpu
from mc2f.server.api.connections import Connection, Pool
from mc2f.server.api.service import Service
from mc2f.server.app import create_app
from mc2f.server.audit import FLUSH_SECONDS, open_audit
from mc2f.server.history import ServerHistory
from mc2f.server.inference.registry import Registry
from mc2f.server.keys import Keys
from mc2f.server.logs import log, log_warning, start_logging, write_requests
from mc2f.server.metrics import Metrics
from mc2f.server.settings import Settings

_KEEP_ALIVE_SECONDS = 75  # longer than a proxy's usual 60, so that the proxy closes an idle connection first
_SWITCH_SECONDS = 0.0005  # the worker needs the interpreter for moments, and must not wait long for each
_METRICS_CONNECTIONS = 64
_OWN_DESCRIPTORS = 192  # for the metrics port, the audit file and the files of a model that is being loaded
_TICKS_A_SECOND = 10  # uvicorn's


class _Server(uvicorn.Server):
    """On a signal it fails readiness, serves on for the drain time, finishes what it has, and exits with 0.

    When its GPU is lost it drains at once, and `serve` raises that: only a restart can mend it.
    """

    def __init__(self, service: Service, metrics: Metrics, port: int, metrics_port: int | None) -> None:
        public = Pool(service.settings.limits.connections)
        metrics.connections.set_function(lambda: len(public.connections))
        protocol: Any = partial(
            Connection, {metrics_port: Pool(_METRICS_CONNECTIONS), port: public}, service.settings, metrics
        )
        config = uvicorn.Config(
            create_app(service, metrics, metrics_port),
            http=protocol,
            log_config=None,
            access_log=False,
            proxy_headers=False,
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

    async def main_loop(self) -> None:
        history = self._service.history
        replicating = asyncio.create_task(history.replication.run()) if history and history.replication else None
        await super().main_loop()
        if replicating:
            replicating.cancel()

    async def on_tick(self, counter: int) -> bool:
        service = self._service
        if gpu.LOST.is_set():
            service.draining, self._close_at = True, 0
        service.closed = time.monotonic() >= self._close_at
        if service.audit and counter % (FLUSH_SECONDS * _TICKS_A_SECOND) == 0:
            service.audit.flush()
        if service.history:
            service.history.expire()
        return await super().on_tick(counter) or (service.closed and not service.pending)


def serve(spec: ModelSpec, keys: Keys, settings: Settings) -> None:
    """Serve the model `spec`, or those of the config file in `settings`, to callers with one of the `keys`.

    Health routes answer while the models load. If one cannot be loaded, the cause is raised.
    """
    start_logging()
    sys.setswitchinterval(_SWITCH_SECONDS)
    settings = _within_descriptors(settings)
    metrics = Metrics(named=settings.config is not None, private=settings.metrics_port is not None)
    history = ServerHistory(settings, metrics) if settings.history_seconds else None
    registry, audit = Registry(spec, keys, settings, metrics), open_audit(settings, metrics)
    service = Service(registry, keys, audit, history, settings)
    metrics.ready.set_function(lambda: service.ready)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: registry.ask_for_reload())

    listeners = {"url": _listen(settings.host, settings.port, "--port")}
    if settings.metrics_port is not None:
        listeners["metrics_url"] = _listen(settings.host, settings.metrics_port, "--metrics-port")
    elif keys.required or not service.gives_scores:
        log_warning("on the public port, /metrics withholds what the key and --expose do; set --metrics-port for all")
    if not keys.required and not ip_address(listeners["url"].getsockname()[0]).is_loopback:
        log_warning(f"there is no API key, so anyone who can reach {settings.host} may call; set --api-key-file")
    ports = {name: listener.getsockname()[1] for name, listener in listeners.items()}
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    urls = {name: f"http://{host}:{port}" for name, port in ports.items()}
    server = _Server(service, metrics, ports["url"], ports.get("metrics_url"))
    failures: list[Exception] = []

    def on_ready() -> None:
        first = service.find(None).version
        runtime = first.defender.runtime
        log("ready", **urls, model=first.id, runtime=runtime.name, device=runtime.device, precision=runtime.precision)

    def on_error(error: Exception) -> None:
        failures.append(error)
        server.should_exit = True

    log("loading", **urls)
    registry.start(on_ready, on_error)
    server.run(list(listeners.values()))
    write_requests()
    if audit:
        audit.close()
    registry.stop()
    if gpu.LOST.is_set():
        raise UserError(gpu.LOST_MESSAGE)
    if failures:
        raise failures[0]
    log("stopped")


def _within_descriptors(settings: Settings) -> Settings:
    """Raise the process's limit on open files to fit the connections, or else lower the connections to fit it."""
    if sys.platform == "win32":
        return settings
    import resource

    wanted = settings.limits.connections + _OWN_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return settings
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    connections = max(allowed - _OWN_DESCRIPTORS, min(settings.limits.connections, allowed // 4))
    if connections < settings.limits.connections:
        log_warning(f"this process may open {hard} files, so it takes {connections} connections; raise `ulimit -n`")
    return replace(settings, limits=replace(settings.limits, connections=connections))


def _listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port} ({error.strerror}); choose another --host or {flag}") from None
