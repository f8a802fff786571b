"""The choices that every command running a model offers."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TypedDict


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Runtime(StrEnum):
    AUTO = "auto"
    TORCH = "torch"
    ONNX = "onnx"


class Precision(StrEnum):
    """The encoder's arithmetic. The flow and the purifier always run in float64."""

    AUTO = "auto"
    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"


class OnFlag(StrEnum):
    """What happens to a flagged text."""

    PURIFY = "purify"
    ABSTAIN = "abstain"
    OBSERVE = "observe"


class LoadOptions(TypedDict, total=False):
    """The keyword arguments of `Defender.load`, for code that passes them along."""

    device: str
    runtime: str
    precision: str
    defence: bool
    on_flag: str
    protect: Sequence[str]
