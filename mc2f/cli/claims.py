"""The check that every command makes of its output before it starts to work."""

import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from typer import Context

from mc2f.common.kinds import FileKind, FolderKind
from mc2f.tables.sources import split_sheet

# These parameters take a hub id or a folder, so they are strings.
_MODELS = frozenset({"classifier", "encoder", "masked_lm", "sentence_encoder", "guide", "judge"})
_SHIPPED_BUNDLES = Path(__file__).parents[1] / "models" / "bundle"


def claim(ctx: Context, parameter: str, kind: FolderKind | FileKind, *, path: Path | None = None) -> None:
    """Refuse an output that would lose something, and lock it until the command ends.

    All the command's other paths count as inputs, so that a new option cannot be forgotten.

    Args:
        ctx: The running command.
        parameter: The name of the parameter that holds the output. If the user gave none, nothing is claimed.
        kind: What the command writes there.
        path: A second output, whose name follows from that parameter.
    """
    from mc2f.common.outputs import claimed

    if (given := ctx.params[parameter]) is not None:
        inputs = [Path(given)] if path else []
        inputs += _inputs(ctx, parameter)
        ctx.with_resource(claimed(path or Path(given), kind, overwrite=ctx.params["overwrite"], inputs=inputs))


def _inputs(ctx: Context, output: str) -> Iterator[Path]:
    if "bundle" in ctx.params and not (ctx.params["bundle"] or ctx.params.get("classifier")):
        yield _place(os.environ.get("MC2F_BUNDLE") or "builtin:")
    assert ctx.command.callback
    declared = inspect.signature(ctx.command.callback).parameters
    for parameter, value in ctx.params.items():
        is_path = parameter in declared and _mentions_path(declared[parameter].annotation)
        if value and parameter != output and (is_path or parameter in _MODELS):
            for name in map(str, value if isinstance(value, list | tuple) else [value]):
                if is_path or os.path.lexists(name):
                    yield _place(name)


def _place(name: str) -> Path:
    """Where on the disk the input that the user called `name` lies."""
    if name.startswith("builtin:"):
        return _SHIPPED_BUNDLES
    return Path("/dev/stdin") if name == "-" else split_sheet(Path(name))[0]


def _mentions_path(annotation: object) -> bool:
    return annotation is Path or any(map(_mentions_path, get_args(annotation)))
