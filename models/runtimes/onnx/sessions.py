"""The encoder on ONNX Runtime."""

import errno
import math
import os
import re
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mc2f.common.errors import UserError
from mc2f.models.cache import cached
from mc2f.models.classifier.head import FEATURES, Features, Head
from mc2f.models.classifier.rows import Row, pad_arrays
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import (
    Backend,
    Batch,
    EncoderRuntime,
    UnfitRuntime,
    Weights,
    depth_of,
    states_of,
    tokens_of,
)
from mc2f.models.runtimes.hardware import compute_threads
from mc2f.models.runtimes.onnx.layout import HEAD, GraphKind, Layout, graph_file, weights_name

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
_GRAPH_VERSION = 10  # raise it when a graph changes
_OVERLAP_SECONDS = 0.2  # how long callers who met are expected to go on doing so
_PASS_TOKENS = 384  # each pass reads all the weights from memory; beyond this size that no longer shows


def open_onnx(weights: Weights, backend: Backend) -> EncoderRuntime:
    if _PROVIDERS[backend.device] not in onnxruntime.get_available_providers():
        raise UserError(_NO_CUDA)
    # The stored weights are laid out for the kernels of one version.
    version = re.sub(r"\W", "_", onnxruntime.__version__)
    name = f"onnx{_GRAPH_VERSION}-{version}-{backend.device}-{backend.precision}-{weights.fingerprint[:32]}"
    with cached(name, partial(_build, weights, backend)) as folder:
        layout = Layout.read(folder)
        if layout.kind is GraphKind.NONE:
            raise UnfitRuntime("this model cannot be exported to ONNX")
        if layout.kind is GraphKind.PACKED:
            return PackedRuntime(folder, layout, backend.precision)
        pads = layout.kind is GraphKind.PADDED
        try:
            if backend.device is Device.CUDA:
                from mc2f.models.runtimes.gpu.cuda_provider import OnnxGpuRuntime

                session = partial(_session, graph_file(folder), Device.CUDA, _options(1))
                return OnnxGpuRuntime(session, Head.load(folder / HEAD), pads=pads, layers=layout.layers)
            return TracedRuntime(folder, pads=pads, layers=layout.layers)
        except _GRAPH_ERRORS as error:
            raise UnfitRuntime("ONNX Runtime cannot load this model's graph") from error


def _build(weights: Weights, backend: Backend, folder: Path) -> None:
    """Export the graphs. Those in int8 are stored again, with their weights laid out as this CPU's kernels read them.

    Sessions and processes then map one copy of them, where each would make its own. On another CPU they still do that.
    """
    from mc2f.models.runtimes.onnx.export import export  # only this needs torch

    export(weights, backend, folder)
    layout = Layout.read(folder)
    if backend.precision is not Precision.INT8 or layout.kind is not GraphKind.PACKED:
        return
    for start in {0, layout.stop}:
        graph, options = graph_file(folder, start), _packed_options(1)
        options.optimized_model_filepath = str(graph)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights_name(graph))
        options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
        with TemporaryDirectory(dir=folder) as plain:
            for path in folder.glob(f"{graph.stem}.*"):
                path.rename(Path(plain, path.name))
            try:
                _session(Path(plain, graph.name), Device.CPU, options)
            except (*_GRAPH_ERRORS, status.InvalidProtobuf) as error:
                raise OSError(errno.EIO, "ONNX Runtime could not store the graph") from error


class TracedRuntime(EncoderRuntime):
    """The traced graph, for the families that the packed one does not cover."""

    name = Runtime.ONNX

    def __init__(self, folder: Path, *, pads: bool, layers: int) -> None:
        super().__init__(Head.load(folder / HEAD), Device.CPU, Precision.FP32, pads=pads, layers=layers)
        self._session = _session(graph_file(folder), Device.CPU, _options(compute_threads()))

    def run(self, batch: Batch) -> Features:
        ids, mask = pad_arrays(list(map(tokens_of, batch)))
        try:
            return _features(self._session.run(list(FEATURES), {"ids": ids, "mask": mask}))
        except _GRAPH_ERRORS as error:
            raise UnfitRuntime("ONNX Runtime cannot run this model's graph") from error


