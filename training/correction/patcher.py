"""Placing patches: how far each may reach without changing other texts."""

import numpy as np
from scipy.spatial.distance import cdist

from mc2f.common.arrays import Array
from mc2f.models.classifier.head import Head, Patches
from mc2f.models.manifold.space import Space

_RESIDUAL_SPREAD = 0.5  # outside the flow's subspace, against the least spread inside it
_OTHERS_REACHED = 0.001  # so that a near copy of a corrected text among the others does not shrink its patch
_LEAST_RADIUS = 1e-2  # rows that lie closer than this differ only by rounding


class Patcher:
    """Adds patches to a `head`, which may have some already.

    The `space` of clean features says which rows are alike. `others` are features of texts that should keep their
    logits; there need be none.
    """

    def __init__(self, head: Head, space: Space, others: Array) -> None:
        self.head = head
        self._patches = self.head.patches or _no_patches(space, len(head(space.mean)))
        self._others = self.points(others)

    def points(self, rows: Array) -> Array:
        """Where `rows` of features lie in the space of the patches. That costs far more than a distance there."""
        points: Array = self._patches.points(rows)
        return points

    def distances(self, features: Array, points: Array) -> Array:
        """From one row's `features` to each of the `points`."""
        distances: Array = cdist(self.points(features)[None], points)[0]
        return distances

    def add(self, features: Array, shift: Array, reach: float) -> None:
        """Add `shift` to the logits of the row with these `features`, and of those within `reach`, but few others'."""
        old = self._patches
        if len(self._others):
            reach = min(reach, float(np.quantile(self.distances(features, self._others), _OTHERS_REACHED)))
        self._patches = Patches(
            old.mean,
            old.whitening,
            np.vstack([old.centres, self.points(features)]),
            np.append(old.radii, max(reach, _LEAST_RADIUS)),
            np.vstack([old.shifts, shift]),
        )
        self.head = self.head.with_patches(self._patches)


def as_stored(values: Array) -> Array:
    """The `values` rounded to float32, in which a head is stored."""
    return values.astype(np.float32).astype(float)


def _no_patches(space: Space, labels: int) -> Patches:
    """In its space, clean features spread about equally in every direction."""
    inside, none = space.basis @ space.basis.T, space.mean[:0]
    outside = (np.eye(len(inside)) - inside) / (_RESIDUAL_SPREAD * space.scale[-1])
    whitening = space.basis / space.scale @ space.basis.T + outside
    return Patches(as_stored(space.mean), as_stored(whitening), inside[:0], none, none.reshape(0, labels))
