"""A text classifier that detects and purifies inputs rewritten to fool it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if not Path(__file__).with_name("models").is_dir():
    # Where git makes no symbolic links, as by default on Windows, it writes a small file in place of each.
    raise ImportError(
        "this checkout of mc2f has no symbolic links; install it with `pip install .`, without --editable, and run it "
        "from another folder, or clone it with `git clone -c core.symlinks=true` (on Windows, in Developer Mode)"
    )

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
