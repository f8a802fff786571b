"""ONNX graphs, derived from a classifier once and cached outside its bundle, which may be read-only."""

import logging
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock

from mc2f.models.classifier import FEATURES, Classifier
from mc2f.models.errors import UserError
from mc2f.models.outputs import staged_folder
from mc2f.models.progress import say
from mc2f.models.rows import pad

GRAPH = "encoder.onnx"
HEAD = "head.safetensors"
_EXPORT_VERSION = 1  # raise it when the exported graph changes


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "mc2f"
    return Path(os.environ.get("MC2F_CACHE_DIR") or default)


def exported(load: Callable[[], Classifier], fingerprint: str) -> Path:
    """The folder with this classifier's graph and head, made now if it is not in the cache."""
    folder = cache_folder() / f"onnx{_EXPORT_VERSION}-{fingerprint[:32]}"
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".export.lock")):
            if not folder.exists():  # another process may have made it while this one waited
                with staged_folder(folder, overwrite=False) as staging:
                    _export(load(), staging)
    except OSError as error:
        raise UserError(
            f"cannot cache the ONNX graph in {folder.parent} ({error.strerror}); "
            "set MC2F_CACHE_DIR to a writable folder, or use the torch runtime"
        ) from error
    return folder


def _export(classifier: Classifier, folder: Path) -> None:
    say("Exporting the encoder to ONNX; later starts reuse the graph.")
    axes = {0: "rows", 1: "tokens"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            classifier.encoder.cpu().eval(),
            pad([(2, 3, 4, 5, 6), (2, 3, 4), (2, 3)]),
            folder / GRAPH,
            input_names=["ids", "mask"],
            output_names=list(FEATURES),
            dynamic_shapes=(axes, axes),
            verbose=False,
        )
    classifier.head.save(folder / HEAD)
