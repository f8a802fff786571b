"""Placing patches: how far each may reach without changing other texts."""

from copy import deepcopy

import torch
from torch import Tensor

from mc2f.models.classifier.head import Head
from mc2f.models.classifier.patches import Patches
from mc2f.models.manifold.space import Space

_RESIDUAL_SPREAD = 0.5  # outside the flow's subspace, against the least spread inside it
_OTHERS_REACHED = 0.001  # so that a near copy of a corrected text among the others does not shrink its patch
_LEAST_RADIUS = 1e-2  # rows that lie closer than this differ only by rounding


class Patcher:
    """Adds patches to a copy of a `head` in float64, which may have some already.

    The `space` of clean features says which rows are alike. `others` are features of texts that should keep their
    logits; there need be none.
    """

    def __init__(self, head: Head, space: Space, others: Tensor) -> None:
        self.head = deepcopy(head)
        self._patches = self.head.patches or _no_patches(space, len(head(space.mean)))
        self._others = self._patches.points(others)

    def distances(self, features: Tensor, rows: Tensor) -> Tensor:
        """From one row's `features` to each of the `rows`."""
        distances: Tensor = (self._patches.points(rows) - self._patches.points(features)).norm(dim=1)
        return distances

    def add(self, features: Tensor, shift: Tensor, reach: float) -> None:
        """Add `shift` to the logits of the row with these `features`, and of those within `reach`, but few others'."""
        old, centre = self._patches, self._patches.points(features)
        if len(self._others):
            reach = min(reach, float((self._others - centre).norm(dim=1).quantile(_OTHERS_REACHED)))
        self.head.patches = self._patches = Patches(
            old.mean,
            old.whitening,
            torch.vstack([old.centres, centre]),
            torch.hstack([old.radii, centre.new_tensor(max(reach, _LEAST_RADIUS))]),
            torch.vstack([old.shifts, shift]),
        )


def _no_patches(space: Space, labels: int) -> Patches:
    """In its space, clean features spread about equally in every direction. It is rounded as it will be stored."""
    inside, none = space.basis @ space.basis.T, space.mean[:0]
    outside = (torch.eye(len(inside)).to(inside) - inside) / (_RESIDUAL_SPREAD * space.scale[-1])
    whitening = space.basis / space.scale @ space.basis.T + outside
    return Patches(space.mean, whitening, inside[:0], none, none.reshape(0, labels)).float().double()
