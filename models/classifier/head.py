"""The features that an encoder gives, and the classification head that turns them into logits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from safetensors import safe_open

from mc2f.common.arrays import Named, Values, library_of, like, linear, prefixed, to_numpy, within

# The first token's state, the mean of all, or whatever the model's own classifier does.
Pooling = Literal["first", "mean", "model"]
Features = dict[str, Values]

POOLED = "pooled"  # the last layer, as the head reads it
MIDDLE = "middle"  # the mean of an earlier layer, which still shows the wording
FEATURES = (POOLED, MIDDLE)

PATCHES = "patches"


def _gelu(values: Values) -> Values:
    erf = np.vectorize(math.erf, [float]) if (library := library_of(values)) is np else library.erf
    return values * (1 + erf(values / math.sqrt(2))) / 2


ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "gelu": _gelu,
    "relu": lambda values: values.clip(min=0),
    "tanh": lambda values: library_of(values).tanh(values),
}


@dataclass(frozen=True)
class Patches:
    """What `mc2f correct` adds to a head. Each patch changes the logits near one corrected row, and nowhere else.

    It is the idea of GRACE (Hartvigsen et al. 2023). Distances are taken between points (features - `mean`) @
    `whitening`. A patch adds its row of `shifts` in full within half of its radius of its centre, and fades out at the
    radius.
    """

    mean: Values
    whitening: Values
    centres: Values
    radii: Values
    shifts: Values

    def points(self, features: Values) -> Values:
        """Where rows of `features` lie in the space of the centres."""
        return (features - self.mean) @ self.whitening

    def __call__(self, features: Values) -> Values:
        points, centres = self.points(features), self.centres
        squares = (points * points).sum(axis=-1)[..., None] - 2 * points @ centres.T + (centres * centres).sum(axis=-1)
        return (2 - 2 * squares.clip(min=1e-24) ** 0.5 / self.radii).clip(0, 1) @ self.shifts


@dataclass(frozen=True, eq=False)
class Head:
    """Linear layers with an `activation` between them. Kept apart from the encoder, it can read purified features."""

    weights: Named
    activation: str = "tanh"

    @classmethod
    def load(cls, path: Path) -> Self:
        """The head that is stored at `path`, in NumPy and float64."""
        with safe_open(path, "np") as file:
            names = file.keys()
            return cls({name: to_numpy(file.get_tensor(name)) for name in names}, file.metadata()["activation"])

    @cached_property
    def layers(self) -> list[str]:
        return sorted(name.removesuffix(".weight") for name in self.weights if name.endswith(".weight"))

    @property
    def width(self) -> int:
        """That of the features that it reads."""
        return int(self.weights[f"{self.layers[0]}.weight"].shape[1])

    @cached_property
    def patches(self) -> Patches | None:
        """Only a head that has been corrected has any."""
        return Patches(**found) if (found := within(self.weights, PATCHES)) else None

    def with_patches(self, patches: Patches) -> Self:
        return replace(self, weights={**self.weights, **prefixed(vars(patches), PATCHES)})

    def like(self, features: Values) -> Self:
        """The same head in the library, type and place of these `features`."""
        return replace(self, weights={name: like(value, features) for name, value in self.weights.items()})

    def __call__(self, features: Values) -> Values:
        states = features
        for layer in self.layers[:-1]:
            states = ACTIVATIONS[self.activation](linear(self.weights, layer, states))
        logits = linear(self.weights, self.layers[-1], states)
        return logits if self.patches is None else logits + self.patches(features)
