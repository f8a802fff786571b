"""The encoder on ONNX Runtime."""

import os
from collections.abc import Callable

import torch
from torch import Tensor

from mc2f.models.classifier import FEATURES, Classifier, Features
from mc2f.models.errors import UserError
from mc2f.models.head import Head
from mc2f.models.runtimes.base import EncoderRuntime
from mc2f.models.runtimes.onnx_export import GRAPH, HEAD, exported
from mc2f.models.runtimes.threads import compute_threads

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import onnxruntime

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_NO_CUDA = "ONNX Runtime cannot use the GPU; install mc2f's `gpu` extra in place of `cpu`, or use the torch runtime"


def supports(device: str) -> bool:
    return _PROVIDERS[device] in onnxruntime.get_available_providers()


class OnnxRuntime(EncoderRuntime):
    name = "onnx"

    def __init__(self, load: Callable[[], Classifier], fingerprint: str, device: str) -> None:
        if not supports(device):
            raise UserError(_NO_CUDA)
        folder = exported(load, fingerprint)
        super().__init__(Head.load(folder / HEAD), device)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = compute_threads()
        # Spinning threads would take the cores from the flow and the event loop between passes.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        settings = {"use_tf32": 0} if device == "cuda" else {}
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, [(_PROVIDERS[device], settings)])
        # When CUDA fails, ONNX Runtime only warns and carries on with the CPU.
        self._session.disable_fallback()
        if _PROVIDERS[device] not in self._session.get_providers():
            raise UserError(_NO_CUDA)

    def run(self, ids: Tensor, mask: Tensor) -> Features:
        outputs = self._session.run(list(FEATURES), {"ids": ids.numpy(), "mask": mask.numpy()})
        return dict(zip(FEATURES, map(torch.from_numpy, outputs), strict=True))
