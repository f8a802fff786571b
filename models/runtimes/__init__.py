"""Runtimes: the ways to run the encoder. Everything after it is the same for all of them."""

from dataclasses import replace
from importlib.util import find_spec

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes.base import Backend, EncoderRuntime, Paused, UnfitRuntime, Weights
from mc2f.models.runtimes.gpu.device import takes_gpu
from mc2f.models.runtimes.hardware import limit_threads

__all__ = ["Backend", "EncoderRuntime", "Paused", "Weights", "open_runtime", "resolve_backend"]

# How far a runtime's features may lie from the reference, relative to their length.
_TOLERANCE = {Precision.FP32: 1e-3, Precision.FP16: 0.02, Precision.BF16: 0.04, Precision.INT8: 0.08}
_FASTEST = {(False, Runtime.ONNX): Precision.INT8, (True, Runtime.TORCH): Precision.FP16}  # on a GPU or not


def resolve_backend(asked: Backend) -> Backend:
    """The fastest choices that this machine has, or why it lacks those asked for. Also limits the threads."""
    limit_threads()
    onnx = all(map(find_spec, ("onnxruntime", "onnxscript")))
    if asked.precision is Precision.BF16:
        if asked.runtime is Runtime.ONNX or asked.device is Device.CUDA:
            raise UserError("bf16 runs only on torch on the CPU; choose those, or another --precision")
        return Backend(Device.CPU, Runtime.TORCH, Precision.BF16)
    gpu = asked.precision is not Precision.INT8 and takes_gpu(asked.device)
    runtime = asked.runtime
    if runtime is Runtime.AUTO:
        runtime = Runtime.ONNX if asked.precision is Precision.INT8 or (onnx and not gpu) else Runtime.TORCH
    if runtime is Runtime.ONNX and not onnx:
        raise UserError("ONNX Runtime is not installed; install mc2f's `cpu` or `gpu` extra, or use the torch runtime")
    if asked.precision is Precision.INT8 and (runtime is Runtime.TORCH or asked.device is Device.CUDA):
        raise UserError("int8 runs only on ONNX Runtime on the CPU; choose those, or another --precision")
    if asked.precision is Precision.FP16 and not (gpu and runtime is Runtime.TORCH):
        raise UserError("fp16 runs only on torch on a GPU; choose those, or another --precision")
    precision: Precision = asked.precision
    if precision is Precision.AUTO:
        precision = _FASTEST.get((gpu, runtime), Precision.FP32)
    return Backend(Device.CUDA if gpu else Device.CPU, runtime, precision)


def open_runtime(weights: Weights, asked: Backend) -> EncoderRuntime:
    """A runtime for these `weights` that has reproduced their reference features.

    Where `asked` leaves the choice open, it falls back to fp32 and from ONNX Runtime to torch, and says so.
    """
    backend = resolve_backend(asked)
    takes_int8 = weights.reference.int8 or Precision.INT8 in {asked.precision, weights.calibrated_in}
    if backend.precision is Precision.INT8 and not takes_int8:
        backend = replace(backend, precision=Precision.FP32)
    if not _thresholds_hold(weights, backend.precision):
        if asked.precision is Precision.AUTO:
            backend = replace(backend, precision=Precision.FP32)
        else:
            say(f"warning: the thresholds were set in {weights.calibrated_in}; run `mc2f calibrate` in this precision.")
    rounds = False
    try:
        encoder = _open(weights, backend)
        limit_threads()  # it may have loaded torch
        if asked.precision not in {Precision.AUTO, encoder.precision}:
            raise UserError(f"{asked.precision} covers models built like BERT, and not this one; use --precision fp32")
        rounds = encoder.precision is not Precision.FP32
        error = weights.reference.error(encoder.encode(weights.reference.rows))
        if not error <= _TOLERANCE[encoder.precision]:
            raise UnfitRuntime(
                f"{encoder.name} in {encoder.precision} is {error:.1%} off this classifier's reference outputs"
            )
    except UnfitRuntime as fault:
        if asked.precision is Precision.AUTO and rounds:
            say(f"warning: {fault}, so it runs in fp32.")
            return open_runtime(weights, replace(asked, precision=Precision.FP32))
        if asked.runtime is Runtime.AUTO and backend.runtime is Runtime.ONNX and asked.precision is not Precision.INT8:
            say(f"warning: {fault}, so it runs on torch.")
            return open_runtime(weights, replace(asked, runtime=Runtime.TORCH))
        raise UserError(f"{fault}; use --runtime torch --precision fp32") from None
    return encoder


def _thresholds_hold(weights: Weights, precision: Precision) -> bool:
    """Rounding can look like an attack, so thresholds hold only in the precision they were set in, or a finer one."""
    return not weights.calibrated_in or _TOLERANCE[precision] <= _TOLERANCE[weights.calibrated_in]


def _open(weights: Weights, backend: Backend) -> EncoderRuntime:
    """Each runtime is imported only when it is chosen, since each of the two libraries takes long to load."""
    if backend.runtime is Runtime.ONNX:
        from mc2f.models.runtimes.onnx.sessions import open_onnx

        return open_onnx(weights, backend)
    from mc2f.models.runtimes.gpu.torch_gpu import open_torch_gpu
    from mc2f.models.runtimes.torch_runtime import Bfloat16Runtime, TorchRuntime

    if backend.precision is Precision.BF16:
        return Bfloat16Runtime(weights.load())
    if backend.device is Device.CUDA:
        return open_torch_gpu(weights.load(), backend.precision)
    return TorchRuntime(weights.load(), backend.device)
