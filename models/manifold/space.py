"""The whitened subspace in which the flow and the purifier work."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mc2f.common.arrays import Array, Values

# As a share of the total. Fine-tuning leaves most variance in one direction; unfloored, the faintest would be noise.
_VARIANCE_FLOOR = 1e-4


@dataclass(frozen=True)
class Space:
    """The leading principal directions of clean features, each scaled to unit variance."""

    mean: Values
    basis: Values
    scale: Values

    @classmethod
    def fit(cls, features: Array, dim: int) -> Self:
        """The subspace of `dim` dimensions of these clean `features`."""
        variances, directions = np.linalg.eigh(np.cov(features.T))
        scale = np.sqrt(variances[::-1][:dim].clip(min=_VARIANCE_FLOOR * variances.sum()))
        return cls(features.mean(axis=0), directions[:, ::-1][:, :dim].copy(), scale)

    def project(self, features: Values) -> Values:
        return (features - self.mean) @ self.basis / self.scale

    def lift(self, displacement: Values) -> Values:
        """The change of features that makes this change of coordinates and no other."""
        return (displacement * self.scale) @ self.basis.T

    def residual(self, features: Values) -> Values:
        """Length of what the projection discards."""
        discarded = features - self.mean - self.lift(self.project(features))
        return (discarded * discarded).sum(axis=-1) ** 0.5
