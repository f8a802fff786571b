"""The stratified Riemannian metric (MC²F Eq. 1)."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from mc2f.common.arrays import Array

_EPSILON = 1e-3


class Metric(Protocol):
    def matrix(self, at: Tensor) -> Tensor:
        """G at each point: (..., dim) -> (..., dim, dim)."""

    def squared_norm(self, vectors: Tensor, *, at: Tensor) -> Tensor:
        """vᵀGv of each vector at its point: (..., dim) -> (...)."""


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
        hidden, diagonal, scale = self._hidden(at)
        factors = (torch.einsum("...kh,khij->...kij", hidden, self._triangles()) + diagonal.diag_embed()) / scale[
            ..., None
        ]
        mixture = torch.einsum("...k,...kij,...klj->...il", self.gate(at).softmax(dim=-1), factors, factors)
        return mixture + _EPSILON * torch.eye(self._dim).to(at)

    def squared_norm(self, vectors: Tensor, *, at: Tensor) -> Tensor:
        """Each Lₖ is linear in its expert's hidden units, so vᵀLₖ needs no matrix of its own for every point."""
        hidden, diagonal, scale = self._hidden(at)
        below = torch.einsum("...i,khij->...khj", vectors, self._triangles())
        # Not a matrix product, whose gradient would be an outer product: on a GPU, torch compiles a kernel for those.
        products = ((hidden.unsqueeze(-1) * below).sum(dim=-2) + vectors.unsqueeze(-2) * diagonal) / scale
        by_expert = products.square().sum(dim=-1)
        weights: Tensor = self.gate(at).softmax(dim=-1)
        return (weights * by_expert).sum(dim=-1) + _EPSILON * vectors.square().sum(dim=-1)

    def _hidden(self, at: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each expert: its hidden units and a 1 for the bias, its factor's diagonal, and that one's mean scale."""
        hidden = torch.tanh(torch.einsum("...d,kdh->...kh", at, self.input_weight) + self.input_bias)
        # Averaged over the hidden units, so that a step of training moves these weights no faster than the bias.
        hidden = nn.functional.pad(hidden / hidden.shape[-1], (0, 1), value=1.0)
        log_diagonal = torch.einsum("...kh,kho->...ko", hidden, self._outputs()[..., : self._dim])
        return hidden, log_diagonal.exp(), log_diagonal.mean(dim=-1, keepdim=True).exp()

    def _outputs(self) -> Tensor:
        return torch.cat([self.output_weight, self.output_bias[:, None]], dim=1)

    def _triangles(self) -> Tensor:
        """What each hidden unit adds below the diagonal: (experts, hidden + 1, dim, dim)."""
        outputs, (rows, columns) = self._outputs(), self._below_diagonal()
        flat = outputs.new_zeros(*outputs.shape[:2], self._dim**2)
        filled = flat.index_copy(2, rows * self._dim + columns, outputs[..., self._dim :])
        return filled.view(*outputs.shape[:2], self._dim, self._dim)

    def _below_diagonal(self) -> Tensor:
        return torch.tril_indices(self._dim, self._dim, offset=-1, device=self.output_bias.device)


class UnrolledMetric:
    """A `metric`, with the weights that it has now, and its gradients written out in NumPy."""

    def __init__(self, metric: MixtureMetric) -> None:
        dim = metric.gate.in_features
        weights = (
            *(metric.gate.weight, metric.gate.bias, metric.input_weight.transpose(0, 1).flatten(1), metric.input_bias),
            *(metric._outputs()[..., :dim], metric._triangles().permute(2, 0, 1, 3).flatten(1)),
        )
        arrays = (np.array(weight.detach().numpy(), order="C") for weight in weights)
        self._gate, self._gate_bias, self._inputs, self._input_bias, self._diagonals, self._triangles = arrays

    @np.errstate(all="ignore")
    def squared_norm(self, vectors: Array, at: Array) -> tuple[Array, Array, Array]:
        """vᵀGv of (batch, dim) `vectors`, and its gradients in them and in the points that they are `at`."""
        (batch, dim), (experts, width) = vectors.shape, self._input_bias.shape
        scores = at @ self._gate.T + self._gate_bias
        gates = np.exp(scores - scores.max(axis=1, keepdims=True))
        gates /= gates.sum(axis=1, keepdims=True)
        tanh = np.tanh((at @ self._inputs).reshape(batch, experts, width) + self._input_bias)
        hidden = np.concatenate([tanh / width, np.ones_like(tanh[..., :1])], axis=2)
        log_diagonal = (hidden[:, :, None] @ self._diagonals)[:, :, 0]
        diagonal, scale = np.exp(log_diagonal), np.exp(log_diagonal.mean(axis=2, keepdims=True))
        below = (vectors @ self._triangles).reshape(batch, experts, width + 1, dim)
        products = ((hidden[:, :, None] @ below)[:, :, 0] + vectors[:, None] * diagonal) / scale
        shares = gates * (products * products).sum(axis=2)
        mixed = shares.sum(axis=1)

        on_products = 2 * gates[..., None] * products / scale
        on_diagonal = on_products * diagonal
        on_log_diagonal = on_diagonal * vectors[:, None] - 2 / dim * shares[..., None]
        on_hidden = (below @ on_products[..., None] + self._diagonals @ on_log_diagonal[..., None])[..., :width, 0]
        on_below = (hidden[..., None] * on_products[:, :, None]).reshape(batch, -1)
        on_vectors = on_below @ self._triangles.T + on_diagonal.sum(axis=1) + 2 * _EPSILON * vectors
        on_tanh = (on_hidden / width * (1 - tanh * tanh)).reshape(batch, -1)
        on_points = on_tanh @ self._inputs.T + (shares - gates * mixed[:, None]) @ self._gate
        return mixed + _EPSILON * (vectors * vectors).sum(axis=1), on_vectors, on_points
