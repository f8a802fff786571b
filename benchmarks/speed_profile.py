"""Where a text's time goes in int8, and how near the server comes to the CPU's limit for matrix products."""

import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

import numpy as np
import torch
from onnx import TensorProto, helper

from mc2f import Defender
from mc2f.models.encoding import finish
from mc2f.models.runtimes.onnx import runtime
from mc2f.models.runtimes.onnx.graph import MICROSOFT, Graph

_TEXTS = 192
_TOKENS, _WIDTH, _WIDE = 192, 768, 3072
_PRODUCT, _ATTENTION = "MatMulIntegerToFloat", "MultiHeadAttention"


def product_limit() -> float:
    """Operations a second while each core repeats one large int8 product, whose weights stay in its cache."""
    graph, cores = Graph(), len(os.sched_getaffinity(0))
    weights, one = torch.ones(_WIDTH, _WIDE, dtype=torch.int8), np.float32(1)
    graph(_PRODUCT, "x", weights, one, one, np.uint8(128), np.int8(0), domain=MICROSOFT, output="y")
    ends = [
        [helper.make_tensor_value_info(*each, None)] for each in (("x", TensorProto.UINT8), ("y", TensorProto.FLOAT))
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph.finish(*ends), opset_imports=opsets, ir_version=10)
    session = runtime.onnxruntime.InferenceSession(model.SerializeToString(), runtime._options(1))

    def seconds(_: int) -> float:
        started = time.perf_counter()
        session.run(None, {"x": np.ones((_TOKENS, _WIDTH), np.uint8)})
        return time.perf_counter() - started

    with ThreadPoolExecutor(cores) as pool:
        return cores * 2 * _TOKENS * _WIDTH * _WIDE / median(pool.map(seconds, range(300 * cores)))


def _stages(defender: Defender, texts: Sequence[str]) -> Counter[str]:
    """CPU seconds in each stage, for requests of 32."""
    spent: Counter[str] = Counter()

    def timed(stage: str, work: Callable, *inputs: object):
        started, result = time.process_time(), work(*inputs)
        spent[stage] += time.process_time() - started
        return result

    for first in range(0, len(texts), 32):
        items = timed("Reading and tokenizing", list, map(defender.tokenize, texts[first : first + 32]))
        encoded = timed("Encoding", finish, defender.runtime, defender.begin(items))
        timed("Purifying and deciding", defender.resolve, timed("Detecting", defender.detect, encoded))
    return spent


def _operators(open_defender: Callable[[], Defender], texts: Sequence[str]) -> tuple[dict[str, float], float]:
    """By ONNX Runtime's profiler: each operator's share of the encoder's time, and the operations for a token."""
    with tempfile.TemporaryDirectory() as folder:
        plain = runtime._options

        def options(threads: int) -> object:
            found = plain(threads)
            found.enable_profiling, found.profile_file_prefix = True, f"{folder}/{threads}"
            return found

        with patch.object(runtime, "_options", options), patch.object(runtime, "compute_threads", lambda: 1):
            defender = open_defender()
        with patch.object(runtime, "pack", wraps=runtime.pack) as passes:
            defender.classify(texts)
        events = json.loads(Path(defender.runtime._narrow.end_profiling()).read_text())
    runs = [event for event in events if event["name"] == "model_run"]
    start = runs[-passes.call_count]["ts"]  # the passes before these were the check at start-up
    seconds, whole = Counter[str](), {}
    for event in events:
        if event["name"].endswith("kernel_time") and event["ts"] >= start:
            details = event["args"]
            seconds[details["op_name"]] += event["dur"]
            if details["op_name"] == _PRODUCT:
                (_, inputs), (_, outputs) = (
                    next(iter(details[key][0].values())) for key in ("input_type_shape", "output_type_shape")
                )
                whole[details["node_index"]] = 2 * inputs * outputs
    total = seconds.total() - seconds["Loop"]  # the operators in a loop are listed too
    return {name: each / total for name, each in seconds.items()}, sum(whole.values())


def report(open_defender: Callable[[], Defender], texts: Sequence[str], rates: Mapping[str, float]) -> Iterator[str]:
    """Lines about the defender that `open_defender` gives, whose servers answer these `texts` at these `rates`."""
    sample, defender = texts[:_TEXTS], open_defender()
    defender.warm_up()
    spent, limit = _stages(defender, sample), product_limit()
    shares, a_token = _operators(open_defender, sample[: _TEXTS // 3])
    tokens = mean(defender.row_maker.raw(text).cost for text in texts)
    whole = a_token * tokens
    encoding = spent.pop("Encoding")
    spent["Matrix products"], spent["Attention"] = encoding * shares[_PRODUCT], encoding * shares[_ATTENTION]
    spent["The encoder's other operators, and the head"] = encoding * (1 - shares[_PRODUCT] - shares[_ATTENTION])
    yield "| Stage | CPU ms a text | Share |\n|---|---|---|"
    for stage, seconds in spent.most_common():
        yield f"| {stage} | {1000 * seconds / len(sample):.2f} | {seconds / spent.total():.0%} |"
    yield f"\nA text has {tokens:.1f} tokens, whose products take {whole / 1e9:.2f} G operations in a plain encoder."
    yield f"The limit is {limit / 1e9:.0f} G a second, which is {limit / whole:.0f} texts for a plain encoder."
    for name, rate in rates.items():
        yield f"{name} reaches {rate * whole / limit:.0%} of that."
