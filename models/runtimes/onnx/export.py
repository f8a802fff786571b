"""From an encoder to an ONNX file."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch

from mc2f.common.progress import say, waiting
from mc2f.models.classifier.families import Anatomy
from mc2f.models.classifier.head import FEATURES
from mc2f.models.classifier.network import Encoder
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.options import Device, Precision
from mc2f.models.runtimes.base import Backend, Weights
from mc2f.models.runtimes.onnx.layout import HEAD, GraphKind, Layout, graph_file, weights_name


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
    Layout(kind, encoder.layers, encoder.stop if anatomy else 0).write(folder)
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
    for start, end in pairwise(sorted({0, encoder.stop, encoder.layers})):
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
