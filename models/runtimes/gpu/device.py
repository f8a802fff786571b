"""Whether there is a GPU that works, and taking turns on it. Only a machine with a driver loads torch here."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.options import Device

if TYPE_CHECKING:
    import torch

# Set for good by an error, such as an illegal address, after which CUDA refuses every call from this process.
LOST = threading.Event()
LOST_MESSAGE = "the GPU has failed, and only a new process can use it again; restart, and see `nvidia-smi` if it recurs"

_NEEDS = "torch from PyPI needs driver 580 and a Turing GPU or newer"
_TURN = threading.RLock()


def takes_gpu(asked: Device) -> bool:
    """Whether to use a GPU if this device is `asked` for. `auto` passes over one that torch has no kernels for."""
    if asked is Device.CPU or not (asked is Device.CUDA or "torch" in sys.modules or _has_driver()):
        return False
    import torch

    if asked is Device.CUDA and not torch.cuda.is_available():
        raise UserError(f"CUDA was asked for, but torch finds no GPU; {_NEEDS}, or else use --device cpu")
    return torch.cuda.is_available() and _runs_a_kernel(asked)


def _has_driver() -> bool:
    """NVIDIA's library, or the device of AMD's, which torch also calls CUDA."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()
    return True


@cache
def _runs_a_kernel(asked: Device) -> bool:
    """torch calls a GPU available even if it is too old, or taken by another process. Only a kernel shows that."""
    import torch

    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        fault = f"torch cannot run on the GPU ({cause(error)}); {_NEEDS}"
        if asked is Device.CUDA:
            raise UserError(f"CUDA was asked for, but {fault}, or else use --device cpu") from None
        say(f"warning: {fault}. The CPU is used instead.")
        return False
    return True


@cache
def stream() -> "torch.cuda.Stream":
    """All runtimes queue their work here, since no graph can be captured on the default stream."""
    import torch

    return torch.cuda.Stream()


@contextmanager
def turn() -> Iterator[None]:
    """Have the GPU alone, on `stream`: some calls from another thread would spoil a capture."""
    import torch

    with _TURN:
        try:
            stream().wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream()):
                yield
            torch.cuda.current_stream().wait_stream(stream())  # the caller may go on to read paused states there
        except torch.OutOfMemoryError:
            raise UserError("the GPU is out of memory; give it less other work, or use --device cpu") from None
        except Exception as error:
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                LOST.set()
                raise UserError(LOST_MESSAGE) from error
            raise


def release_memory() -> None:
    """Hand the memory that torch has cached back to the driver."""
    with _TURN:
        if (torch := sys.modules.get("torch")) and not LOST.is_set():
            torch.cuda.empty_cache()


def cause(error: Exception) -> str:
    """The first line of an `error`. CUDA's go on with advice on debugging."""
    return str(error).strip().partition("\n")[0]
