"""Patches: hidden units that are added to a head, each to change the logits near one row and nowhere else.

The idea is that of Transformer-Patcher (Huang et al. 2023). The encoder stays as it is, and with it the features that
the flow was fitted to. Far from every patched row, so do the logits.
"""

from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor, nn

from mc2f.models.classifier.head import Head
from mc2f.models.manifold.space import Space

# A row's likeness to the patched one is 1 for that row, and 0 for the average row. A patch sets in at an edge between
# these two, where few other texts reach it, and has its full effect half the way from there to 1.
_EDGES = (0.5, 0.8)
_OTHERS_REACHED = 0.001
_RESIDUAL_VARIANCE = 0.3  # outside the flow's subspace, as a share of the least variance inside it
_MOST_OPPONENTS = 8
_RIDGE = 1e-6

# A step from 0 to 1, as `t` goes from 0 to 1: a constant, and terms weight * activation(slope * t + bias).
_RAMP = (0.0, ((1 / 16, 16, 0), (-1 / 16, 16, -16)))
_STEPS = {"relu": _RAMP, "gelu": _RAMP, "tanh": (0.5, ((0.5, 10, -5),))}


@dataclass(frozen=True)
class Patch:
    """Adds `shift` to the logits as `weight` · features + `bias` goes from 0 to 1."""

    weight: Tensor
    bias: Tensor
    shift: Tensor


@dataclass(frozen=True)
class Patcher:
    """Collects patches for a `head`. The `space` of clean features says which are alike, and `others` are features of
    texts that should keep their logits. There need be none.
    """

    head: Head
    space: Space
    others: Tensor
    patches: list[Patch] = field(default_factory=list)

    def logits(self, features: Tensor) -> Tensor:
        """What the head gives one row's `features` with the patches so far."""
        logits: Tensor = self.head(features)
        for patch in self.patches:
            logits = logits + (patch.weight @ features + patch.bias).clamp(0, 1) * patch.shift
        return logits

    def add(self, features: Tensor, shift: Tensor, opponents: Tensor) -> None:
        """Add `shift` to the logits of the row with these `features` and of its like, but not to the `opponents`'."""
        direction = self._direction(features[None])
        likeness = (opponents - self.space.mean) @ direction
        near = likeness.argsort(descending=True)[: min(int((likeness > _EDGES[0]).sum()), _MOST_OPPONENTS)]
        direction = self._direction(torch.cat([features[None], opponents[near]]))
        edge = _EDGES[0]
        if len(self.others):
            edge = float(((self.others - self.space.mean) @ direction).quantile(1 - _OTHERS_REACHED).clamp(*_EDGES))
        width = (1 - edge) / 2
        self.patches.append(Patch(direction / width, -(self.space.mean @ direction + edge) / width, shift))

    def patched_head(self) -> Head:
        """A head in float32, on the CPU, that has the patches as further hidden units."""
        (inner, inner_bias), (outer, outer_bias), activation = _two_layers(self.head)
        constant, terms = _STEPS[activation]
        units = [(patch, *term) for patch in self.patches for term in terms]
        inner = torch.vstack([inner, *(slope * patch.weight for patch, _, slope, _ in units)])
        inner_bias = torch.hstack([inner_bias, *(slope * patch.bias + bias for patch, _, slope, bias in units)])
        outer = torch.column_stack([outer, *(weight * patch.shift for patch, weight, _, _ in units)])
        outer_bias = outer_bias + constant * sum(patch.shift for patch in self.patches)
        return Head(_linear(inner, inner_bias), _linear(outer, outer_bias), activation=activation)

    def _direction(self, rows: Tensor) -> Tensor:
        """Of the directions along which the first row lies at 1 and the others at 0, that of least clean variance."""
        centred, space = rows - self.space.mean, self.space
        inside = centred @ space.basis
        outside = centred - inside @ space.basis.T
        scaled = inside / space.scale**2 @ space.basis.T + outside / (_RESIDUAL_VARIANCE * space.scale[-1] ** 2)
        gram = scaled @ centred.T
        identity = torch.eye(len(rows)).to(gram)
        direction: Tensor = torch.linalg.solve(gram + _RIDGE * gram[0, 0] * identity, identity[0]) @ scaled
        return direction


def _two_layers(head: Head) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor], str]:
    """The weights and biases of a head's two layers. A linear head becomes two, since z = relu(z) - relu(-z)."""
    layers = [
        (layer.weight, layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias)
        for layer in cast(list[nn.Linear], head.layers)
    ]
    if len(layers) == 2:
        return layers[0], layers[1], head.activation
    ((weight, bias),) = layers
    identity = torch.eye(len(weight)).to(weight)
    inner = torch.cat([weight, -weight]), torch.cat([bias, -bias])
    return inner, (torch.hstack([identity, -identity]), torch.zeros_like(bias)), "relu"


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer
