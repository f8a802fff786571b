"""python -m benchmarks.features LABELLED TRAFFIC OUT: every feature's time and memory, on an input and on ten times it.

LABELLED holds 1,800 or more sentences that --bundle never trained on, and TRAFFIC 5,000 or more ordinary texts. Each
feature runs in a process of its own, as a user would run it. A command's figures include its start, and a route's do
not. The first run of a model includes its download. OUT keeps the figures, so the same command resumes.
"""

import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated, Any, NamedTuple

import httpx
import psutil
import typer

from benchmarks.traffic import Running, closed_loop, server, texts_of
from mc2f.cli.flags.attack import JUDGE, SENTENCE_ENCODER
from mc2f.common.outputs import write_whole
from mc2f.tables import TableOptions, read_dataset

_MC2F = (sys.executable, "-m", "mc2f")
_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_CALLERS, _TEXTS_A_REQUEST = 4, 10
_GET_ROUTES = ("/health/live", "/health/ready", "/health", "/metrics", "/info", "/v1/models", "/", "/docs")
_PYTHON_CLASS = """
import json, sys
from mc2f import Defender
Defender.load(sys.argv[1]).classify([json.loads(line)["text"] for line in open(sys.argv[2])])
"""

Row = dict[str, Any]


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class Setup:
    """The texts and models of a run, and a `folder` that lasts for one measurement."""

    labelled: Sequence[Row]
    traffic: Sequence[Row]
    bundle: str
    served: str
    classifier: str
    encoder: str
    judge: str
    folder: Path = Path()

    def texts(self, count: int) -> list[str]:
        return [row["text"] for row in _first(self.traffic, count)]

    def traffic_file(self, count: int) -> Path:
        return self._written("traffic.jsonl", _first(self.traffic, count))

    def labelled_file(self, count: int) -> Path:
        return self._written("labelled.jsonl", _first(self.labelled, count))

    def corrections_file(self, count: int) -> Path:
        """Each text gets another label than its own, so that there is something to learn."""
        labels = sorted({row["label"] for row in self.labelled})
        rows = (row | {"label": labels[labels.index(row["label"]) - 1]} for row in _first(self.labelled, count))
        return self._written("corrections.jsonl", rows)

    def audit_file(self, count: int) -> Path:
        verdict = {"served_label": "ok", "model": "0" * 12, "model_name": "forum", "classes": ["ok", "spam"]}
        rows = (row | verdict | {"author": place % 100} for place, row in enumerate(_first(self.traffic, count)))
        return self._written("audit.jsonl", rows)

    def _written(self, name: str, rows: Iterator[Row]) -> Path:
        with (self.folder / name).open("w") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
        return self.folder / name


def _first(rows: Sequence[Row], count: int) -> Iterator[Row]:
    """Beyond the end of the `rows` they come again, each with a number that keeps it distinct."""
    for place in range(count):
        again, row = place // len(rows), rows[place % len(rows)]
        yield row | {"text": f"{row['text']} {again}"} if again else row


