"""mc2f beside other servers of the same classifier: the same texts and cores, in interleaved rounds."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import httpx
import numpy as np

from benchmarks.traffic import Running, closed_loop, server, texts_a_second, texts_of
from mc2f import Defender

_OURS, _BARE, _FLOAT = "mc2f", "mc2f --no-defence", "mc2f --no-defence --precision fp32"
_CLASSIFIER = "mc2f --classifier"
_BASELINE = "LitServe, transformers"
_ENGINES = {
    _BASELINE: "transformers",
    "LitServe, ONNX Runtime": "float.onnx",
    "LitServe, ONNX Runtime int8": "int8.onnx",
    "LitServe, OpenVINO": "float.xml",
    "LitServe, OpenVINO int8": "int8.xml",
}
_ROOMY = ("--queue-seconds", "600")  # the peers refuse nothing either
_PEER_PYTHON = ".peers/litserve/bin/python"
_LATENCY, _SINGLES, _BATCHES = "one text, ms", "single, 32 at once", "requests of 32"
_STAYING = "none leaves early"
_RESTART, _MEMORY = "restart, s", "memory, MB"
_CALIBRATION_TEXTS = 64


@dataclass(frozen=True)
class Load:
    """A round sends so many `requests` of `size` texts, over so many `connections`."""

    texts: Sequence[str]
    size: int
    connections: int
    requests: int

    def of_round(self, number: int) -> list[list[str]]:
        """Each round has texts of its own while they last, so that no server gains by remembering words."""
        count = self.size * self.requests
        texts = [self.texts[index % len(self.texts)] for index in range(number * count, (number + 1) * count)]
        if self.size == 1:
            return [[text] for text in texts]
        # Dealt to and fro by length, requests are equally long, and no peer's worker stands idle at the end.
        texts.sort(key=len)
        turn = 2 * self.requests
        return [texts[request::turn] + texts[turn - 1 - request :: turn] for request in range(self.requests)]


@dataclass
class Contender:
    """A `command` that takes its port last, and the titles of the `loads` that it is put under."""

    name: str
    command: list[str]
    loads: Sequence[str]
    probs: dict[str, list[float]] = field(default_factory=dict)


def _traffic(paths: Sequence[Path], weights: Sequence[int], defender: Defender) -> list[str]:
    """Texts that the `defender` was not fitted to, from each of the `paths` in proportion to its weight.

    The peers would cut a text short that is longer than one window, so there is none.
    """
    sources = [[text for text in texts_of(path) if not defender.trained_on(text)] for path in paths]
    turns = min(len(texts) // weight for texts, weight in zip(sources, weights, strict=True))
    mixed = [text for texts, weight in zip(sources, weights, strict=True) for text in texts[-turns * weight :]]
    texts = [text for text in mixed if defender.row_maker.raw(text).tokens < defender.window - 16]
    return random.Random(0).sample(texts, len(texts))


def _loads(texts: list[str], scale: float, defender: Defender) -> dict[str, Load]:
    def load(texts: Sequence[str], size: int, connections: int, requests: int) -> Load:
        shuffled = random.Random(size + connections).sample(texts, len(texts))
        return Load(shuffled, size, connections, max(connections, round(requests * scale)))

    loads = {_LATENCY: load(texts, 1, 1, 48), _SINGLES: load(texts, 1, 32, 512), _BATCHES: load(texts, 32, 2, 16)}
    if defender.exits:  # a disguise keeps a text from leaving, and has it encoded both as sent and as read
        loads[_STAYING] = load([f"{text} th\u0430nks" for text in texts], 32, 2, 8)
    return loads


def _contenders(arguments: argparse.Namespace, base: str, loads: Sequence[str]) -> list[Contender]:
    serve = [sys.executable, "-m", "mc2f", "serve", *_ROOMY]
    contenders = [
        Contender(name, [*serve, arguments.bundle, *name.split()[1:], "--port"], titles)
        for name, titles in {_OURS: loads, _BARE: loads, _FLOAT: [_BATCHES]}.items()
    ]
    contenders.append(Contender(_CLASSIFIER, [*serve, "--classifier", base, "--port"], [_BATCHES]))
    for name, engine in {} if arguments.ours else _ENGINES.items():
        # A worker on each core is fastest under load, and one worker on all cores for a lone text.
        peer = [_PEER_PYTHON, "benchmarks/peers/litserve_peer.py", base, engine]
        busy = [title for title in loads if title != _LATENCY and (title == _BATCHES or name != _BASELINE)]
        contenders.append(Contender(name, [*peer, str(len(os.sched_getaffinity(0)))], busy))
        if name != _BASELINE:
            contenders.append(Contender(name, [*peer, "1"], [_LATENCY]))
    return contenders


@contextmanager
def _awake(running: Running) -> Iterator[None]:
    """Only the server under load runs: some poll while they are idle."""
    family = [running.process, *running.process.children(recursive=True)]
    for process in family:
        process.resume()
    # To a server, a long suspension looks like a hung worker until the worker runs again.
    while not httpx.get(f"http://127.0.0.1:{running.port}/health", trust_env=False, timeout=60).is_success:
        time.sleep(0.1)
    time.sleep(0.1)
    yield
    for process in family:
        process.suspend()


def _measure(contender: Contender, running: Running, groups: list[list[str]], connections: int) -> float:
    """Texts a second, or over one connection the median latency in ms. The contender's answers are kept."""
    requests = [running.request("/classify", {"input": group}, len(group)) for group in groups]
    samples = sorted(closed_loop(running.port, iter(requests), connections))
    if failed := [sample for sample in samples if sample.status != 200]:
        raise SystemExit(f"{contender.name} answered {failed[0].status}: {failed[0].reply!r}")
    for group, sample in zip(groups, samples, strict=True):
        contender.probs.update(zip(group, (item["probs"] for item in json.loads(sample.reply)["data"]), strict=True))
    return texts_a_second(samples) if connections > 1 else 1000 * median(each.end - each.start for each in samples)


