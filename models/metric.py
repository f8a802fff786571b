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
        weights, factors = self._experts(at)
        mixture = torch.einsum("...k,...kij,...klj->...il", weights, factors, factors)
        return mixture + _EPSILON * torch.eye(self._dim).to(at)

    def squared_norm(self, vectors: Tensor, *, at: Tensor) -> Tensor:
        weights, factors = self._experts(at)
        by_expert = (vectors[..., None, None, :] @ factors).square().sum(dim=(-2, -1))
        return (weights * by_expert).sum(dim=-1) + _EPSILON * vectors.square().sum(dim=-1)

    def _experts(self, at: Tensor) -> tuple[Tensor, Tensor]:
        """The gate's weights (..., experts) and the factors (..., experts, dim, dim)."""
        hidden = torch.tanh(torch.einsum("...d,kdh->...kh", at, self.input_weight) + self.input_bias)
        # Averaged over the hidden units, so that a step of training moves these weights no faster than the bias.
        outputs = torch.einsum("...kh,kho->...ko", hidden / hidden.shape[-1], self.output_weight) + self.output_bias
        log_diagonal, below = outputs[..., : self._dim], outputs[..., self._dim :]
        log_scale = log_diagonal.mean(dim=-1, keepdim=True)
        factors = torch.diag_embed((log_diagonal - log_scale).exp())
        rows, columns = self._below_diagonal()
        factors[..., rows, columns] = below * (-log_scale).exp()
        return self.gate(at).softmax(dim=-1), factors

    def _below_diagonal(self) -> Tensor:
        return torch.tril_indices(self._dim, self._dim, offset=-1, device=self.output_bias.device)
