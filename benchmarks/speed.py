"""mc2f beside other servers of its base model: the same texts and cores, in interleaved rounds."""

import argparse
import json
import os
import random
import sys
import time
import timeit
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles

import torch

from benchmarks.traffic import Running, closed_loop, open_loop, server, texts_a_second, texts_of
from mc2f import Defender

_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_OURS, _BARE, _BASELINE = "mc2f", "mc2f --no-defence", "LitServe, transformers"
_CORES = str(len(os.sched_getaffinity(0)))
_SERVE = [sys.executable, "-m", "mc2f", "serve"]
_LITSERVE = [".peers/litserve/bin/python", "benchmarks/peers/litserve_peer.py"]
_INFINITY = [".peers/infinity/bin/infinity_emb", "v2", "--model-id", _MODEL, "--engine", "torch", "--device", "cpu"]
_SERVERS = {
    _OURS: ([*_SERVE, "--port"], "/health"),
    _BARE: ([*_SERVE, "--no-defence", "--port"], "/health"),
    _BASELINE: ([*_LITSERVE, "torch", _CORES], "/health"),
    "LitServe, ONNX Runtime": ([*_LITSERVE, "onnx", _CORES], "/health"),
    "LitServe, ONNX Runtime, one worker": ([*_LITSERVE, "onnx", "1"], "/health"),
    "infinity": (
        [*_INFINITY, "--no-bettertransformer", "--no-model-warmup", "--host", "127.0.0.1", "--port"],
        "/health",
    ),
}
_QUIET = {"DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0"}
_ARRIVALS_A_SECOND = 20
_OPERATIONS_A_TOKEN = 2 * 6 * 12 * 768**2  # in DistilBERT's matrix products, with none left out

Load = tuple[list[list[str]], int]  # requests, and the connections that send them


def _grouped(texts: Sequence[str], size: int) -> list[list[str]]:
    return [list(texts[at : at + size]) for at in range(0, len(texts) - size + 1, size)]


