"""A text classifier that detects and purifies inputs rewritten to fool it."""

import os
from typing import TYPE_CHECKING, Any

from mc2f.common.errors import BundleError, EncoderError, TextError, UserError
from mc2f.models.verdict import Detection, Span, Verdict

if TYPE_CHECKING:
    from mc2f.models.defender import Defender

__all__ = ["BundleError", "Defender", "Detection", "EncoderError", "Span", "TextError", "UserError", "Verdict"]

# On a GPU, torch compiles some operations with Triton when they first run, which needs a C compiler. It reads this
# when it is imported, and then uses its ready-made kernels.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")


def __getattr__(name: str) -> Any:
    # Defender brings in torch, which takes seconds; `mc2f --help` must not wait for it.
    if name == "Defender":
        from mc2f.models.defender import Defender

        return Defender
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