class PackedRuntime(EncoderRuntime):
    """Passes run side by side, a core each, which is faster than all cores sharing one. A lone row gets them all.

    While callers overlap, each counts on half of the cores only. Its passes are then fewer and larger, which is faster.
    """

    name = Runtime.ONNX

    def __init__(self, folder: Path, layout: Layout, precision: Precision) -> None:
        super().__init__(Head.load(folder / HEAD), Device.CPU, precision, layers=layout.layers, stop=layout.stop)
        self._cores = compute_threads()
        self.batch_tokens = _PASS_TOKENS * self._cores
        self._callers: list[None] = []
        self._overlapped_at = -math.inf
        self._lanes = ThreadPoolExecutor(self._cores, "encoder")
        self._sessions = {
            (start, threads): _session(graph_file(folder, start), Device.CPU, _packed_options(threads))
            for start in {0, self.stop}
            for threads in {1, self._cores}
        }

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        """Passes of about equal size, as many for each core, the longest rows first."""
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        ends = list(accumulate(len(rows[index]) for index in order))
        passes = (cores := self._own_cores()) * math.ceil(ends[-1] / _PASS_TOKENS / cores)
        places = ((end - len(rows[index]) / 2) * passes // ends[-1] for index, end in zip(order, ends, strict=True))
        return [
            [index for index, _ in part] for _, part in groupby(zip(order, places, strict=True), lambda pair: pair[1])
        ]

    def run(self, batch: Batch) -> Features:
        return self.run_all([batch])[0]

    def run_all(self, batches: Sequence[Batch]) -> list[Features]:
        return list(map(_features, self._passes(batches, self.layers)))

    def run_all_to_stop(self, batches: Sequence[Batch]) -> list[Sequence[NDArray[np.float32]]]:
        outputs = zip(batches, self._passes(batches, self.stop), strict=True)
        return [[states[first:end] for first, end in _spans(batch)] for batch, (states,) in outputs]

    def _passes(self, batches: Sequence[Batch], end: int) -> list[list[NDArray[np.float32]]]:
        cores = self._own_cores()
        self._callers.append(None)
        try:
            if cores == self._cores and 2 * len(batches) <= cores:
                return [self._pass(cores, end, batch) for batch in batches]
            if len(batches) == 1:
                return [self._pass(1, end, batches[0])]
            return list(self._lanes.map(partial(self._pass, 1, end), batches))
        finally:
            self._callers.pop()

    def _own_cores(self) -> int:
        """The cores that a caller may count on now."""
        now = time.monotonic()
        if self._callers:
            self._overlapped_at = now
        return max(self._cores // 2, 1) if now - self._overlapped_at < _OVERLAP_SECONDS else self._cores

    def _pass(self, threads: int, end: int, batch: Batch) -> list[NDArray[np.float32]]:
        """The outputs of the last of the stages that bring a `batch` to the depth `end`."""
        lengths, depth = list(map(len, batch)), depth_of(batch[0])
        rows = _row_bounds(lengths)
        if depth:
            tokens = {"states": np.concatenate(states_of(batch))}
        else:
            ids = np.fromiter(chain.from_iterable(map(tokens_of, batch)), np.int64)
            tokens = {"ids": ids, "positions": np.arange(len(ids)) - rows["firsts"].repeat(lengths)}
        for start, _ in self.stages(depth, end):
            outputs: list[NDArray[np.float32]] = self._sessions[start, threads].run(None, rows | tokens)
            tokens = {"states": outputs[0]}
        return outputs


def _spans(batch: Batch) -> Iterable[tuple[int, int]]:
    return pairwise(accumulate(map(len, batch), initial=0))


def _row_bounds(lengths: Sequence[int]) -> dict[str, NDArray[Any]]:
    """Each row's first token, and for each run of equal `lengths` its first and end token and row, and its rows."""
    firsts, runs, row = list(accumulate(lengths, initial=0)), [], 0
    for _, members in groupby(lengths):
        size = len(list(members))
        runs.append((firsts[row], firsts[row + size], row, row + size, size))
        row += size
    return {"firsts": np.array(firsts[:-1]), "runs": np.array(runs)[:, :, None]}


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
    _share_memory()
    options.add_session_config_entry("session.use_env_allocators", "1")
    return options


@cache
def _share_memory() -> None:
    """One pool for the activations of all stages and models. Each session would keep its own, at its largest size."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, None)


def _session(graph: Path, device: Device, options: Any, settings: dict[str, str] | None = None) -> Any:
    session = onnxruntime.InferenceSession(graph, options, [(_PROVIDERS[device], settings or {})])
    # When CUDA fails, ONNX Runtime only warns and carries on with the CPU.
    session.disable_fallback()
    if _PROVIDERS[device] not in session.get_providers():
        raise UserError(_NO_CUDA)
    return session


def _features(outputs: Sequence[NDArray[np.float32]]) -> Features:
    return dict(zip(FEATURES, outputs, strict=True))
