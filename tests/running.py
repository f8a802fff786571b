"""Real processes for the tests: the command line, servers, and other programs."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest

ROOT = Path(__file__).parents[1]
MC2F = (sys.executable, "-m", "mc2f")
FAULTY = (sys.executable, "-m", "tests.faulty")
ANALYZE, CONTENTS = "/v1alpha1/comments:analyze", "/api/v1/text/contents"


def run(*arguments):
    """Run a command in this process, which spares loading torch again. Gives its exit status or its error line."""
    from mc2f.cli import main

    with patch.object(sys, "argv", ["mc2f", *map(str, arguments)]), pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code or 0


def program(name):
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(ROOT / ".tools/bin")])):
        return found
    return (pytest.fail if os.environ.get("MC2F_TESTS_NEED_TOOLS") else pytest.skip)(f"needs {name}; see .ci/tools")


def free_port():
    """A port for a server. A closed connection lingers on it, so for a minute the system gives it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def until(condition, seconds=120):
    """Wait for a true value. A server that is not listening yet counts as false."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except httpx.TransportError:
            pass
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.05)


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()


def google_client(url, key="any"):
    """Google's client, made as Perspective's own sample makes it, for the server at `url`."""
    from googleapiclient import discovery

    document = f"{url}/$discovery/rest?version=v1alpha1"
    return discovery.build(
        "commentanalyzer", "v1alpha1", developerKey=key, discoveryServiceUrl=document, static_discovery=False
    )


class Server(httpx.Client):
    def __init__(self, process, log, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        self.process, self.log, self.port, self.url = process, log, port, f"http://127.0.0.1:{port}"

    @cached_property
    def metrics_url(self):
        return next(event for event in self._written() if event["event"] == "loading").get("metrics_url", self.url)

    def classify(self, texts, model=None, **options):
        return self.post("/classify", json={"input": texts} | ({"model": model} if model else {}), **options)

    def events(self):
        """The log, with every request answered so far. Their lines come late but in order, so one more is awaited."""
        last = uuid.uuid4().hex
        self.get("/end-of-log", headers={"X-Request-ID": last})
        until(lambda: last in self.log.read_text())
        return self._written()

    def _written(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]  # the last may be half written

    def metric(self, sample):
        lines = self.get(f"{self.metrics_url}/metrics").text.splitlines()
        return next((float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{sample} ")), 0)


@contextmanager
def serving(*arguments, command=MC2F, env=None, port=None, wait_for="/health/ready"):
    """Unless a test asks for the verdict cache, it is off, so that a repeated text reaches the encoder."""
    port, env = port or free_port(), os.environ | {"MC2F_VERDICT_CACHE_BYTES": "0"} | (env or {})
    with (
        tempfile.NamedTemporaryFile() as log,
        started(*command, "serve", *arguments, "--port", port, stdout=log, env=env, cwd=ROOT) as process,
        Server(process, Path(log.name), port) as server,
    ):
        until(lambda: process.poll() is not None or server.get(wait_for).is_success)
        assert process.poll() is None
        yield server
