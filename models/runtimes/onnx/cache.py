"""ONNX graphs are derived from a classifier once, and cached outside its bundle, which may be read-only."""

import os
from pathlib import Path

from filelock import FileLock

from mc2f.common.errors import UserError
from mc2f.common.outputs import staged_folder
from mc2f.common.progress import say
from mc2f.models.runtimes.base import Backend, Weights
from mc2f.models.runtimes.hardware import has_int8_dot_product

GRAPH = "encoder.onnx"
HEAD = "head.safetensors"
_GRAPH_VERSION = 1  # raise it when a graph changes


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "mc2f"
    return Path(os.environ.get("MC2F_CACHE_DIR") or default)


def cached_graph(weights: Weights, backend: Backend) -> Path:
    """The folder with the graph and the head, and a file `packed` if the graph is of that kind."""
    kind = f"{backend.device}-{backend.precision}{'-vnni' if has_int8_dot_product() else ''}"
    folder = cache_folder() / f"onnx{_GRAPH_VERSION}-{kind}-{weights.fingerprint[:32]}"
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".export.lock")).acquire()
    except OSError as error:
        raise UserError(
            f"cannot cache the ONNX graph in {folder.parent} ({error.strerror}); "
            "set MC2F_CACHE_DIR to a writable folder, or use the torch runtime"
        ) from error
    with lock:
        if not folder.exists():  # another process may have made it while this one waited
            from mc2f.models.runtimes.onnx.export import export

            classifier = weights.load()
            say("Building the ONNX graph; later starts reuse it.")
            with staged_folder(folder, overwrite=False) as staging:
                if export(classifier.encoder, weights.reference, backend, staging / GRAPH):
                    (staging / "packed").touch()
                classifier.head.save(staging / HEAD)
    return folder
