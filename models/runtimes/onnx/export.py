"""From an encoder to an ONNX file."""

import logging
import warnings
from pathlib import Path

import onnx
import torch

from mc2f.models.classifier.families import anatomy_of
from mc2f.models.classifier.network import FEATURES, Encoder
from mc2f.models.options import Device, Precision
from mc2f.models.runtimes.base import Backend
from mc2f.models.runtimes.onnx.packed import packed_model
from mc2f.models.runtimes.onnx.products import IntegerProducts, float_products
from mc2f.models.runtimes.reference import Reference
from mc2f.models.text.rows import pad


@torch.no_grad()
def export(encoder: Encoder, reference: Reference, backend: Backend, path: Path) -> bool:
    """Write the packed graph and say so, or else trace a padded one in float32."""
    anatomy = anatomy_of(encoder.cpu().eval().backbone)
    if anatomy is None or backend.device is Device.CUDA:
        _trace(encoder, path)
        return False
    products = (
        IntegerProducts.observe(encoder, reference.rows) if backend.precision is Precision.INT8 else float_products
    )
    model = packed_model(anatomy, encoder.pooling, products)
    # Weights in a file of their own are mapped, not copied: a word's embedding takes memory only once it is used.
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return True


def _trace(encoder: Encoder, path: Path) -> None:
    axes = {0: "rows", 1: "tokens"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            encoder,
            pad([(2, 3, 4, 5, 6), (2, 3, 4), (2, 3)]),
            path,
            input_names=["ids", "mask"],
            output_names=list(FEATURES),
            dynamic_shapes=(axes, axes),
            verbose=False,
        )
