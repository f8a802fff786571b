"""The stratified Riemannian metric (MC²F Eq. 1)."""

from typing import Protocol

import torch
from torch import Tensor, nn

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
