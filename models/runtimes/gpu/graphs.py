"""The encoder in CUDA graphs: a pass's kernels are recorded once for each shape, and then launched by one call."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from mc2f.common.progress import say
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import LONGEST_WINDOW, Encoder
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import Batch, depth_of, states_of, tokens_of
from mc2f.models.runtimes.gpu.device import cause
from mc2f.models.runtimes.gpu.passes import GpuRuntime, attention_kernels, side_by_side
from mc2f.models.runtimes.layers import Layers, padded_states, unpadded_states

Shape = tuple[int, int]  # rows, and tokens in each

_PASS_TOKENS = (512, 2048, 8192)  # the sizes of a pass, padding included
_NARROWEST = 16
_TOLERANCE = 0.01  # between a replay and the eager pass, relative to the output's length


class GraphedRuntime(GpuRuntime):
    """For an `encoder` with an anatomy, which must be on the GPU, and stay as it is: a graph holds its addresses.

    Passes are padded to a few shapes, and each stage is captured in each shape before the first request. All graphs
    read and write the same three buffers, so they take no more memory than the largest does.
    """

    name = Runtime.TORCH

    @torch.no_grad()
    def __init__(self, encoder: Encoder, head: Head, precision: Precision) -> None:
        super().__init__(head, Device.CUDA, precision, layers=encoder.layers, stop=encoder.stop)
        window = min(encoder.most_tokens, LONGEST_WINDOW)
        self._widths = sorted({min(_NARROWEST << doublings, window) for doublings in range(window.bit_length())})
        shapes = [(rows, width) for width in self._widths for rows in _heights(width)]
        most_rows, most_tokens = max(rows for rows, _ in shapes), max(rows * width for rows, width in shapes)
        with self.turn():
            anatomy = encoder.anatomy
            assert anatomy
            self._layers, hidden = Layers(anatomy, encoder.pooling), anatomy.words.shape[1]
            self._inputs = torch.ones(2 * most_tokens, dtype=torch.long, device=self.device)
            self._states = anatomy.words.new_zeros(most_tokens, hidden)
            self._features = torch.zeros(most_rows, 2 * hidden, device=self.device)
        self._graphs: dict[tuple[Shape, int, int], torch.cuda.CUDAGraph] = {}
        self._capture_all(shapes)

    def batches(self, rows: Sequence[Row]) -> Iterable[list[int]]:
        """Rows that are padded to one width share passes. Only one of the smallest size is more than half empty."""
        order = sorted(range(len(rows)), key=lambda place: len(rows[place]))
        for width, group in groupby(order, lambda place: self._width(len(rows[place]))):
            waiting, (smallest, *larger) = list(group), _heights(width)
            while waiting:
                height = max((height for height in larger if height <= 2 * len(waiting)), default=smallest)
                yield waiting[:height]
                waiting = waiting[height:]

    def queue(self, batch: Batch) -> Tensor:
        self._pass(batch, self.layers)
        return self._features[: len(batch)].clone()

    def run_to_stop(self, batch: Batch) -> Sequence[Tensor]:
        with self.turn():
            return unpadded_states(self._pass(batch, self.stop).clone(), list(map(len, batch)))

    def _pass(self, batch: Batch, end: int) -> Tensor:
        """Queue the stages that bring a `batch` to the depth `end`, and give its rows' part of the states buffer."""
        width, start = self._width(max(map(len, batch))), depth_of(batch[0])
        shape = min(height for height in _heights(width) if height >= len(batch)), width
        given = torch.stack(pad(list(map(tokens_of, batch))))
        filled = torch.zeros(2, *shape, dtype=torch.long)
        filled[:, : len(batch), : given.shape[2]] = given
        filled[1, :, 0] = 1  # so that the spare rows have a token to attend to
        inputs, states = self._buffers(shape)
        inputs.copy_(self.upload(filled))
        if start:
            states[: len(batch)].copy_(padded_states(states_of(batch), inputs[1]))
        for stage in self.stages(start, end):
            if graph := self._graphs.get((shape, *stage)):
                graph.replay()
            else:
                self._stage(shape, *stage)
        return states[: len(batch)]

    def _width(self, length: int) -> int:
        return next(width for width in self._widths if width >= length)

    def _buffers(self, shape: Shape) -> tuple[Tensor, Tensor]:
        """The ids with their mask, and the states, as a pass of this `shape` sees them."""
        tokens = shape[0] * shape[1]
        return self._inputs[: 2 * tokens].view(2, *shape), self._states[:tokens].view(*shape, -1)

    def _stage(self, shape: Shape, start: int, end: int) -> Tensor:
        """Run the layers from the depth `start` to `end` on the buffers, and give the part that was written."""
        (ids, mask), states = self._buffers(shape)
        with attention_kernels():
            given = states if start else self._layers.embed(ids)
            if end < self.layers:
                return states.copy_(self._layers.advance(given, mask, start, end))
            return self._features[: shape[0]].copy_(side_by_side(self._layers.finish(given, mask, start)))

    def _capture_all(self, shapes: Sequence[Shape]) -> None:
        """A stage that cannot be captured in some shape runs eagerly in that shape alone."""
        pool, faults = torch.cuda.graph_pool_handle(), []
        for shape in sorted(shapes, key=lambda shape: -shape[0] * shape[1]):  # the others fit in the largest's memory
            for stage in self.stages(0, self.layers):
                try:
                    with self.turn():  # other models on this GPU get their turns in between
                        self._graphs[shape, *stage] = self._checked_graph(partial(self._stage, shape, *stage), pool)
                except _CaptureError as error:
                    faults.append(error)
        if faults:
            total = len(faults) + len(self._graphs)
            say(f"warning: {len(faults)} of {total} CUDA graphs failed ({cause(faults[0])}); those passes run eagerly.")

    def _checked_graph(self, stage: Callable[[], Tensor], pool: "torch.cuda._POOL_HANDLE") -> torch.cuda.CUDAGraph:
        before = self._states.clone()
        written = stage()  # it also makes this thread's cuBLAS handle, which a capture cannot
        expected = written.float().clone()
        graph = _capture(stage, pool)
        written.zero_()
        self._states.copy_(before)
        graph.replay()
        if (written - expected).norm() > _TOLERANCE * expected.norm() or not expected.isfinite().equal(
            written.isfinite()
        ):
            raise _CaptureError("its replay gives other numbers")
        return graph


class _CaptureError(Exception):
    """A graph could not be recorded, or is wrong. The GPU still works."""


def _heights(width: int) -> list[int]:
    """The numbers of rows that a pass of this `width` may have."""
    return sorted({max(tokens // width, 1) for tokens in _PASS_TOKENS})


def _capture(stage: Callable[[], Tensor], pool: "torch.cuda._POOL_HANDLE") -> torch.cuda.CUDAGraph:
    """Not by `torch.cuda.graph`, which empties the caches each time, and keeps its stream current on failure."""
    graph = torch.cuda.CUDAGraph()
    # Any graph that is freed, as in a reload, frees its stream's cuBLAS workspace, under the other graphs too.
    # With none left from before, the capture takes one from its own pool. torch.compile does the same.
    torch._C._cuda_clearCublasWorkspaces()
    try:
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            stage()
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            graph.capture_end()
    except RuntimeError as error:
        raise _CaptureError(error) from error
    return graph
