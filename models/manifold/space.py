"""The whitened subspace in which the flow and the purifier work."""

from typing import Self

import torch
from torch import Tensor, nn

# As a share of the total. Fine-tuning leaves most variance in one direction; unfloored, the faintest would be noise.
_VARIANCE_FLOOR = 1e-4


class Space(nn.Module):
    """The leading principal directions of clean features, each scaled to unit variance."""

    mean: Tensor
    basis: Tensor
    scale: Tensor

    def __init__(self, features: int, dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("basis", torch.eye(features, dim))
        self.register_buffer("scale", torch.ones(dim))

    def fit(self, features: Tensor) -> Self:
        variances, directions = torch.linalg.eigh(features.double().T.cov())
        dim = len(self.scale)
        self.mean.copy_(features.mean(dim=0))
        self.basis.copy_(directions.flip(1)[:, :dim])
        self.scale.copy_(variances.flip(0)[:dim].clamp(min=_VARIANCE_FLOOR * variances.sum()).sqrt())
        return self

    def project(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.basis / self.scale

    def lift(self, displacement: Tensor) -> Tensor:
        """The change of features that makes this change of coordinates and no other."""
        return (displacement * self.scale) @ self.basis.T

    def residual(self, features: Tensor) -> Tensor:
        """Length of what the projection discards."""
        length: Tensor = (features - self.mean - self.lift(self.project(features))).norm(dim=-1)
        return length
