"""CUDA graphs: a pass's kernels are recorded once for each shape, and then launched by one call."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mc2f.common.progress import say
from mc2f.models.runtimes.gpu.device import cause

_TOLERANCE = 0.01  # between a replay and the eager pass, relative to the output's length


@dataclass(frozen=True)
class _Graph:
    """A replay reads `inputs` and writes `outputs`, the very tensors that the capture saw."""

    kernels: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        self.inputs.copy_(inputs)
        self.kernels.replay()
        return self.outputs.clone()  # the graphs share their memory, so any later replay may overwrite it


class Graphed:
    """A `function` of inputs that have few shapes. Call it in a `device.turn`. If a capture fails, it runs eagerly."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function = function
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[torch.Size, _Graph] = {}
        self._eager = False

    def __call__(self, inputs: Tensor) -> Tensor:
        if graph := self._graphs.get(inputs.shape):
            return graph(inputs)
        outputs = self._function(inputs)  # it also makes this thread's cuBLAS handle, which a capture cannot
        if not self._eager and outputs.isfinite().all():
            try:
                graph = self._capture(inputs.clone())
                if not (graph(inputs) - outputs).norm() <= _TOLERANCE * outputs.norm():
                    raise RuntimeError("its replay gives other numbers")
                self._graphs[inputs.shape] = graph
            except RuntimeError as error:
                self._graphs, self._eager = {}, True
                say(f"warning: a CUDA graph failed ({cause(error)}), so the encoder runs without them.")
        return outputs

    def _capture(self, inputs: Tensor) -> _Graph:
        """Not by `torch.cuda.graph`, which empties the caches each time, and keeps its stream current on failure."""
        kernels = torch.cuda.CUDAGraph()
        # Any graph that is freed, as in a reload, frees its stream's cuBLAS workspace, under the other graphs too.
        # With none left from before, the capture takes one from its own pool. torch.compile does the same.
        torch._C._cuda_clearCublasWorkspaces()
        kernels.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            outputs = self._function(inputs)
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            kernels.capture_end()
        return _Graph(kernels, inputs, outputs)
