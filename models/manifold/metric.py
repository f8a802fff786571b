"""The stratified Riemannian metric (MC²F Eq. 1)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mc2f.models.manifold.libraries import Library, Values, in_library, library_of

_EPSILON = 1e-3


class MixtureMetric(nn.Module):
    """G(z) = Σₖ αₖ(z) (Lₖ(z) Lₖ(z)ᵀ + εI): a gate over expert networks that each give a lower-triangular Lₖ.

    Every Lₖ is scaled to determinant 1. The metric can then change the relative cost of directions, but cannot make
    all paths cheap and so outweigh the purifier's penalty.
    """

    def __init__(self, dim: int, experts: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(dim, experts)
        self.input_weight = nn.Parameter(torch.randn(experts, dim, hidden) / dim**0.5)
        self.input_bias = nn.Parameter(torch.zeros(experts, hidden))
        # An expert's output is the log of its diagonal, then the entries below it.
        self.output_weight = nn.Parameter(torch.zeros(experts, hidden, dim * (dim + 1) // 2))
        self.output_bias = nn.Parameter(torch.zeros(experts, dim * (dim + 1) // 2))
        self._dim = dim

    @torch.no_grad()
    def start_from(self, centres: Tensor, covariances: Tensor) -> None:
        """Give each expert one cluster: the gate prefers the nearest centre, and G is its inverse covariance."""
        self.gate.weight.copy_(centres)
        self.gate.bias.copy_(-centres.square().sum(dim=1) / 2)
        factors = torch.linalg.cholesky(torch.linalg.inv(covariances))
        rows, columns = self._below_diagonal()
        self.output_bias.copy_(torch.cat([factors.diagonal(dim1=1, dim2=2).log(), factors[:, rows, columns]], dim=1))

    def matrix(self, at: Tensor) -> Tensor:
        """G `at` each point: (batch, dim) -> (batch, dim, dim)."""
        matrices: Tensor = self.formulas(torch).matrix(at)
        return matrices

    def formulas(self, library: Library) -> "Mixture":
        """The metric in this `library`, with the weights that it has now."""
        outputs, (rows, columns) = torch.cat([self.output_weight, self.output_bias[:, None]], 1), self._below_diagonal()
        triangles = outputs.new_zeros(self._dim, self._dim, *outputs.shape[:2])
        triangles[rows, columns] = outputs[..., self._dim :].permute(2, 0, 1)
        weights = (
            *(self.gate.weight.T, self.gate.bias, self.input_weight.transpose(0, 1).flatten(1), self.input_bias),
            *(outputs[..., : self._dim], triangles.permute(0, 2, 3, 1).flatten(1)),
            torch.eye(self._dim).to(outputs),
        )
        return Mixture(*in_library(library, *(weight.contiguous() for weight in weights)))

    def _below_diagonal(self) -> Tensor:
        return torch.tril_indices(self._dim, self._dim, offset=-1, device=self.output_bias.device)


@dataclass(frozen=True)
class Mixture:
    """The formulas of a `MixtureMetric`.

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
