"""The encoder's matrix products in a graph, in float32 or in 8-bit integers.

In 8 bits each token is scaled by its own largest value and the integer sums are exact, so a text's features do not
depend on its batch. Channels are evened out first (SmoothQuant, Xiao et al. 2023): a few of them are always huge.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from mc2f.models.classifier.families import Anatomy, Layer
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.runtimes.layers import Layers
from mc2f.models.runtimes.onnx.builder import MICROSOFT, Graph

Product = tuple[str, Tensor]  # a value, and the bias that is still to be added to it

_GELU_DEPTH = 0.171  # just more than GELU ever falls below 0
_SMOOTHING = 0.45  # the share of a channel's excess that moves between its values and its weights
_SPARE_UNITS = 32  # added to each feed-forward layer, to share the largest weights


class Products(Protocol):
    def __call__(
        self, graph: Graph, value: str, *layers: nn.Linear, bias: Tensor | None = None, after_gelu: bool = False
    ) -> list[Product]:
        """Apply each layer to the same (tokens, width) value, which either still lacks a `bias` or is `after_gelu`."""


def float_products(
    graph: Graph, value: str, *layers: nn.Linear, bias: Tensor | None = None, after_gelu: bool = False
) -> list[Product]:
    return [(graph("MatMul", value, layer.weight.T), layer.bias if bias is None else layer(bias)) for layer in layers]


@dataclass(frozen=True)
class IntegerProducts:
    """`inputs` holds what each linear layer was given on a sample of rows: (tokens, width)."""

    inputs: dict[nn.Module, Tensor]

    @classmethod
    def observe(cls, anatomy: Anatomy, rows: Sequence[Row]) -> "IntegerProducts":
        """The products for this `anatomy`, whose channels are measured on these `rows`."""
        inputs: dict[nn.Module, Tensor] = {}
        (ids, mask), layers = pad(rows), Layers(anatomy, "mean")

        def record(layer: nn.Module, arguments: tuple[Tensor]) -> None:
            inputs[layer] = arguments[0][mask.bool()]

        with ExitStack() as hooks:
            for part in (part for layer in anatomy.layers for part in vars(layer).values()):
                if isinstance(part, nn.Linear):
                    hooks.enter_context(part.register_forward_pre_hook(record))
            layers.finish(layers.embed(ids), mask, 0)
        return cls(inputs)

    def __call__(
        self, graph: Graph, value: str, *layers: nn.Linear, bias: Tensor | None = None, after_gelu: bool = False
    ) -> list[Product]:
        if after_gelu:
            return [_one_sided(graph, value, layer) for layer in layers]
        seen = self.inputs[layers[0]]
        # Rounded coarsely, so that machines whose float32 sums differ in the last bit build the same graph.
        centre = (seen.mean(dim=0) * 4).round() / 4
        gains = _gains(seen - centre, layers)
        value = graph("Mul", graph("Sub", value, centre if bias is None else centre - bias), gains)
        highest, lowest = (graph(extreme, value, [1], keepdims=0) for extreme in ("ReduceMax", "ReduceMin"))
        largest = graph("Max", highest, graph("Neg", lowest), np.float32(1e-9))
        step = graph("Div", largest, np.float32(127))
        zeros = graph("Expand", np.uint8(128), graph("Shape", step))
        integers, column = graph("QuantizeLinear", value, step, zeros, axis=0), graph("Unsqueeze", step, [1])
        return [
            (_product(graph, integers, column, 128, *_levels(layer.weight / gains)), layer(centre)) for layer in layers
        ]


def _gains(inputs: Tensor, layers: Sequence[nn.Linear]) -> Tensor:
    """What each channel of the `inputs` is multiplied by, and the `layers`' weights for it divided by.

    A channel with large values hands a part of that to its weights, and one with large weights does the reverse.
    """

    def octaves_above_median(values: Tensor) -> Tensor:
        sizes = values.pow(4).mean(dim=0).pow(1 / 4).clamp(min=1e-3)
        return (sizes / sizes.median()).log2()

    weights = torch.cat([layer.weight for layer in layers])
    weights = nn.functional.normalize(weights) * weights.shape[1] ** 0.5  # each output has a scale of its own
    excess = octaves_above_median(weights) - octaves_above_median(inputs).clamp(min=0)
    return ((4 * _SMOOTHING * excess).round() / 4).exp2()


def with_large_weights_split(layer: Layer) -> Layer:
    """A `layer` that computes the same, with copies of the feed-forward units whose outgoing weights are largest.

    A few units have weights fifty times the usual size, which would leave the others two or three levels. Each copy
    takes a share of them (outlier channel splitting, Zhao et al. 2019). DeBERTa cannot run in int8 without this.
    """
    weight = layer.narrow.weight
    sizes, copies = weight.double().norm(p=4, dim=0), torch.ones(weight.shape[1], dtype=torch.long)
    for _ in range(_SPARE_UNITS):
        copies[(sizes / copies).argmax()] += 1
    ranks, units = (torch.arange(int(copies.max()))[:, None] < copies).nonzero().T
    shares = (weight / copies)[:, units]
    # The copies' shares are spread over one level, so that their rounding errors cancel and do not add up.
    shares += _levels(shares)[1][:, None] * ((ranks + 0.5) / copies[units] - 0.5)
    widen = _linear(layer.widen.weight[units], layer.widen.bias[units])
    return replace(layer, widen=widen, narrow=_linear(shares, layer.narrow.bias))


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), device="meta")
    linear.weight, linear.bias = nn.Parameter(weight), nn.Parameter(bias)
    return linear


def _one_sided(graph: Graph, value: str, layer: nn.Linear) -> Product:
    """GELU is bounded below, so its values can have all 256 levels. Most are near 0, which must be one of them."""
    span = graph("Add", graph("ReduceMax", value, [1], keepdims=0), np.float32(_GELU_DEPTH))
    step = graph("Div", span, np.float32(254))
    zeros = graph("Min", graph("Ceil", graph("Div", np.float32(_GELU_DEPTH), step)), np.float32(255))
    integers = graph("QuantizeLinear", value, step, graph("Cast", zeros, to=TensorProto.UINT8), axis=0)
    levels, scales = _levels(layer.weight)
    surplus = graph("Mul", graph("Unsqueeze", graph("Mul", zeros, step), [1]), levels.sum(dim=0) * scales)
    product = _product(graph, integers, graph("Unsqueeze", step, [1]), 0, levels, scales)
    return graph("Sub", product, surplus), layer.bias


def _levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers (inputs, outputs) and each output's scale.

    A CPU without VNNI adds the products of two neighbouring inputs in 16 bits. That cannot saturate while the two
    weights sum to at most 128, which costs far less than a whole bit. So every CPU runs the same graph.
    """
    pairs = nn.functional.pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2)).sum(dim=2)
    scales = torch.cat([weight, pairs], dim=1).abs().amax(dim=1).clamp(min=1e-12) / 127
    return (weight.T / scales).round(), scales


def _product(graph: Graph, integers: str, steps: str, zero: int, levels: Tensor, scales: Tensor) -> str:
    """`steps` is a column with each token's scale. The operator applies it in place, faster than a Mul would."""
    operands = integers, levels.char(), steps, scales, np.uint8(zero), np.int8(0)
    return graph("MatMulIntegerToFloat", *operands, domain=MICROSOFT)
