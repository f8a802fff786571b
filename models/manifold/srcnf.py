"""The SR-CNF: what clean features look like, as a density and a metric on a subspace."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mc2f.common.arrays import Named, Values, library_of, within
from mc2f.models.manifold.flow import Flow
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
    features: Values
    converged: Values
    length: Values


@dataclass(frozen=True, eq=False)
class Manifold:
    """It computes in the library of its `weights`, whose values must not change afterwards."""

    dimensions: Dimensions
    weights: Named

    @cached_property
    def space(self) -> Space:
        return Space(**within(self.weights, "space"))

    @cached_property
    def flow(self) -> Flow:
        return Flow.of(within(self.weights, "flow"), self.dimensions.flow_blocks, self.dimensions.flow_steps)

    @cached_property
    def metric(self) -> MixtureMetric:
        return MixtureMetric.of(within(self.weights, "metric"))

    @np.errstate(all="ignore")
    def log_likelihood(self, features: Values) -> Values:
        """The flow's log-density (batch,) at the points of the subspace that rows of `features` project to."""
        return self.flow.log_density(self.space.project(features))

    def riemannian_log_density(self, points: Values) -> Values:
        """The log-density of `points` against the metric's volume √det G dz: Eq. 3 integrated, in closed form."""
        return self.flow.log_density(points) - library_of(points).linalg.slogdet(self.metric.matrix(points))[1] / 2

    @np.errstate(all="ignore")
    def purify(self, features: Values, threshold: Values, steps: int = Purifier.steps) -> Purified:
        """Move each row of `features`, within the subspace, until its log-density passes its `threshold`.

        The solver takes at most so many `steps`. A row that passes already comes back bit for bit.
        """
        starts, purifier = self.space.project(features), Purifier(self.flow.with_gradient, self.metric, steps=steps)
        parts = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(starts), _ROWS_AT_ONCE))
        states = [purifier.solve(starts[part], threshold[part]) for part in parts]
        columns = zip(*((state.points[:, -1], state.converged, state.length) for state in states), strict=True)
        ends, converged, length = map(library_of(starts).concatenate, columns)
        return Purified(features + self.space.lift(ends - starts), converged, length)
