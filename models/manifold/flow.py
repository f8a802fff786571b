"""The continuous normalizing flow (MC²F Eq. 2-4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mc2f.common.arrays import Named, Values, library_of, like, within

# Kutta's 3/8 rule, which is torchdiffeq's `rk4`: the time and the weight of each stage of a step.
_TIMES = (0, 1 / 3, 2 / 3, 1)
_WEIGHTS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)


@dataclass(frozen=True)
class Velocity:
    """A time-varying vector field with one hidden layer, for which the divergence has a closed form.

    `loops` is each hidden unit's share of the divergence at its steepest.
    """

    inner: Values
    bias: Values
    time: Values
    outer: Values
    drift: Values
    loops: Values

    @classmethod
    def of(cls, weights: Named, unit: float = 1.0) -> Self:
        """The field with these `weights`, as the distance that it moves a point in one `unit` of time."""
        inner, outer = weights["inner.weight"], unit * weights["outer.weight"].T
        time, drift = unit * weights["time"], unit * weights["outer.bias"]
        return cls(inner.T, weights["inner.bias"], time, outer, drift, (inner * outer).sum(axis=1))

    def shift(self, time: Values) -> Values:
        """What the hidden units are given at this `time`, besides the point."""
        return self.bias + time * self.time

    def at(self, shift: Values, points: Values) -> tuple[Values, Values]:
        """The velocity (batch, dim) at the `points`, and the hidden units there."""
        hidden = library_of(points).tanh(points @ self.inner + shift)
        return hidden @ self.outer + self.drift, hidden

    def divergence(self, hidden: Values) -> Values:
        """The exact Euclidean divergence where the units have these `hidden` values."""
        return (1 - hidden * hidden) @ self.loops


@dataclass(frozen=True)
class Flow:
    """Successive ODEs that carry a data point to a standard normal latent.

    The solver is RK4 on a fixed grid: an adaptive one shares its step size across the batch, so that one caller's text
    would change another's score. The steps are taken here so that they can be retraced for the gradient.

    Each of the `fields` counts time in steps. `times` and `weights` are those of all stages of all its steps.
    """

    fields: Sequence[Velocity]
    times: Values
    weights: Values

    @classmethod
    def of(cls, weights: Named, blocks: int, steps: int) -> Self:
        """The flow with these `weights`, of so many `blocks` that each take so many `steps`."""
        fields = [Velocity.of(within(weights, f"fields.{block}"), 1 / steps) for block in range(blocks)]
        stages = [step + time for step in range(steps) for time in _TIMES], _WEIGHTS * steps
        times, shares = like(stages, fields[0].bias)
        return cls(fields, times[:, None], shares)

    def log_density(self, points: Values) -> Values:
        """The log-density (batch,) at the `points`, against Euclidean volume."""
        return self._forward(points)[0]

    def with_gradient(self, points: Values) -> tuple[Values, Values]:
        """The log-density at the `points`, and its gradient (batch, dim) in them."""
        log_density, latents, trace = self._forward(points)
        gradient = -latents
        for field, hidden in zip(self.fields[::-1], trace[::-1], strict=True):
            slopes = 1 - hidden * hidden
            on_divergence = -2 * self.weights[:, None, None] * field.loops * hidden
            stages = list(zip(slopes, on_divergence, strict=True))
            while stages:
                gradient = _step_back(field, gradient, stages)
        return log_density, gradient

    def _forward(self, points: Values) -> tuple[Values, Values, list[Values]]:
        """The log-density, the latents, and each field's hidden units: (stages, batch, hidden)."""
        log_determinant, trace = 0, []
        for field in self.fields:
            shifts, units = field.shift(self.times), list[Values]()
            for first in range(0, len(shifts), 4):
                k1, hidden1 = field.at(shifts[first], points)
                k2, hidden2 = field.at(shifts[first + 1], points + (third := k1 / 3))
                k3, hidden3 = field.at(shifts[first + 2], points + k2 - third)
                k4, hidden4 = field.at(shifts[first + 3], points + k1 - k2 + k3)
                points = points + (k1 + 3 * (k2 + k3) + k4) / 8
                units += hidden1, hidden2, hidden3, hidden4
            trace.append(library_of(points).concatenate(units).reshape(len(units), *units[0].shape))
            log_determinant += self.weights @ field.divergence(trace[-1])
        return log_determinant + normal_log_density(points), points, trace


def _step_back(field: Velocity, gradient: Values, stages: list[tuple[Values, Values]]) -> Values:
    """From the `gradient` at the end of a step to that at its start. It takes the last four `stages` off their list."""
    inner, outer = field.inner.T, field.outer.T

    def through_stage(on_velocity: Values) -> Values:
        slopes, on_divergence = stages.pop()
        return (on_velocity @ outer + on_divergence) * slopes @ inner

    eighth, three_eighths = gradient / 8, gradient * (3 / 8)
    g4 = through_stage(eighth)
    g3 = through_stage(three_eighths + g4)
    g2 = through_stage(three_eighths + g3 - g4)
    g1 = through_stage(eighth + g4 + (g2 - g3) / 3)
    return gradient + g1 + g2 + g3 + g4


def normal_log_density(latents: Values) -> Values:
    return -(latents * latents + math.log(2 * math.pi)).sum(axis=1) / 2
