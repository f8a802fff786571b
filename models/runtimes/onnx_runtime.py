"""The encoder on ONNX Runtime."""

import math
import os
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby

import torch

from mc2f.models.classifier import FEATURES, Features
from mc2f.models.errors import UserError
from mc2f.models.head import Head
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.rows import Row, pack, pad
from mc2f.models.runtimes.base import EncoderRuntime, Engine, Weights
from mc2f.models.runtimes.onnx_cache import GRAPH, HEAD, cached_graph
from mc2f.models.runtimes.threads import compute_threads

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import onnxruntime

_PROVIDERS = {Device.CPU: "CPUExecutionProvider", Device.CUDA: "CUDAExecutionProvider"}
_NO_CUDA = "ONNX Runtime cannot use the GPU; install mc2f's `gpu` extra in place of `cpu`, or use the torch runtime"
_PACKED_TOKENS = 640


class OnnxRuntime(EncoderRuntime):
    name = Runtime.ONNX

    def __init__(self, weights: Weights, engine: Engine) -> None:
        provider = _PROVIDERS[engine.device]
        if provider not in onnxruntime.get_available_providers():
            raise UserError(_NO_CUDA)
        folder = cached_graph(weights, engine)
        self._packed = (folder / "packed").exists()
        super().__init__(Head.load(folder / HEAD), engine.device, engine.precision if self._packed else Precision.FP32)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = compute_threads()
        # Spinning threads would take the cores from the flow and the event loop between passes.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self._packed:  # it is fused already where that pays
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_mem_pattern = False  # it would keep a plan for every shape that it has met
        settings = {"use_tf32": 0} if engine.device is Device.CUDA else {}
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, [(provider, settings)])
        # When CUDA fails, ONNX Runtime only warns and carries on with the CPU.
        self._session.disable_fallback()
        if provider not in self._session.get_providers():
            raise UserError(_NO_CUDA)

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        if not self._packed:
            return super().batches(rows)
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        ends = list(accumulate(len(rows[index]) for index in order))
        passes = math.ceil(ends[-1] / _PACKED_TOKENS)
        parts = groupby(zip(order, ends, strict=True), lambda pair: (pair[1] - 1) * passes // ends[-1])
        return [[index for index, _ in part] for _, part in parts]

    def run(self, rows: Sequence[Row]) -> Features:
        inputs = pack(rows) if self._packed else dict(zip(("ids", "mask"), (t.numpy() for t in pad(rows)), strict=True))
        return dict(zip(FEATURES, map(torch.from_numpy, self._session.run(list(FEATURES), inputs)), strict=True))
