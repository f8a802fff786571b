"""What the server costs besides its encoder: texts for each second of its processor time, over HTTP.

The server is the real one, but each row and layer is encoded only once and then looked up. The texts are sent twice,
and the second time is measured, so the encoder costs nothing while every text still takes its true path.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.traffic import closed_loop, server, texts_a_second, texts_of
from mc2f.cli import main as mc2f
from mc2f.models.classifier.head import FEATURES, Features
from mc2f.models.classifier.rows import Row
from mc2f.models.runtimes.base import Batch, EncoderRuntime, Paused, tokens_of


def _serve_with_a_free_encoder() -> None:
    encode, pause = EncoderRuntime.encode, EncoderRuntime.pause
    encoded: dict[Row, Sequence[np.ndarray]] = {}
    paused: dict[Row, Paused] = {}

    def free_encode(self: EncoderRuntime, rows: Batch) -> Features:
        if new := [row for row in rows if tokens_of(row) not in encoded]:
            features = encode(self, new)
            encoded.update(
                zip(map(tokens_of, new), zip(*map(features.__getitem__, FEATURES), strict=True), strict=True)
            )
        columns = zip(*(encoded[tokens_of(row)] for row in rows), strict=True)
        return dict(zip(FEATURES, map(np.stack, columns), strict=True))

    def free_pause(self: EncoderRuntime, rows: Batch) -> list[Paused]:
        if new := [row for row in rows if tokens_of(row) not in paused]:
            paused.update({each.row: each for each in pause(self, new)})
        return [paused[tokens_of(row)] for row in rows]

    EncoderRuntime.encode, EncoderRuntime.pause = free_encode, free_pause
    mc2f()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to `mc2f serve`.")
    parser.add_argument("data", type=Path, help="a file of short texts")
    parser.add_argument("--texts", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    arguments, options = parser.parse_known_args()
    texts = texts_of(arguments.data)[: arguments.texts]
    command = [sys.executable, "-m", "benchmarks.overhead", "serve", *options, "--screen-check-share=0", "--port"]
    with server(command, "/health/ready") as running:

        def seconds() -> float:
            return sum(sum(each.cpu_times()[:2]) for each in [running.process, *running.process.children()])

        for size, connections, rounds in ((32, 1, 1), (32, 8, arguments.rounds), (1, 32, 1), (1, 1, 1)):
            groups = [texts[at : at + size] for at in range(0, len(texts), size)] * rounds
            requests = [running.request("/classify", {"input": group}, len(group)) for group in groups]
            before = seconds()
            samples = closed_loop(running.port, iter(requests), connections)
            answered = sum(sample.texts for sample in samples if sample.status == 200)
            figures = {
                "load": f"{connections} at once of {size} texts",
                "texts_a_processor_second": round(answered / (seconds() - before)),
                "texts_a_second": round(texts_a_second(samples)),
                "median_ms": round(1000 * median(sample.end - sample.start for sample in samples), 2),
            }
            if (size, connections) != (32, 1):  # that load fills the tables
                print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    _serve_with_a_free_encoder() if sys.argv[1:2] == ["serve"] else main()