def _loads(short: list[str], long: list[str], defender: Defender) -> dict[str, Load]:
    """No text is longer than one window, since the peers would cut it short."""
    long = [text for text in long if defender.tokenize(text).tokens <= defender.window - 16]
    mixed = random.Random(0).sample(short + long[: len(short) // 9], len(short))
    scrambled = [" ".join(random.Random(text).sample(text.split(), len(text.split()))) for text in short]
    verdicts = dict(zip(short + scrambled, defender.classify(short + scrambled), strict=True))
    flagged = [text for text, verdict in verdicts.items() if verdict.detection and verdict.detection.flagged]
    purified = [text for text in flagged if (found := verdicts[text].detection) and found.purified]
    return {
        **{f"single, {count} at once": (_grouped(short, 1), count) for count in (1, 8, 32)},
        "requests of 32": (_grouped(short, 32), 2),
        "long reviews": (_grouped(long, 1), 4),
        "mixed lengths": (_grouped(mixed, 1), 16),
        "all flagged": (_grouped(flagged, 1), 32),
        "all purified": (_grouped(purified, 1), min(32, len(purified))),
    }


@contextmanager
def _awake(running: Running) -> Iterator[None]:
    """Only the server under load runs: some poll while they are idle."""
    family = [running.process, *running.process.children(recursive=True)]
    for process in family:
        process.resume()
    time.sleep(0.5)  # to a server, a long suspension looks like a hung worker until the worker runs again
    yield
    for process in family:
        process.suspend()


def _round(name: str, running: Running, loads: dict[str, Load], seconds: float) -> Iterator[tuple[str, float]]:
    def requests(groups: list[list[str]]) -> Iterator[tuple[bytes, int]]:
        return cycle(running.request("/classify", {"input": group, "model": _MODEL}, len(group)) for group in groups)

    for title, (groups, connections) in loads.items():
        samples = closed_loop(running.port, requests(groups), connections, seconds)
        if any(sample.status != 200 for sample in samples):
            raise SystemExit(f"{name} failed requests under the load {title!r}")
        yield f"{title}, texts/s", texts_a_second(samples)
        if connections == 1:
            yield "latency of one text, ms", 1000 * median(sample.end - sample.start for sample in samples)
    samples = open_loop(running.port, requests(loads["single, 1 at once"][0]), _ARRIVALS_A_SECOND, 2 * seconds)
    cuts = quantiles([1000 * (sample.end - sample.start) for sample in samples], n=100, method="inclusive")
    yield from ((f"p{rank} at {_ARRIVALS_A_SECOND}/s, ms", cuts[rank - 1]) for rank in (50, 99))
    yield "memory, MB", running.memory() / 1e6


def _product_limit() -> float:
    """Operations a second in large 8-bit matrix products, on all cores."""
    left, right, times = torch.ones(512, 768, dtype=torch.int8), torch.ones(3072, 768, dtype=torch.int8).T, []
    for _ in range(100):
        started = time.perf_counter()
        torch._int_mm(left, right)
        times.append(time.perf_counter() - started)
    return 2 * 512 * 768 * 3072 / median(times)


def _cost_of_length(defender: Defender) -> float:
    """The larger of two ratios: within one window, and across many."""

    def seconds(tokens: int) -> float:
        return min(
            timeit.repeat(lambda: defender.classify(["the film is good . " * (tokens // 5)] * 4), repeat=3, number=1)
        )

    short, middle, long = map(seconds, (50, 500, 5000))
    return max(middle / short, long / middle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("short", type=Path, help="sentences, such as SST-2's")
    parser.add_argument("long", type=Path, help="long reviews, such as IMDb's")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--ours", action="store_true", help="leave the peers out; they are set up for a CPU")
    arguments = parser.parse_args()
    names = [_OURS, _BARE] if arguments.ours else list(_SERVERS)
    defender, short = Defender.load(), texts_of(arguments.short)
    loads = _loads(short, texts_of(arguments.long)[:400], defender)
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        servers = {}
        for name in names:
            for _ in range(4 if name == _OURS else 0):  # the first start may have to fill the cache
                with server(*_SERVERS[name], _QUIET) as running:
                    figures["ready after a restart, s"][name].append(running.seconds_to_ready)
            servers[name] = running = stack.enter_context(server(*_SERVERS[name], _QUIET))
            figures["ready after a restart, s"][name].append(running.seconds_to_ready)
            with _awake(running):
                list(_round(name, running, dict(islice(loads.items(), 2)), 0.5))
        for _ in range(arguments.rounds):
            for name, running in servers.items():
                with _awake(running):
                    for title, value in _round(name, running, loads, arguments.seconds):
                        figures[title][name].append(value)
    print(json.dumps(figures), file=sys.stderr)
    table = {title: {name: median(values) for name, values in row.items()} for title, row in figures.items()}
    _print(table, names)
    tokens = sum(defender.tokenize(text).tokens for text in short) / len(short)
    print(f"\nTen times the tokens take {_cost_of_length(defender):.1f} times as long.")
    if defender.runtime.device != "cpu":
        return
    limit, used = _product_limit(), table["requests of 32, texts/s"][_OURS] * tokens * _OPERATIONS_A_TOKEN
    print(f"Requests of 32 run at {used / limit:.0%} of the matrix-product limit, {limit / 1e9:.0f} G operations/s.")


def _print(table: dict[str, dict[str, float]], names: list[str]) -> None:
    peers = [name for name in names if name not in {_OURS, _BARE}]
    print("| |", " | ".join([*names, "over the baseline", "over the best peer", "time added"]), "|")
    print("|---" * (len(names) + 4) + "|")
    for title, row in table.items():
        speed, ours = title.endswith("texts/s"), row[_OURS]
        best = (max if speed else min)((row[name] for name in peers), default=None)
        ratios = [f"{ours / other:.2f}x" if other else "" for other in (row.get(_BASELINE), best)]
        added = f"{row[_BARE] / ours - 1:.0%}" if speed and _BARE in row else ""
        print(
            f"| {title} |",
            " | ".join([*(f"{row[name]:.{int(row[name] < 100)}f}" for name in names), *ratios, added]),
            "|",
        )


if __name__ == "__main__":
    main()
