"""Two models in one server: what a flood of one does to the other's latency, and what reloads do to both."""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks.traffic import Running, Sample, closed_loop, open_loop, server, texts_a_second, texts_of

_FLOODS = {"none": (0, 0), "16 callers, 32 texts each": (16, 32), "64 callers, 1 text each": (64, 1)}
_QUIET_RATE = 5  # requests a second


def _requests(running: Running, model: str, texts: list[str], size: int) -> Iterator[tuple[bytes, int]]:
    groups = (texts[at : at + size] for at in range(0, len(texts), size))
    return cycle([running.request("/classify", {"model": model, "input": group}, len(group)) for group in groups])


def _median_ms(samples: list[Sample]) -> float:
    return round(1000 * median(sample.end - sample.start for sample in samples), 1)


def _under_flood(running: Running, texts: list[str], callers: int, size: int, seconds: float) -> dict[str, float]:
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(
            closed_loop, running.port, _requests(running, "busy", texts, size or 1), callers, 2 * seconds + 1
        )
        time.sleep(0.5)
        at_random = open_loop(running.port, _requests(running, "quiet", texts, 1), _QUIET_RATE, seconds)
        in_turn = closed_loop(running.port, _requests(running, "quiet", texts[: len(at_random)], 1), 1, seconds)
    return {
        "median_ms_at_random": _median_ms(at_random),
        "median_ms_one_after_another": _median_ms(in_turn),
        "flood_texts_a_second": round(texts_a_second(flood.result())) if callers else 0,
    }


def _under_reloads(running: Running, texts: list[str], reloads: int) -> dict[str, object]:
    memory, samples, requests = [running.process.memory_info().rss], [], _requests(running, "quiet", texts, 1)
    with ThreadPoolExecutor() as pool:
        for _ in range(reloads):
            reloaded = pool.submit(running.reload)
            while not reloaded.done():
                samples += open_loop(running.port, requests, _QUIET_RATE, 1)
            memory.append(running.process.memory_info().rss)
    return {
        "statuses": Counter(sample.status for sample in samples),
        "median_ms": _median_ms(samples),
        "slowest_ms": round(1000 * max(sample.end - sample.start for sample in samples)),
        "memory_mb": [round(size / 1e6) for size in memory],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a file of short texts")
    parser.add_argument("--bundle", type=Path, help="the shipped one by default")
    parser.add_argument("--seconds", type=float, default=10, help="of each measurement; 0 for none")
    parser.add_argument("--reloads", type=int, default=20)
    arguments = parser.parse_args()
    texts = texts_of(arguments.data)
    source = f"bundle = {json.dumps(str(arguments.bundle.resolve()))}\n" if arguments.bundle else ""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "models.toml")
        config.write_text(f"[models.busy]\n{source}[models.quiet]\n{source}")
        with server([sys.executable, "-m", "mc2f", "serve", "--config", config, "--port"], "/health/ready") as running:
            for model in ("busy", "quiet"):
                closed_loop(running.port, _requests(running, model, texts, 1), 1, 1)
            if arguments.reloads:
                print(json.dumps({"reloads": _under_reloads(running, texts, arguments.reloads)}), flush=True)
            for name, (callers, size) in _FLOODS.items() if arguments.seconds else ():
                print(
                    json.dumps({"flood": name} | _under_flood(running, texts, callers, size, arguments.seconds)),
                    flush=True,
                )


if __name__ == "__main__":
    main()
