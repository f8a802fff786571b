"""The SR-CNF: what clean features look like, as a density and a metric on a subspace."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mc2f.models.manifold.flow import Flow
from mc2f.models.manifold.libraries import Library, in_library
from mc2f.models.manifold.metric import MixtureMetric
from mc2f.models.manifold.purifier import Purifier
from mc2f.models.manifold.space import Space

_ROWS_AT_ONCE = 256  # bounds the memory that the purifier's gradients take


@dataclass(frozen=True)
class Dimensions:
    features: int
    dim: int = 32
    flow_hidden: int = 64
    flow_blocks: int = 2
    flow_steps: int = 3
    experts: int = 4
    expert_hidden: int = 8


@dataclass(frozen=True)
class Purified:
    features: Tensor
    converged: Tensor
    length: Tensor


class Manifold(nn.Module):
    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.dimensions = dimensions
        self.space = Space(dimensions.features, dimensions.dim)
        self.flow = Flow(dimensions.dim, dimensions.flow_hidden, dimensions.flow_blocks, dimensions.flow_steps)
        self.metric = MixtureMetric(dimensions.dim, dimensions.experts, dimensions.expert_hidden)

    @np.errstate(all="ignore")
    def log_density(self, points: Tensor) -> Tensor:
        """The log-density (batch,) of `points` in the subspace, against Euclidean volume."""
        if self._library(points) is torch:
            return self.flow.log_density(points)
        return torch.from_numpy(self.flow.density(np)(*in_library(np, points)))

    def riemannian_log_density(self, points: Tensor) -> Tensor:
        """The log-density of `points` against the metric's volume √det G dz: Eq. 3 integrated, in closed form."""
        return self.flow.log_density(points) - torch.logdet(self.metric.matrix(points)) / 2

    def purifier(self, library: Library = torch) -> Purifier:
        """A purifier that computes in this `library`, with the weights as they are now."""
        return Purifier(self.flow.density(library).with_gradient, self.metric.formulas(library))

    @np.errstate(all="ignore")
    def purify(self, features: Tensor, threshold: Tensor, purifier: Purifier | None = None) -> Purified:
        """Move each row of `features`, within the subspace, until its log-density passes its `threshold`.

        A row that passes already comes back bit for bit. A `purifier` with other settings must compute in torch.
        """
        starts = self.space.project(features)
        library = torch if purifier else self._library(starts)
        solve = (purifier or self.purifier(library)).solve
        parts = zip(starts.split(_ROWS_AT_ONCE), threshold.split(_ROWS_AT_ONCE), strict=True)
        states = [solve(*in_library(library, *part)) for part in parts]
        columns = zip(*((state.points[:, -1], state.converged, state.length) for state in states), strict=True)
        ends, converged, length = (torch.as_tensor(library.concatenate(column)) for column in columns)
        return Purified(features + self.space.lift(ends - starts), converged, length.detach())

    def _library(self, points: Tensor) -> Library:
        """NumPy, unless a gradient has to reach the `points` or the weights."""
        learns = torch.is_grad_enabled() and any(each.requires_grad for each in (points, *self.parameters()))
        return torch if learns or not points.is_cpu else np
