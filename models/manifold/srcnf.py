"""The SR-CNF: what clean features look like, as a density and a metric on a subspace."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mc2f.models.manifold.flow import Flow
from mc2f.models.manifold.metric import MixtureMetric, UnrolledMetric
from mc2f.models.manifold.purifier import FrozenPurifier, Purifier, path_length
from mc2f.models.manifold.space import Space
from mc2f.models.manifold.unrolled import UnrolledDensity, UnrolledFlow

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
        self._unrolled: dict[object, tuple[UnrolledFlow, UnrolledMetric]] = {}

    def log_density(self, points: Tensor) -> Tensor:
        if not (unrolled := self._frozen()):
            return self.flow.log_density(points)
        density: Tensor = UnrolledDensity.apply(points, unrolled[0])  # type: ignore[no-untyped-call]
        return density

    def riemannian_log_density(self, points: Tensor) -> Tensor:
        """Log-density against the metric's volume √det G dz: Eq. 3 integrated, in closed form."""
        return self.flow.log_density(points) - torch.logdet(self.metric.matrix(points)) / 2

    def purifier(self) -> Purifier:
        if unrolled := self._frozen():
            return FrozenPurifier(self.log_density, self.metric, unrolled=unrolled)
        return Purifier(self.flow.log_density, self.metric)

    def purify(self, features: Tensor, threshold: Tensor, purifier: Purifier | None = None) -> Purified:
        """Move each row's subspace part until its density passes its threshold; other rows come back bit for bit."""
        solve = (purifier or self.purifier()).solve
        starts = self.space.project(features)
        states = list(map(solve, starts.split(_ROWS_AT_ONCE), threshold.split(_ROWS_AT_ONCE)))
        paths = torch.cat([state.paths.points for state in states])
        return Purified(
            features + self.space.lift(paths[:, -1] - starts),
            torch.cat([state.converged for state in states]),
            torch.cat([path_length(state.paths.points.detach(), self.metric) for state in states]),
        )

    def _frozen(self) -> tuple[UnrolledFlow, UnrolledMetric] | None:
        """The flow and the metric in NumPy, unless they are being trained. They are kept until a weight changes."""
        weights = list(self.parameters())
        if any(weight.requires_grad or not weight.is_cpu for weight in weights):
            return None
        stamp = tuple((weight.data_ptr(), weight._version) for weight in weights)
        if not (unrolled := self._unrolled.get(stamp)):
            unrolled = UnrolledFlow(self.flow), UnrolledMetric(self.metric)
            self._unrolled = {stamp: unrolled}
        return unrolled
