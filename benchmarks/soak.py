"""Mixed traffic, reloads and bad connections on a server with two models, in rounds of a minute.

It fails on any 5xx, on a bad connection that stays open, and if memory or descriptors end more than 10% above where
they stood after the first round.
"""

import argparse
import json
import random
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from benchmarks.traffic import Running, open_loop, server, texts_of

_ROUND_SECONDS = 60
_PATIENCE_SECONDS = 15
_POST = b"POST /classify HTTP/1.1\r\nHost: x\r\n"
# What a bad caller sends, and whether it then waits for the server to close the connection.
_BAD = [
    (b"", True),
    (_POST + b"X-Half: a", True),
    (_POST + b"X-Large: " + b"a" * 2**20, True),
    (b"\x16\x03\x01 not HTTP", True),
    (_POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", True),
    (_POST + b"Content-Length: 2000000\r\n\r\n" + b" " * 10**6, False),
    (_POST + b'Content-Length: 17\r\n\r\n{"input": "left"}', False),
]


def _requests(running: Running, texts: list[str]) -> Iterator[tuple[bytes, int]]:
    """Every route, both models, long and disguised texts, and some requests that must be refused."""
    rng = random.Random(0)
    while True:
        some, model = rng.choices(texts, k=rng.choice([1, 1, 1, 1, 4, 32])), rng.choice(["first", "second"])
        kinds: list[tuple[int, str, dict[str, object]]] = [
            (50, "/classify", {"input": some}),
            (15, "/v1/moderations", {"input": some}),
            (10, "/predict", {"inputs": some[0]}),
            (10, "/classify", {"input": [" ".join(some[0]), " "], "item_errors": True, "return_reading": True}),
            (4, "/classify", {"input": " ".join(rng.choices(texts, k=30))}),
            (2, "/explain", {"input": some[0]}),
            (4, "/classify", {"input": [1, 2]}),
            (4, "/classify", {"input": some, "model": "neither"}),
            (1, "/classify", {"input": "a", "other": [[]] * 50_000}),
        ]
        ((_, route, body),) = rng.choices(kinds, [weight for weight, *_ in kinds])
        yield running.request(route, {"model": model} | body, len(some))


def _misbehave(port: int, content: bytes, waits: bool) -> bool:
    """Whether the connection ended in time."""
    with socket.create_connection(("127.0.0.1", port), timeout=_PATIENCE_SECONDS) as connection:
        try:
            with suppress(ConnectionError):
                connection.sendall(content)
                while waits and connection.recv(2**16):
                    pass
        except TimeoutError:
            return False
    return True


def _write_config(folder: Path, bundle: Path | None, on_flag: str) -> None:
    source = f"bundle = {json.dumps(str(bundle.resolve()))}\n" if bundle else ""
    content = f'[models.first]\n{source}on_flag = "{on_flag}"\n[models.second]\n{source}terms = "terms.csv"\n'
    (folder / "models.toml").write_text(content)


def _write_terms(folder: Path, term: str) -> None:
    (folder / "terms.csv").write_text(f"term,action\n{term},watch\n")


def _reload_in_each_way(running: Running, folder: Path, bundle: Path | None) -> None:
    running.reload()
    running.reload(lambda: _write_terms(folder, "film"))
    running.reload(lambda: _write_config(folder, bundle, "a mistake"))
    running.reload(lambda: _write_config(folder, bundle, random.choice(["abstain", "purify"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a file of texts")
    parser.add_argument("--bundle", type=Path, help="the shipped one by default")
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--rate", type=float, default=5, help="requests a second")
    arguments = parser.parse_args()
    statuses, ended, memory, descriptors = Counter[int](), [], [], []
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(32) as pool:
        folder = Path(name)
        _write_terms(folder, "film")
        _write_config(folder, arguments.bundle, "purify")
        options = ["--config", folder / "models.toml", "--audit-file", folder / "audit.jsonl", "--port"]
        with server([sys.executable, "-m", "mc2f", "serve", *options], "/health/ready") as running:
            requests, bad = _requests(running, texts_of(arguments.data)), cycle(_BAD)
            for _ in range(arguments.minutes):
                traffic = pool.submit(open_loop, running.port, requests, arguments.rate, _ROUND_SECONDS)
                reloads = pool.submit(_reload_in_each_way, running, folder, arguments.bundle)
                for _ in range(_ROUND_SECONDS - _PATIENCE_SECONDS):
                    ended.append(pool.submit(_misbehave, running.port, *next(bad)))
                    time.sleep(1)
                statuses.update(sample.status for sample in traffic.result())
                reloads.result()
                time.sleep(1)  # for the server to notice that the callers have closed
                memory.append(running.process.memory_info().rss)
                descriptors.append(running.process.num_fds())
            figures = {
                "statuses": statuses,
                "reloads": running.metric("mc2f_reloads_total"),
                "bad_connections": len(ended),
                "left_open": sum(not future.result() for future in ended),
                "memory_mb": [round(size / 1e6) for size in memory],
                "descriptors": descriptors,
            }
    print(json.dumps(figures))
    grew = any(levels[-1] > 1.1 * levels[0] for levels in (memory, descriptors))
    sys.exit(bool(grew or figures["left_open"] or max(statuses) >= 500))


if __name__ == "__main__":
    main()