def _finished(*command: object, **variables: str) -> Cost:
    """The cost of a `command`, run with these environment `variables`.

    Linux starts a child's peak memory at its parent's, so none shows less than this process takes: about 65 MB.
    """
    started = time.perf_counter()
    with TemporaryFile("w+") as log:
        with subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | variables) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(log.read())
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def _so_far(process: psutil.Process) -> Cost:
    """The clock, and what a running `process` has used since it started."""
    (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return Cost(time.perf_counter(), sum(process.cpu_times()[:4]), int(peak) * 1024 / 1e6)


@cache
def _with_graph(bundle: str) -> str:
    """The `bundle`, once its graph is in the cache. Only the first command on a machine pays for that."""
    _finished(*_MC2F, "classify", "--bundle", bundle, "a first text")
    return bundle


def _command(setup: Setup, *arguments: object, out: str = "out") -> Cost:
    return _finished(*_MC2F, *arguments, "--out", setup.folder / out)


def _fitting(setup: Setup, *arguments: object) -> Cost:
    """A new model has no cached graph, so these commands start with an empty cache."""
    return _finished(*_MC2F, *arguments, "--out", setup.folder / "out", MC2F_CACHE_DIR=str(setup.folder / "cache"))


@contextmanager
def _serving(setup: Setup, costs: list[Cost], *options: object) -> Iterator[Running]:
    """A server that is ready. What it spends inside this block is added to the `costs`."""
    with server([*_MC2F, "serve", _with_graph(setup.served), *options, "--port"], "/health/ready") as running:
        before = _so_far(running.process)
        yield running
        after = _so_far(running.process)
    costs.append(Cost(after.seconds - before.seconds, after.processor_seconds - before.processor_seconds, after[2]))


def _posting(setup: Setup, route: str, bodies: Sequence[Row], *options: object) -> Cost:
    with _serving(setup, costs := list[Cost](), *options) as running:
        samples = closed_loop(running.port, (running.request(route, body, 1) for body in bodies), _CALLERS)
    if refused := [sample for sample in samples if sample.status != 200]:
        raise SystemExit(f"{route} answered {refused[0].status}: {refused[0].reply.decode()}")
    return costs[0]


def _route(route: str, size: int, body: Callable[[list[str]], Row], setup: Setup, count: int) -> Cost:
    """Post so many texts, `size` of them in each request's `body`."""
    texts = setup.texts(count)
    return _posting(setup, route, [body(texts[at : at + size]) for at in range(0, count, size)])


def _with_memory(setup: Setup, count: int) -> Cost:
    bodies = [{"input": text, "authors": place % 50} for place, text in enumerate(setup.texts(count))]
    return _posting(setup, "/classify", bodies, "--audit-file", setup.folder / "audit.jsonl")


def _long_text(setup: Setup, characters: int) -> Cost:
    return _posting(setup, "/classify", [{"input": " ".join(setup.texts(characters))[:characters]}])


def _getting(setup: Setup, rounds: int) -> Cost:
    with _serving(setup, costs := list[Cost]()) as running, httpx.Client(trust_env=False) as client:
        for route in _GET_ROUTES * rounds:
            client.get(f"http://127.0.0.1:{running.port}{route}").raise_for_status()
    return costs[0]


def _reloading(setup: Setup, times: int) -> Cost:
    with _serving(setup, costs := list[Cost]()) as running:
        for _ in range(times):
            running.reload()
    return costs[0]


def _reviewing(setup: Setup, records: int) -> Cost:
    """Open the page on so many `records`, and give one answer for each hundred of them."""
    command = [*_MC2F, "review", setup.audit_file(records), "--no-browser"]
    started = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            address, token = process.stdout.readline().split()[-1].split("#")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=address, headers=headers, timeout=None, trust_env=False) as client:
                reply = client.get("/api/group")
                for _ in range(records // 100):
                    group = reply.raise_for_status().json()["group"]
                    chosen = [member["place"] for member in group["members"]]
                    choice = {"group": group["index"], "version": group["version"], "chosen": chosen}
                    reply = client.post("/api/answer", json={"model": 0, "choice": choice | {"labels": ["spam"]}})
            return _so_far(process)._replace(seconds=time.perf_counter() - started)
        finally:
            process.kill()


def _classifying(setup: Setup, count: int) -> Cost:
    return _finished(*_MC2F, "classify", "--bundle", _with_graph(setup.served), "--", *setup.texts(count))


def _in_python(setup: Setup, count: int) -> Cost:
    return _finished(sys.executable, "-c", _PYTHON_CLASS, _with_graph(setup.served), setup.traffic_file(count))


def _rescoring(setup: Setup, count: int) -> Cost:
    return _command(setup, "rescore", setup.traffic_file(count), "--bundle", _with_graph(setup.served), out="out.csv")


def _defending(setup: Setup, count: int) -> Cost:
    return _fitting(setup, "defend", setup.classifier, setup.traffic_file(count))


def _training(setup: Setup, count: int, options: Sequence[str] = ()) -> Cost:
    return _fitting(setup, "train", setup.labelled_file(count), "--encoder", setup.encoder, *options)


def _calibrating(setup: Setup, count: int) -> Cost:
    return _command(setup, "calibrate", _with_graph(setup.bundle), setup.traffic_file(count))


def _correcting(setup: Setup, count: int) -> Cost:
    files = setup.corrections_file(count), "--data", setup.traffic_file(5 * count)
    return _command(setup, "correct", _with_graph(setup.bundle), *files)


def _evaluating(setup: Setup, count: int) -> Cost:
    options = "--bundle", _with_graph(setup.bundle), "--judge", setup.judge, "--limit", count
    return _command(setup, "evaluate", setup.labelled_file(count), *options)


def _evaluating_traffic(setup: Setup, count: int) -> Cost:
    return _command(setup, "evaluate", setup.traffic_file(count), "--bundle", _with_graph(setup.served))


def _geometry(setup: Setup, count: int) -> Cost:
    options = "--bundle", _with_graph(setup.bundle), "--attack", "deepwordbug", "--limit", count
    return _command(setup, "geometry", setup.labelled_file(count), *options)


def _erasing(setup: Setup, records: int) -> Cost:
    return _finished(*_MC2F, "erase", setup.audit_file(records), "--author", 7)


def _packing(setup: Setup, _: int) -> Cost:
    return _command(setup, "pack", setup.served)


class Feature(NamedTuple):
    """`measure` gives the cost of so many of its `unit`. `size` is the small number, or 0 if it takes no input."""

    title: str
    measure: Callable[[Setup, int], Cost]
    size: int = 0
    unit: str = "texts"


def _batched(route: str, body: Callable[[list[str]], Row]) -> Feature:
    return Feature(f"`POST {route}`, {_TEXTS_A_REQUEST} a request", partial(_route, route, _TEXTS_A_REQUEST, body), 100)


def _single(route: str, body: Callable[[str], Row], size: int) -> Feature:
    return Feature(f"`POST {route}`", partial(_route, route, 1, lambda texts: body(texts[0])), size)


_PLAIN = ("--recipe", "finetune", "--no-defence")
FEATURES = {
    "classify-route": _batched("/classify", lambda texts: {"input": texts}),
    "history": Feature("`POST /classify` with authors and an audit file", _with_memory, 50),
    "long-text": Feature("`POST /classify`, one long text", _long_text, 1500, "characters"),
    "predict": _batched("/predict", lambda texts: {"inputs": [[text] for text in texts]}),
    "moderations": _batched("/v1/moderations", lambda texts: {"input": texts}),
    "detectors": _batched("/api/v1/text/contents", lambda texts: {"contents": texts}),
    "perspective": _single(
        "/v1alpha1/comments:analyze",
        lambda text: {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}},
        50,
    ),
    "explain": _single("/explain", lambda text: {"input": text}, 5),
    "get-routes": Feature(f"`GET` of {len(_GET_ROUTES)} routes", _getting, 20, "rounds"),
    "reload": Feature("A reload", _reloading, 1, "times"),
    "classify": Feature("`classify`", _classifying, 10),
    "python": Feature("`Defender.classify`", _in_python, 200),
    "rescore": Feature("`rescore`", _rescoring, 500),
    "review": Feature("`review`, answering 1%", _reviewing, 2000, "records"),
    "erase": Feature("`erase`", _erasing, 2000, "records"),
    "pack": Feature("`pack`", _packing),
    "calibrate": Feature("`calibrate`", _calibrating, 150),
    "correct": Feature("`correct`, with five times as many texts to hold", _correcting, 10, "corrections"),
    "evaluate-traffic": Feature("`evaluate` on traffic", _evaluating_traffic, 100),
    "evaluate": Feature("`evaluate`", _evaluating, 20),
    "train": Feature("`train`", _training, 180),
    "train-plain": Feature(f"`train {' '.join(_PLAIN)}`", partial(_training, options=_PLAIN), 180),
    "defend": Feature("`defend`", _defending, 150),
    "geometry": Feature("`geometry --attack deepwordbug`", _geometry, 30),
}


