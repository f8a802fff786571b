"""The stratified Riemannian metric (MC²F Eq. 1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mc2f.common.arrays import Named, Values, library_of, like

_EPSILON = 1e-3


@dataclass(frozen=True)
class MixtureMetric:
    """G(z) = Σₖ αₖ(z) (Lₖ(z) Lₖ(z)ᵀ + εI): a gate over expert networks that each give a lower-triangular Lₖ.

    Every Lₖ is scaled to determinant 1. The metric can then change the relative cost of directions, but cannot make
    all paths cheap and so outweigh the purifier's penalty.

    An expert's *units* are its hidden ones and a 1 for the bias. `diagonals` (experts, units, dim) holds what each
    adds to the log of the factor's diagonal, and `triangles` (dim, experts * units * dim) what it adds below that.
    """

    gate: Values
    gate_bias: Values
    inputs: Values
    input_bias: Values
    diagonals: Values
    triangles: Values
    identity: Values

    @classmethod
    def of(cls, weights: Named) -> Self:
        """The metric with these `weights`. An expert's outputs are the log of its diagonal, then the entries below."""
        gate, inputs = weights["gate.weight"], weights["input_weight"]
        library, dim = library_of(gate), gate.shape[1]
        outputs = library.concatenate([weights["output_weight"], weights["output_bias"][:, None]], 1)
        triangles = library.zeros((dim, dim, *outputs.shape[:2]), dtype=gate.dtype, device=gate.device)
        triangles[np.tril_indices(dim, -1)] = library.moveaxis(outputs[..., dim:], 2, 0)
        return cls(
            gate=gate.T,
            gate_bias=weights["gate.bias"],
            inputs=inputs.swapaxes(0, 1).reshape(dim, -1),
            input_bias=weights["input_bias"],
            diagonals=outputs[..., :dim],
            triangles=library.moveaxis(triangles, 1, 3).reshape(dim, -1),
            identity=like(np.eye(dim), gate),
        )

    def matrix(self, at: Values) -> Values:
        """G `at` each point: (batch, dim) -> (batch, dim, dim)."""
        gates, _, units, diagonal, scale = self._experts(at)
        below = units[:, None, :, None] @ self.triangles.reshape(-1, *self.diagonals.shape)
        factors = below[..., 0, :] + self.identity[:, None] * diagonal[:, None]  # (batch, dim, experts, dim)
        shape = *at.shape, -1
        weighted = (factors * (gates[..., None] / scale**2)[:, None]).reshape(shape)
        return weighted @ factors.reshape(shape).mT + _EPSILON * self.identity

    def squared_norm(self, vectors: Values, at: Values) -> tuple[Values, Values, Values]:
        """vᵀGv of (batch, dim) `vectors`, and its gradients in them and in the points that they are `at`.

        Each Lₖ is linear in its expert's units, so vᵀLₖ needs no matrix of its own for every point.
        """
        (batch, dim), (gates, tanh, units, diagonal, scale) = vectors.shape, self._experts(at)
        below = (vectors @ self.triangles).reshape(batch, *self.diagonals.shape)
        products = ((units[:, :, None] @ below)[:, :, 0] + vectors[:, None] * diagonal) / scale
        shares = gates * (products * products).sum(axis=2)
        mixed = shares.sum(axis=1)

        on_products = 2 * gates[..., None] / scale * products
        on_diagonal = on_products * diagonal
        on_log_diagonal = on_diagonal * vectors[:, None] - 2 / dim * shares[..., None]
        on_units = below @ on_products[..., None] + self.diagonals @ on_log_diagonal[..., None]
        on_below = (units[..., None] * on_products[:, :, None]).reshape(batch, -1)
        on_vectors = on_below @ self.triangles.T + on_diagonal.sum(axis=1) + 2 * _EPSILON * vectors
        on_inputs = (on_units[..., :-1, 0] / tanh.shape[2] * (1 - tanh * tanh)).reshape(batch, -1)
        on_points = on_inputs @ self.inputs.T + (shares - gates * mixed[:, None]) @ self.gate.T
        return mixed + _EPSILON * (vectors * vectors).sum(axis=1), on_vectors, on_points

    def _experts(self, at: Values) -> tuple[Values, Values, Values, Values, Values]:
        """For each point and expert: its gate, hidden layer and units, its factor's diagonal, and that one's scale."""
        library = library_of(at)
        scores = at @ self.gate + self.gate_bias
        gates = library.exp(scores - library.amax(scores, axis=1, keepdims=True))
        tanh = library.tanh((at @ self.inputs).reshape(len(at), *self.input_bias.shape) + self.input_bias)
        # Averaged over the hidden units, so that a step of training moves their weights no faster than the bias.
        units = library.concatenate([tanh / tanh.shape[2], library.ones_like(tanh[..., :1])], axis=2)
        log_diagonal = (units[:, :, None] @ self.diagonals)[:, :, 0]
        scale = library.exp(log_diagonal.mean(axis=2, keepdims=True))
        return gates / gates.sum(axis=1, keepdims=True), tanh, units, library.exp(log_diagonal), scale
