"""Runtimes: the ways to run the encoder. Everything after it is the same for all of them."""

from collections.abc import Callable
from importlib.util import find_spec

import torch

from mc2f.models.classifier import Classifier
from mc2f.models.errors import UserError
from mc2f.models.options import Device, Runtime
from mc2f.models.runtimes.base import EncoderRuntime
from mc2f.models.runtimes.threads import compute_threads
from mc2f.models.runtimes.torch_runtime import TorchRuntime

__all__ = ["EncoderRuntime", "choose_device", "open_runtime"]


def choose_device(device: Device, runtime: Runtime = Runtime.AUTO) -> str:
    """The device to use, if this machine can. Also holds torch to the cores that this process may have."""
    torch.set_num_threads(compute_threads())
    if runtime is Runtime.ONNX and not _onnx_installed():
        raise UserError("ONNX Runtime is not installed; install mc2f's `cpu` or `gpu` extra, or use the torch runtime")
    if device is Device.CUDA and not torch.cuda.is_available():
        raise UserError("CUDA was asked for, but torch finds no GPU; check the driver and torch, or use the CPU")
    return "cuda" if device is not Device.CPU and torch.cuda.is_available() else "cpu"


def open_runtime(
    load: Callable[[], Classifier], fingerprint: str, *, runtime: Runtime, device: Device
) -> EncoderRuntime:
    """A runtime for the classifier with this fingerprint. `load` is called only if its weights are needed."""
    chosen = choose_device(device, runtime)
    if runtime is not Runtime.TORCH and _onnx_installed():
        from mc2f.models.runtimes.onnx_runtime import OnnxRuntime, supports

        if runtime is Runtime.ONNX or supports(chosen):
            return OnnxRuntime(load, fingerprint, chosen)
    return TorchRuntime(load(), chosen)


def _onnx_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "onnxscript")))
