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

from benchmarks import speed_profile
from benchmarks.traffic import Running, closed_loop, server, texts_a_second, texts_of
from mc2f import Defender

_SHIPPED_BASE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_OURS, _BARE, _FLOAT = "mc2f", "mc2f --no-defence", "mc2f --no-defence --precision fp32"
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
_LONG, _ATTACKED, _PURIFIED = "long texts", "attacked texts", "all purified"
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


def _loads(arguments: argparse.Namespace, short: list[str], defender: Defender) -> dict[str, Load]:
    def load(texts: Sequence[str], size: int, connections: int, requests: int) -> Load:
        shuffled = random.Random(size + connections).sample(texts, len(texts))
        return Load(shuffled, size, connections, max(connections, round(requests * arguments.scale)))

    loads = {_LATENCY: load(short, 1, 1, 16), _SINGLES: load(short, 1, 32, 128), _BATCHES: load(short, 32, 2, 4)}
    if arguments.long:  # the peers would cut a text short that is longer than one window
        long = [
            text for text in texts_of(arguments.long)[:200] if defender.tokenize(text).tokens < defender.window - 16
        ]
        loads[_LONG] = load(long, 1, 4, 12)
    if arguments.attacked:
        attacked = texts_of(arguments.attacked)[:800]
        found = [verdict.detection for verdict in defender.classify(attacked)]
        loads[_ATTACKED] = load(attacked, 1, 32, 96)
        if purified := [text for text, each in zip(attacked, found, strict=True) if each and each.purified]:
            print(f"{len(purified)} of {len(attacked)} attacked texts are purified.")
            loads[_PURIFIED] = load(purified, 1, 32, 96)
    return loads


def _contenders(arguments: argparse.Namespace, loads: Sequence[str]) -> list[Contender]:
    serve = [sys.executable, "-m", "mc2f", "serve", *(["--classifier", arguments.model] if arguments.model else [])]
    ours = {_OURS: loads, _BARE: loads, _FLOAT: [_BATCHES]}
    if arguments.protect:
        ours[f"mc2f --protect {arguments.protect}"] = [title for title in (_BATCHES, _LONG) if title in loads]
    contenders = [
        Contender(name, [*serve, *name.split()[1:], *_ROOMY, "--port"], titles) for name, titles in ours.items()
    ]
    busy = [title for title in (_SINGLES, _BATCHES, _LONG) if title in loads]
    for name, engine in {} if arguments.ours else _ENGINES.items():
        # A worker on each core is fastest under load, and one worker on all cores for a lone text.
        peer = [_PEER_PYTHON, "benchmarks/peers/litserve_peer.py", arguments.model or _SHIPPED_BASE, engine]
        contenders.append(Contender(name, [*peer, str(len(os.sched_getaffinity(0)))], busy))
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
    """For each undefended server, the texts that got the labels that its weights give in float32."""
    under_load = {each.name: each.probs for each in contenders if _BATCHES in each.loads}
    found = {}
    for name in filter(under_load.__contains__, [_BARE, *_ENGINES]):
        probs, exact = under_load[name], under_load[_FLOAT if name == _BARE else _BASELINE]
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
        for name in dict.fromkeys([_BASELINE, peers[0]]) if peers else ():
            low, middle, high = np.quantile(rates[_OURS] / rates[name], [0, 0.5, 1])
            yield f"{title}: mc2f is {middle:.2f} times as fast as {name} ({low:.2f} to {high:.2f})"
        for name in sorted(rates.keys() - {_BARE, _FLOAT, *_ENGINES}):
            low, middle, high = np.quantile(rates[_BARE] / rates[name] - 1, [0, 0.5, 1])
            yield f"{title}: the defence of {name} adds {middle:.0%} ({low:.0%} to {high:.0%})"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("short", type=Path, help="sentences, such as SST-2's")
    parser.add_argument("long", type=Path, nargs="?", help="long reviews, such as IMDb's")
    parser.add_argument("--attacked", type=Path, help="attacked sentences")
    parser.add_argument("--model", help="a Hugging Face classifier, in place of the shipped bundle and its base")
    parser.add_argument("--protect", metavar="LABEL", help="also measure with this label protected")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--minutes", type=float, default=60, help="start no round that would end later")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the requests of each load")
    parser.add_argument("--ours", action="store_true", help="leave the peers out; they are set up for a CPU")
    parser.add_argument("--out", type=Path, help="a JSON file of every measurement, written after each round")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    end, short = time.monotonic() + 60 * arguments.minutes, texts_of(arguments.short)
    if not arguments.ours:
        export = [_PEER_PYTHON, "benchmarks/peers/litserve_export.py", arguments.model or _SHIPPED_BASE]
        subprocess.run(export, input=json.dumps(short[:_CALIBRATION_TEXTS]), text=True, check=True, stdout=sys.stderr)

    def open_defender() -> Defender:
        return Defender.from_classifier(arguments.model, defence=True) if arguments.model else Defender.load()

    defender = open_defender()
    loads = _loads(arguments, short, defender)
    contenders = _contenders(arguments, list(loads))
    figures: dict[str, dict[str, list[float]]] = {title: defaultdict(list) for title in (*loads, _RESTART, _MEMORY)}
    with ExitStack() as stack:
        servers = []
        for contender in contenders:
            for _ in range(2 if contender.name == _OURS else 0):
                with server(contender.command, "/health") as running:
                    figures[_RESTART][_OURS].append(running.seconds_to_ready)
            servers.append(running := stack.enter_context(server(contender.command, "/health")))
            with _awake(running):
                _measure(contender, running, [[text] for text in short[:16]], 4)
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
    if defender.runtime.precision == "int8":
        rates = {name: median(figures[_BATCHES][name]) for name in (_OURS, _BARE)}
        print("", *speed_profile.report(open_defender, loads[_BATCHES].texts, rates), sep="\n")


if __name__ == "__main__":
    main()
