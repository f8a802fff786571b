"""The traced graph on ONNX Runtime's CUDA provider. It reads and writes torch's tensors, on torch's stream."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mc2f.models.classifier.head import FEATURES, Head
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import Batch
from mc2f.models.runtimes.gpu.device import stream, turn
from mc2f.models.runtimes.gpu.passes import GpuRuntime


class OnnxGpuRuntime(GpuRuntime):
    """`open_session` takes the provider's settings. The graph is the whole encoder, so it has no stops."""

    name = Runtime.ONNX

    def __init__(self, open_session: Callable[[dict[str, str]], Any], head: Head, *, pads: bool, layers: int) -> None:
        import onnxruntime

        super().__init__(head, Device.CUDA, Precision.FP32, pads=pads, layers=layers)
        self._gpu = torch.cuda.current_device()
        with turn():
            settings = {"device_id": self._gpu, "user_compute_stream": stream().cuda_stream, "use_tf32": 0}
            self._session = open_session({name: str(value) for name, value in settings.items()})
        self._widths = {output.name: output.shape[1] for output in self._session.get_outputs()}
        self._without_waiting = onnxruntime.RunOptions()
        self._without_waiting.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def queue(self, batch: Batch) -> Tensor:
        """The tensors may be freed before the pass has run, since their memory is reused only later in the stream."""
        binding, inputs = self._session.io_binding(), self.padded(batch)
        sources = [part.clone() for part in inputs]  # kernels may count on the alignment of a whole allocation
        targets = [torch.empty(inputs.shape[1], self._widths[name], device=self.device) for name in FEATURES]
        for name, values in zip(("ids", "mask"), sources, strict=True):
            binding.bind_input(name, "cuda", self._gpu, np.int64, tuple(values.shape), values.data_ptr())
        for name, values in zip(FEATURES, targets, strict=True):
            binding.bind_output(name, "cuda", self._gpu, np.float32, tuple(values.shape), values.data_ptr())
        self._session.run_with_iobinding(binding, self._without_waiting)
        return torch.cat(targets, dim=1)
