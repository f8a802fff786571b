"""Patches: what `mc2f correct` adds to a head. Each changes the logits near one corrected row, and nowhere else.

It is the idea of GRACE (Hartvigsen et al. 2023), applied to the features that the head reads.
"""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn


class Patches(nn.Module):
    """Distances are taken between points (features - `mean`) @ `whitening`.

    A patch adds its row of `shifts` in full within half of its radius of its centre, and fades out at the radius.
    """

    def __init__(self, mean: Tensor, whitening: Tensor, centres: Tensor, radii: Tensor, shifts: Tensor) -> None:
        super().__init__()
        # Parameters, although nothing trains them: a classifier's fingerprint covers those.
        self.mean, self.whitening, self.centres, self.radii, self.shifts = (
            nn.Parameter(values.contiguous(), requires_grad=False)
            for values in (mean, whitening, centres, radii, shifts)
        )

    @classmethod
    def among(cls, weights: Mapping[str, Tensor]) -> Self | None:
        """The patches among a head's or a bundle's stored `weights`, if there are any."""
        found = {name.removeprefix("patches."): value for name, value in weights.items() if name.startswith("patches.")}
        return cls(**found) if found else None

    def points(self, features: Tensor) -> Tensor:
        """Where rows of `features` lie in the space of the centres."""
        return (features - self.mean) @ self.whitening

    def forward(self, features: Tensor) -> Tensor:
        distances = torch.cdist(self.points(features).reshape(-1, len(self.mean)), self.centres)
        shifts = (2 - 2 * distances / self.radii).clamp(0, 1) @ self.shifts
        return shifts.reshape(*features.shape[:-1], self.shifts.shape[1])
