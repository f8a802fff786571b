"""The encoder on ONNX Runtime."""

import errno
import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from mc2f.common.errors import UserError
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import FEATURES, Features
from mc2f.models.classifier.rows import Row, pack, pad
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import Backend, EncoderRuntime, UnfitRuntime, Weights
from mc2f.models.runtimes.cache import cached
from mc2f.models.runtimes.gpu.onnx import OnnxGpuRuntime
from mc2f.models.runtimes.onnx.export import GRAPH, HEAD, KIND, WEIGHTS, GraphKind, export
from mc2f.models.runtimes.threads import compute_threads

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as status

_GRAPH_ERRORS = (
    status.Fail,
    status.InvalidArgument,
    status.InvalidGraph,
    status.NotImplemented,
    status.RuntimeException,
)
_PROVIDERS = {Device.CPU: "CPUExecutionProvider", Device.CUDA: "CUDAExecutionProvider"}
_NO_CUDA = "ONNX Runtime cannot use the GPU; install mc2f's `gpu` extra in place of `cpu`, or use the torch runtime"
_GRAPH_VERSION = 5  # raise it when a graph changes
_PASS_TOKENS = 192  # few enough for a pass to stay in one core's cache


def open_onnx(weights: Weights, backend: Backend) -> EncoderRuntime:
    if _PROVIDERS[backend.device] not in onnxruntime.get_available_providers():
        raise UserError(_NO_CUDA)
    name = f"onnx{_GRAPH_VERSION}-{backend.device}-{backend.precision}-{weights.fingerprint[:32]}"
    with cached(name, partial(_build, weights, backend)) as folder:
        kind = GraphKind((folder / KIND).read_text())
        if kind is GraphKind.NONE:
            raise UnfitRuntime("this model cannot be exported to ONNX")
        if kind is GraphKind.PACKED:
            return PackedRuntime(folder, backend.precision)
        try:
            if backend.device is Device.CUDA:
                session = partial(_session, folder, Device.CUDA, _options(1))
                return OnnxGpuRuntime(session, Head.load(folder / HEAD), pads=kind is GraphKind.PADDED)
            return TracedRuntime(folder, pads=kind is GraphKind.PADDED)
        except _GRAPH_ERRORS as error:
            raise UnfitRuntime("ONNX Runtime cannot load this model's graph") from error


def _build(weights: Weights, backend: Backend, folder: Path) -> None:
    """Export a graph. One in int8 is stored again, with its weights laid out as this CPU's kernels read them.

    Sessions and processes then map one copy of them, where each would make its own. On another CPU they still do that.
    """
    export(weights, backend, folder)
    if backend.precision is not Precision.INT8 or (folder / KIND).read_text() != GraphKind.PACKED:
        return
    options = _packed_options(1)
    options.optimized_model_filepath = str(folder / GRAPH)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", WEIGHTS)
    options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    with TemporaryDirectory(dir=folder) as plain:
        for name in (GRAPH, WEIGHTS):
            (folder / name).rename(Path(plain, name))
        try:
            _session(Path(plain), Device.CPU, options)
        except (*_GRAPH_ERRORS, status.InvalidProtobuf) as error:
            raise OSError(errno.EIO, "ONNX Runtime could not store the graph") from error


class TracedRuntime(EncoderRuntime):
    """The traced graph, for the families that the packed one does not cover."""

    name = Runtime.ONNX

    def __init__(self, folder: Path, *, pads: bool) -> None:
        super().__init__(Head.load(folder / HEAD), Device.CPU, Precision.FP32, pads=pads)
        self._session = _session(folder, Device.CPU, _options(compute_threads()))

    def run(self, rows: Sequence[Row]) -> Features:
        ids, mask = pad(rows)
        try:
            return _features(self._session, {"ids": ids.numpy(), "mask": mask.numpy()})
        except _GRAPH_ERRORS as error:
            raise UnfitRuntime("ONNX Runtime cannot run this model's graph") from error


class PackedRuntime(EncoderRuntime):
    """Passes run side by side, a core each, which is faster than all cores sharing one. A lone row gets them all."""

    name = Runtime.ONNX

    def __init__(self, folder: Path, precision: Precision) -> None:
        super().__init__(Head.load(folder / HEAD), Device.CPU, precision)
        self._cores = compute_threads()
        self.batch_tokens = 2 * _PASS_TOKENS * self._cores
        self._lanes = ThreadPoolExecutor(self._cores, "encoder")
        sessions = {threads: _session(folder, Device.CPU, _packed_options(threads)) for threads in {1, self._cores}}
        self._narrow, self._wide = sessions[1], sessions[self._cores]

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        """Passes of about equal size, as many for each core, the longest rows first."""
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        ends = list(accumulate(len(rows[index]) for index in order))
        passes = self._cores * math.ceil(ends[-1] / _PASS_TOKENS / self._cores)
        places = ((end - len(rows[index]) / 2) * passes // ends[-1] for index, end in zip(order, ends, strict=True))
        return [
            [index for index, _ in part] for _, part in groupby(zip(order, places, strict=True), lambda pair: pair[1])
        ]

    def run(self, rows: Sequence[Row]) -> Features:
        return _features(self._wide, pack(rows))

    def run_all(self, batches: Sequence[Sequence[Row]]) -> list[Features]:
        if self._cores == 1 or 2 * len(batches) <= self._cores:
            return super().run_all(batches)
        return list(self._lanes.map(lambda rows: _features(self._narrow, pack(rows)), batches))


def _options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # its errors are raised as well
    # Spinning threads would take the cores from the flow and the event loop between passes.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _packed_options(threads: int) -> Any:
    options = _options(threads)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # its fusions are slower
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it has met
    return options


def _session(folder: Path, device: Device, options: Any, settings: dict[str, str] | None = None) -> Any:
    session = onnxruntime.InferenceSession(folder / GRAPH, options, [(_PROVIDERS[device], settings or {})])
    # When CUDA fails, ONNX Runtime only warns and carries on with the CPU.
    session.disable_fallback()
    if _PROVIDERS[device] not in session.get_providers():
        raise UserError(_NO_CUDA)
    return session


def _features(session: Any, inputs: dict[str, Any]) -> Features:
    return dict(zip(FEATURES, map(torch.from_numpy, session.run(list(FEATURES), inputs)), strict=True))
