"""Servers on loopback and load on them. The client speaks bare HTTP, since it shares the cores that it measures."""

import asyncio
import json
import math
import os
import random
import re
import signal
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import uvloop

from mc2f.tables import TableOptions, read_dataset

_STAGGER_SECONDS = 0.02  # callers who began at the same instant could all land on one worker of a server
_MAPPING = re.compile(r"^\w+-\w+ \S+ (\w+) \S+ (\d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)", re.MULTILINE | re.DOTALL)
_NO_CACHE = {"MC2F_VERDICT_CACHE_BYTES": "0"}


class Sample(NamedTuple):
    """One request: when it was due, when it was answered, and how."""

    start: float
    end: float
    status: int
    texts: int
    reply: bytes


@dataclass(frozen=True)
class Running:
    port: int
    process: psutil.Process
    seconds_to_ready: float

    def memory(self) -> int:
        """Resident bytes of the server and its children. A file's pages count once, and in full whoever shares them."""
        own, files = 0, Counter[tuple[str, str]]()
        for each in [self.process, *self.process.children(recursive=True)]:
            for offset, inode, resident, private in _MAPPING.findall(Path(f"/proc/{each.pid}/smaps").read_text()):
                own += int(private)
                files[inode, offset] = max(files[inode, offset], int(resident) - int(private))
        return 1024 * (own + files.total())

    def metric(self, name: str) -> float:
        """The sum of all series of the metric `name`."""
        text = httpx.get(f"http://127.0.0.1:{self.port}/metrics", trust_env=False).text
        return sum(float(value) for value in re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE))

    def reload(self, cause: Callable[[], object] | None = None) -> None:
        """Call `cause`, or else send SIGHUP, and wait for the end of the reload that follows."""
        before = self.metric("mc2f_reloads_total")
        cause() if cause else self.process.send_signal(signal.SIGHUP)
        while self.metric("mc2f_reloads_total") == before:
            time.sleep(0.5)

    def request(self, route: str, body: object, texts: int) -> tuple[bytes, int]:
        content = json.dumps(body).encode()
        head = f"POST {route} HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
        return f"{head}\r\n\r\n".encode() + content, texts


def texts_of(path: Path) -> list[str]:
    return read_dataset([path], TableOptions(), labelled=False).texts


@contextmanager
def server(command: Sequence[object], ready: str, env: Mapping[str, str] | None = None) -> Iterator[Running]:
    """Start a command, which takes its port as a last argument. The loads repeat texts, so no verdict is cached."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = psutil.Popen(
        [*map(str, command), str(port)], stdout=quiet, stderr=quiet, env=os.environ | _NO_CACHE | dict(env or {})
    )
    try:
        with httpx.Client(trust_env=False) as client:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get(f"http://127.0.0.1:{port}{ready}").is_success:
                        break
                time.sleep(0.05)
            else:
                raise SystemExit(f"{command} ended before it was ready; run it to see why")
        yield Running(port, process, time.perf_counter() - started)
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()


class _Client:
    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(self, request: tuple[bytes, int], due: float) -> Sample:
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(request[0])
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head.lower())[0]))
        self._idle.append((reader, writer))
        return Sample(due, time.perf_counter(), int(head[9:12]), request[1], reply)

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()


def closed_loop(
    port: int, requests: Iterator[tuple[bytes, int]], connections: int, seconds: float = math.inf
) -> list[Sample]:
    """Each connection sends its next request when the last is answered, until time or the requests run out."""

    async def load() -> list[Sample]:
        client, samples, end = _Client(port), [], time.perf_counter() + seconds

        async def caller(number: int) -> None:
            await asyncio.sleep(_STAGGER_SECONDS * number / connections)
            while (now := time.perf_counter()) < end and (request := next(requests, None)):
                samples.append(await client.send(request, now))

        await asyncio.gather(*map(caller, range(connections)))
        client.close()
        return samples

    return uvloop.run(load())


def open_loop(port: int, requests: Iterator[tuple[bytes, int]], rate: float, seconds: float) -> list[Sample]:
    """Requests arrive at random, at a fixed mean rate, whether or not the server keeps up."""

    async def load() -> list[Sample]:
        client, tasks, due, generator = _Client(port), [], time.perf_counter(), random.Random(0)
        for _ in range(round(rate * seconds)):
            due += generator.expovariate(rate)
            await asyncio.sleep(due - time.perf_counter())
            tasks.append(asyncio.ensure_future(client.send(next(requests), min(due, time.perf_counter()))))
        samples = await asyncio.gather(*tasks)
        client.close()
        return samples

    return uvloop.run(load())


def texts_a_second(samples: Sequence[Sample]) -> float:
    span = max(sample.end for sample in samples) - min(sample.start for sample in samples)
    return sum(sample.texts for sample in samples if sample.status == 200) / span
