"""A pretended GPU. Its tensors say that they are on `cuda`, obey CUDA's rules, and are computed on the CPU.

torch's own fake tensors hold no numbers, so no verdict or training step could be run on them. Here a mark on a
tensor's storage says where it lies. What this cannot show is anything about kernels, streams, memory or speed.
"""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from mc2f.models.runtimes.gpu import device

_FIELDS = {"device": torch.device("cuda:0"), "is_cuda": True, "is_cpu": False}
_WAITS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "unique", "equal", "allclose"}
_UPLOADS = {"tensor", "as_tensor", "new_tensor"}
_INDEXING = {"__getitem__", "__setitem__"}
_UNCHECKED = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "device", "backward", "pin_memory"}


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _on_gpu(tensor):
    return not tensor.is_mkldnn and hasattr(tensor.untyped_storage(), "on_gpu")


def _placed(result, on_gpu):
    for tensor in _tensors(result) if on_gpu else ():
        tensor.untyped_storage().on_gpu = True
    return result


class FakeGpu(TorchFunctionMode):
    """It counts the host's `waits` for it and the `replays` of graphs. With a `fault`, every call raises that."""

    def __init__(self):
        super().__init__()
        self.waits, self.replays, self.fault, self.recording, self.pooled = 0, 0, None, None, []

    def wait(self):
        if self.fault:
            raise RuntimeError(self.fault)
        if self.recording is not None:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        self.waits += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            here, field = _on_gpu(args[0]), getattr(function.__self__, "__name__", None)
            return _FIELDS[field] if here and field in _FIELDS else _placed(function(*args), here)
        if name in _UNCHECKED:
            return args[0] if name == "pin_memory" else function(*args, **kwargs)
        if function is torch.autograd.grad:
            pairs = zip(function(*args, **kwargs), _tensors(args[1]), strict=True)
            return tuple(_placed(slope, _on_gpu(source)) for slope, source in pairs)
        if name in {"to", "cuda", "cpu"}:
            function, args, kwargs, on_gpu = self._move(name, args, kwargs)
        else:
            on_gpu = self._check(name, args, kwargs)
        result = _placed(function(*args, **kwargs), on_gpu)
        if self.recording is not None and on_gpu and _tensors(result):
            self.recording.append((function, args, kwargs, _tensors(result)))
        return result

    def _move(self, name, args, kwargs):
        tensor, *options = args if name == "to" else (args[0], name)
        copy = kwargs.pop("copy", False)
        target, dtype, non_blocking, _ = torch._C._nn._parse_to(*options, **kwargs)
        on_gpu = target.type == "cuda" if target else _on_gpu(tensor)
        if options and isinstance(options[0], torch.Tensor):
            on_gpu = _on_gpu(options[0])
        if (moves := on_gpu != _on_gpu(tensor)) and not non_blocking:
            self.wait()
        return torch.Tensor.to, (tensor, dtype or tensor.dtype), {"copy": copy or moves}, on_gpu

    def _check(self, name, args, kwargs):
        """Whether a call's result is on the GPU. Raises what CUDA would."""
        tensors = _tensors(args, kwargs)
        on_gpu = any(map(_on_gpu, tensors))
        if kwargs.get("device") is not None:
            if on_gpu := torch.device(kwargs["device"]).type == "cuda":
                kwargs["device"] = "cpu"
        elif name == "copy_":
            on_gpu = _on_gpu(args[0])
        elif on_gpu:
            # A GPU's tensor may be indexed from the CPU, and a number with no dimensions may lie anywhere.
            bound = [args[0], *_tensors(args[2:])] if name in _INDEXING else tensors
            if any(each.ndim and not _on_gpu(each) for each in bound):
                raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")
        if on_gpu and name in {"numpy", "__array__"}:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if on_gpu and kwargs.get("generator"):
            raise RuntimeError("expected a 'cuda' device type for generator but found 'cpu'")
        masked = name in _INDEXING and any(index.dtype is torch.bool for index in _tensors(args[1]))
        if on_gpu and (self.fault or masked or name in _WAITS or name in _UPLOADS):
            self.wait()
        return on_gpu


class _Stream:
    cuda_stream = 1

    def wait_stream(self, other):
        pass


class _Graph:
    """A replay repeats the captured calls on the same tensors, and spoils what all other graphs have written."""

    _gpu: FakeGpu

    def __init__(self):
        self._calls = []

    def capture_begin(self, pool, capture_error_mode):
        self._gpu.recording = self._calls

    def capture_end(self):
        self._gpu.recording = None

    def replay(self):
        self._gpu.replays += 1
        with torch._C.DisableTorchFunction():
            while self._gpu.pooled:
                self._gpu.pooled.pop().zero_()
            for function, args, kwargs, results in self._calls:
                for kept, new in zip(results, _tensors(function(*args, **kwargs)), strict=True):
                    if kept.data_ptr() != new.data_ptr():
                        self._gpu.pooled.append(kept.copy_(new))


@contextmanager
def fake_gpu():
    """Within this, and in this thread, torch has a GPU."""
    gpu = FakeGpu()
    answers = {"is_available": True, "is_bf16_supported": False, "current_device": 0, "graph_pool_handle": (0, 1)}
    answers |= {"current_stream": _Stream(), "stream": nullcontext()}
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda, "synchronize", gpu.wait)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.recording is not None)
        # These two stay classes, since libraries that are imported meanwhile name them in annotations.
        patch.setattr(torch.cuda, "Stream", _Stream)
        patch.setattr(torch.cuda, "CUDAGraph", type("CUDAGraph", (_Graph,), {"_gpu": gpu}))
        patch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
        _forget()
        try:
            with gpu:
                yield gpu
        finally:
            _forget()


def _forget():
    device.LOST.clear()
    device.stream.cache_clear()
    device._runs_a_kernel.cache_clear()
