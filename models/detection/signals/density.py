"""The two signals that the SR-CNF gives. They need no fitting of their own."""

from torch import Tensor

from mc2f.models.classifier.network import POOLED
from mc2f.models.detection.signals.base import Signal, Windows
from mc2f.models.manifold.srcnf import Manifold


class LowLikelihood(Signal):
    """The flow's negative log-density: the MC²F paper's own signal."""

    name = "low_likelihood"
    share = 2

    def score(self, windows: Windows, manifold: Manifold) -> Tensor:
        return -manifold.log_density(manifold.space.project(windows.features[POOLED]))


class HighResidual(Signal):
    """The distance from the flow's subspace, so that nothing can hide in the directions that the flow does not see."""

    name = "high_residual"
    share = 1

    def score(self, windows: Windows, manifold: Manifold) -> Tensor:
        return manifold.space.residual(windows.features[POOLED])