def _table_row(feature: Feature, sizes: Sequence[int], costs: Sequence[Cost]) -> str:
    def cell(values: Sequence[float]) -> str:
        shown = " → ".join(f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in values)
        return f"{shown} ({values[1] / values[0]:.1f}\N{MULTIPLICATION SIGN})" if values[1:] and values[0] else shown

    given = f"{' → '.join(f'{size:,}' for size in sizes)} {feature.unit}" if feature.size else ""
    return f"| {' | '.join([feature.title, given, *map(cell, zip(*costs, strict=True))])} |"


def main(
    labelled: Path,
    traffic: Path,
    out: Annotated[Path, typer.Argument(help="A JSON file. Remove it to measure again.")],
    only: Annotated[list[str] | None, typer.Option(help=f"Repeatable: {', '.join(FEATURES)}.")] = None,
    scale: Annotated[float, typer.Option(help="Multiplies every size.")] = 1,
    bundle: Annotated[str, typer.Option(help="To calibrate, correct and attack.")] = "builtin:sentiment",
    served: Annotated[str, typer.Option(help="To classify with. It needs a label `toxic`.")] = "builtin:abuse",
    classifier: Annotated[str, typer.Option(help="To defend.")] = _SST2,
    encoder: Annotated[str, typer.Option(help="To train from.")] = SENTENCE_ENCODER,
    judge: str = JUDGE,
) -> None:
    if unknown := set(only or ()) - FEATURES.keys():
        raise typer.BadParameter(f"there is no feature {unknown.pop()!r}")
    data = read_dataset([labelled], TableOptions(), labelled=True)
    examples = [{"text": text, "label": label} for text, label in zip(data.texts, data.labels or (), strict=True)]
    posts = [{"text": text} for text in dict.fromkeys(texts_of(traffic))]
    for rows in (examples, posts):
        random.Random(0).shuffle(rows)
    setup = Setup(examples, posts, bundle, served, classifier, encoder, judge)

    inputs = [str(labelled), str(traffic), bundle, served, classifier, encoder, judge]
    saved = json.loads(out.read_bytes()) if out.exists() else {"inputs": inputs}
    if saved["inputs"] != inputs:
        raise typer.BadParameter(f"{out} has the figures of other files or models; name another")
    print("| Feature | Input | Wall time, s | Processor time, s | Peak memory, MB |\n|---|---|---|---|---|")
    for name in only or FEATURES:
        feature = FEATURES[name]
        small = max(round(feature.size * scale), 1)
        sizes = (small, 10 * small) if feature.size else (0,)
        for size in sizes:
            if f"{name} {size}" not in saved:
                with TemporaryDirectory() as folder:
                    saved[f"{name} {size}"] = feature.measure(replace(setup, folder=Path(folder)), size)
                write_whole(out, json.dumps(saved))
        print(_table_row(feature, sizes, [Cost(*saved[f"{name} {size}"]) for size in sizes]), flush=True)


if __name__ == "__main__":
    typer.run(main)