def _agreement(contenders: list[Contender]) -> dict[str, str]:
    """For each server, the texts that got the labels that the undefended weights give in float32."""
    under_load = {each.name: each.probs for each in contenders if _BATCHES in each.loads}
    found = {}
    for name, probs in under_load.items():
        exact = under_load[_BASELINE if name in _ENGINES else _FLOAT]
        texts = probs.keys() & exact.keys()
        same = sum(np.array_equal(np.greater(probs[text], 0.5), np.greater(exact[text], 0.5)) for text in texts)
        found[name] = f"{same / len(texts):.1%} of {len(texts)}"
    return found


def _report(figures: dict[str, dict[str, list[float]]], agreement: dict[str, str]) -> Iterator[str]:
    """A table of medians. Each ratio is the median of the rounds' ratios, with their range."""
    yield f"| | {' | '.join(figures)} | same labels as float32 |"
    yield "|---" * (len(figures) + 2) + "|"
    for name in figures[_RESTART]:
        values = [median(column[name]) if name in column else None for column in figures.values()]
        cells = [f"{value:.{int(value < 100)}f}" if value else "" for value in values]
        yield f"| {name} | {' | '.join(cells)} | {agreement.get(name, '')} |"
    yield ""
    for title, column in figures.items():
        if title in (_RESTART, _MEMORY):
            continue
        rates = {name: 1 / np.array(each) if title == _LATENCY else np.array(each) for name, each in column.items()}
        peers = sorted(rates.keys() & _ENGINES.keys(), key=lambda name: -np.median(rates[name]))
        for name in peers[:1]:
            low, middle, high = np.quantile(rates[_OURS] / rates[name], [0, 0.5, 1])
            yield f"{title}: mc2f is {middle:.2f} times as fast as {name} ({low:.2f} to {high:.2f})"
        for name in sorted(rates.keys() - {_BARE, _FLOAT, *_ENGINES}):
            low, middle, high = np.quantile(rates[_BARE] / rates[name] - 1, [0, 0.5, 1])
            yield f"{title}: the defence of {name} adds {middle:.0%} ({low:.0%} to {high:.0%})"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="a bundle, such as builtin:abuse")
    parser.add_argument("traffic", type=Path, nargs="+", help="files of texts")
    parser.add_argument("--weights", type=int, nargs="+", help="how many texts of each file to take in turn")
    parser.add_argument("--base", help="the classifier that the peers serve, if it is not the bundle's base model")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--minutes", type=float, default=60, help="start no round that would end later")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the requests of each load")
    parser.add_argument("--ours", action="store_true", help="leave the peers out; they are set up for a CPU")
    parser.add_argument("--out", type=Path, help="a JSON file of every measurement, written after each round")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    end, defender = time.monotonic() + 60 * arguments.minutes, Defender.load(arguments.bundle)
    base = arguments.base or defender.manifest.classifier.base
    texts = _traffic(arguments.traffic, arguments.weights or [1] * len(arguments.traffic), defender)
    if not arguments.ours:
        export = [_PEER_PYTHON, "benchmarks/peers/litserve_export.py", base]
        subprocess.run(export, input=json.dumps(texts[:_CALIBRATION_TEXTS]), text=True, check=True, stdout=sys.stderr)
    loads = _loads(texts, arguments.scale, defender)
    contenders = _contenders(arguments, base, list(loads))
    figures: dict[str, dict[str, list[float]]] = {title: defaultdict(list) for title in (*loads, _RESTART, _MEMORY)}
    with ExitStack() as stack:
        servers = []
        for contender in contenders:
            for _ in range(2 if contender.name == _OURS else 0):
                with server(contender.command, "/health") as running:
                    figures[_RESTART][_OURS].append(running.seconds_to_ready)
            servers.append(running := stack.enter_context(server(contender.command, "/health")))
            with _awake(running):
                _measure(contender, running, [[text] for text in texts[:16]], 4)
        for number in range(arguments.rounds):
            started = time.monotonic()
            # The machine's speed drifts, so the servers take each load in turn, and in alternating order.
            for title, load in loads.items():
                for contender, running in list(zip(contenders, servers, strict=True))[:: -1 if number % 2 else 1]:
                    if title in contender.loads:
                        with _awake(running):
                            value = _measure(contender, running, load.of_round(number), load.connections)
                        figures[title][contender.name].append(value)
            if arguments.out:
                arguments.out.write_text(json.dumps({"figures": figures, "agreement": _agreement(contenders)}))
            if 2 * time.monotonic() - started > end:
                break
        for contender, running in zip(contenders, servers, strict=True):
            if _BATCHES in contender.loads:
                figures[_RESTART][contender.name].append(running.seconds_to_ready)
                figures[_MEMORY][contender.name].append(running.memory() / 1e6)
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    print(f"{len(os.sched_getaffinity(0))} cores of {processor}, {number + 1} rounds. Loads are in texts a second.\n")
    print(*_report(figures, _agreement(contenders)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
