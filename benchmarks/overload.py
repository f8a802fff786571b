"""Load the shipped bundle at three times its capacity, and past each size limit, under a cap on its memory."""

import argparse
import json
import resource
import sys
import threading
import time
from collections import Counter
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.traffic import closed_loop, open_loop, server, texts_a_second, texts_of

_TEXTS_A_REQUEST = 8
_WINDOW_SECONDS = 30
_MATRIX = np.ones((64, 64))
_MEMORY_CAP = 1500 * 10**6
_TOO_LARGE = {
    "bytes": "a" * 50_000_000,
    "texts": ["a"] * 300_000,
    "characters": "a " * 10**6,
    "tokens": ["a " * 50_000] * 20,
}


def _machine_pace() -> float:
    """Rounds of fixed arithmetic in a second of CPU time. It shows when a shared machine itself has slowed down."""
    started = time.thread_time()
    for _ in range(20):
        _MATRIX @ _MATRIX
    return 1 / (time.thread_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=int, default=300)
    arguments = parser.parse_args()
    texts = texts_of(arguments.data)
    with server([sys.executable, "-m", "mc2f", "serve", "--port"], "/health/ready") as running:
        running.process.rlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))
        groups = (texts[at : at + _TEXTS_A_REQUEST] for at in range(0, len(texts), _TEXTS_A_REQUEST))
        requests = cycle([running.request("/classify", {"input": group}, len(group)) for group in groups])
        capacity = texts_a_second(closed_loop(running.port, requests, 16, 15))
        over, probes, memory, pace = threading.Event(), [], [], []

        def watch() -> None:
            connection = HTTPConnection("127.0.0.1", running.port)
            while not over.wait(0.25):
                started = time.perf_counter()
                connection.request("GET", "/health/live")
                with connection.getresponse() as response:
                    response.read()
                    probes.append(time.perf_counter() - started if response.status == 200 else float("inf"))
                memory.append(running.process.memory_info().rss)
                pace.append(_machine_pace())

        watcher = threading.Thread(target=watch)
        watcher.start()
        samples = open_loop(running.port, requests, 3 * capacity / _TEXTS_A_REQUEST, arguments.seconds)
        over.set()
        watcher.join()
        refusals = {}
        for limit, texts_past_it in _TOO_LARGE.items():
            request = iter([running.request("/classify", {"input": texts_past_it}, 0)])
            (sample,) = open_loop(running.port, request, 1, 1)
            refusals[limit] = sample.status, round(1000 * (sample.end - sample.start))
    windows, answered = arguments.seconds // _WINDOW_SECONDS, Counter[int]()
    for sample in samples:
        answered[int((sample.end - samples[0].start) // _WINDOW_SECONDS)] += sample.texts * (sample.status == 200)
    figures = {
        "capacity": round(capacity),
        "statuses": Counter(sample.status for sample in samples),
        "texts_a_second": [round(answered[window] / _WINDOW_SECONDS) for window in range(windows)],
        "machine_pace": [round(np.median(part)) for part in np.array_split(pace, windows)],
        "slowest_liveness_ms": round(1000 * max(probes)),
        "slowest_answer_seconds": round(max(sample.end - sample.start for sample in samples), 1),
        "memory_mb": [round(size / 1e6) for size in memory[:: len(memory) // windows]],
        "status_and_ms_past_each_limit": refusals,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
