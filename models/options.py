"""Which model to run, and how. This module is light to import, so that the command line starts at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from mc2f.common.errors import UserError

Choice = TypeVar("Choice", bound=StrEnum)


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
    BF16 = "bf16"
    INT8 = "int8"


class OnFlag(StrEnum):
    """What happens to a flagged text."""

    PURIFY = "purify"
    ABSTAIN = "abstain"
    OBSERVE = "observe"


class TaskName(StrEnum):
    """What a head's logits mean."""

    SINGLE_LABEL = "single-label"
    MULTI_LABEL = "multi-label"
    ONE_LOGIT = "one-logit"


class TextFormat(StrEnum):
    """The markup that a text is written in."""

    TEXT = "text"
    HTML = "html"
    MARKDOWN = "markdown"


@dataclass(frozen=True)
class Terms:
    """The operator's own words. Those to `keep` are never rewritten; those to `watch` are flagged in any disguise."""

    keep: frozenset[str] = frozenset()
    watch: frozenset[str] = frozenset()


NO_TERMS = Terms()


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """All that `Defender.open` needs, as plain data that can be compared or sent to another process.

    The model is `classifier` if that is set, or else `bundle`, or else the shipped bundle. `revision`, `task` and
    `label_map` describe a classifier. `Defender.load` and `Defender.from_classifier` explain each field.
    """

    bundle: Path | None = None
    classifier: str | None = None
    revision: str | None = None
    task: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    device: str = Device.AUTO
    runtime: str = Runtime.AUTO
    precision: str = Precision.AUTO
    defence: bool = True
    on_flag: str = OnFlag.PURIFY
    protect: Sequence[str] = ()
    harmless: Sequence[str] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    terms: Path | Terms | None = None
    language: str | None = None
    text_format: str = TextFormat.TEXT
    full_depth: bool = False

    def __post_init__(self) -> None:
        if self.bundle and self.classifier:
            raise UserError("name a bundle or a --classifier, not both")
        if not self.classifier and (self.revision or self.task or self.label_map):
            raise UserError("--revision, --task and --label-map describe a --classifier; a bundle records its own")


def choice(kind: type[Choice], value: str) -> Choice:
    """The member of the enumeration `kind` that `value` names."""
    try:
        return kind(value)
    except ValueError:
        raise UserError(f"{value!r} is not an option here; choose one of {', '.join(kind)}") from None
