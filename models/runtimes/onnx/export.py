"""From an encoder to an ONNX file."""

import io
import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import Self

import torch

from mc2f.common.progress import say, waiting
from mc2f.models.classifier.families import Anatomy
from mc2f.models.classifier.network import FEATURES, Encoder
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.options import Device, Precision
from mc2f.models.runtimes.base import Backend, Weights

HEAD = "head.safetensors"
_LAYOUT = "layout.json"


class GraphKind(StrEnum):
    PACKED = "packed"  # the fast graph, built from the model's parts
    PADDED = "padded"  # traced, for any batch
    UNPADDED = "unpadded"  # traced, for batches whose rows are equally long
    NONE = "none"  # the model cannot be traced


@dataclass(frozen=True)
class Layout:
    """What an exported folder holds: a graph of this `kind` for each stage between the `stops`."""

    kind: GraphKind
    layers: int
    stops: tuple[int, ...]

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = json.loads((folder / _LAYOUT).read_bytes())
        return cls(GraphKind(stored["kind"]), stored["layers"], tuple(stored["stops"]))


def graph_file(folder: Path, start: int = 0) -> Path:
    """The graph in a `folder` that goes on from the depth `start`. Its weights are beside it."""
    return folder / f"from{start}.onnx"


def weights_name(graph: Path) -> str:
    return graph.with_suffix(".bin").name


@torch.no_grad()
def export(weights: Weights, backend: Backend, folder: Path) -> None:
    """Write the graph and the head of these `weights`, for this `backend`, into `folder`."""
    with waiting("Loading the classifier's weights, after a download if need be"):
        classifier = weights.load()
    say("Building the ONNX graph; later starts reuse it.")
    encoder, rows = classifier.encoder.cpu().eval(), weights.reference.rows
    anatomy = None if backend.device is Device.CUDA else encoder.anatomy
    with waiting("Building" if anatomy else "Tracing the model"):
        kind = _build(anatomy, encoder, rows, backend, folder) if anatomy else _trace(encoder, rows, folder)
    (folder / _LAYOUT).write_text(json.dumps(asdict(Layout(kind, encoder.layers, encoder.stops if anatomy else ()))))
    classifier.head.save(folder / HEAD)


def _build(anatomy: Anatomy, encoder: Encoder, rows: Sequence[Row], backend: Backend, folder: Path) -> GraphKind:
    import onnx

    from mc2f.models.runtimes.onnx.packed import packed_model
    from mc2f.models.runtimes.onnx.products import IntegerProducts, float_products, with_large_weights_split

    int8 = backend.precision is Precision.INT8
    if int8:
        anatomy = replace(anatomy, layers=list(map(with_large_weights_split, anatomy.layers)))
    products = IntegerProducts.observe(anatomy, rows) if int8 else float_products
    # Weights in a file of their own are mapped, not copied: a word's embedding takes memory only once it is used.
    for start, end in pairwise([0, *encoder.stops, encoder.layers]):
        model, path = (
            packed_model(anatomy, encoder.pooling, products, start, end, half_words=int8),
            graph_file(folder, start),
        )
        onnx.save(model, path, save_as_external_data=True, location=weights_name(path))
    return GraphKind.PACKED


def _trace(encoder: Encoder, rows: Sequence[Row], folder: Path) -> GraphKind:
    axes = {0: "rows", 1: "tokens"}
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):  # they log pages about their own workings
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            torch.onnx.export(
                encoder,
                pad(rows[:3]),
                graph_file(folder),
                dynamic_shapes=(axes, axes),
                verbose=False,
                input_names=["ids", "mask"],
                output_names=list(FEATURES),
            )
    except torch.onnx.OnnxExporterError:
        return GraphKind.NONE
    return GraphKind.PADDED if encoder.ignores_padding else GraphKind.UNPADDED
