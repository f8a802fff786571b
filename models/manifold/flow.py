"""The continuous normalizing flow (MC²F Eq. 2-4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mc2f.models.manifold.libraries import Library, Values, in_library, library_of

# Kutta's 3/8 rule, which is torchdiffeq's `rk4`: the time and the weight of each stage of a step.
_TIMES = (0, 1 / 3, 2 / 3, 1)
_WEIGHTS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)


@dataclass(frozen=True)
class Velocity:
    """A vector field's formulas. `loops` is each hidden unit's share of the divergence at its steepest."""

    inner: Values
    bias: Values
    time: Values
    outer: Values
    drift: Values
    loops: Values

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

    def dynamics(self, time: Tensor, state: Tensor) -> Tensor:
        """The ODE of a point with its log-determinant in a last column."""
        velocity, hidden = self.at(self.shift(time), state[:, :-1])
        return torch.cat([velocity, self.divergence(hidden)[:, None]], dim=1)


class Field(nn.Module):
    """The weights of a time-varying vector field with one hidden layer, for which the divergence has a closed form."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.inner = nn.Linear(dim, hidden)
        self.time = nn.Parameter(torch.randn(hidden) / 2)
        self.outer = nn.Linear(hidden, dim)
        nn.init.zeros_(self.outer.weight)
        nn.init.zeros_(self.outer.bias)

    def velocity(self, library: Library = torch, unit: float = 1.0) -> Velocity:
        """The field in this `library`, as the distance that it moves a point in one `unit` of time."""
        weights = self.inner.weight, self.inner.bias, self.time, self.outer.weight, self.outer.bias
        inner, bias, time, outer, drift = in_library(library, *weights)
        outer = unit * outer.T
        return Velocity(inner.T, bias, unit * time, outer, unit * drift, (inner * outer).sum(axis=1))


class Flow(nn.Module):
    """Successive ODEs that carry a data point to a standard normal latent.

    The solver is RK4 on a fixed grid: an adaptive one shares its step size across the batch, so that one caller's text
    would change another's score.
    """

    def __init__(self, dim: int, hidden: int, blocks: int, steps: int) -> None:
        super().__init__()
        self.fields: Sequence[Field] = nn.ModuleList(Field(dim, hidden) for _ in range(blocks))  # type: ignore[assignment]
        self.steps = steps

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The latent (batch, dim) of each of the `points`, and its log-density against Euclidean volume (batch,)."""
        from torchdiffeq import odeint  # it loads SciPy, for which a server has no use

        state = nn.functional.pad(points, (0, 1))
        grid = torch.linspace(0, 1, self.steps + 1, dtype=points.dtype, device=points.device)
        for field in self.fields:
            state = odeint(field.velocity().dynamics, state, grid, method="rk4")[-1]
        return state[:, :-1], state[:, -1] + _normal_log_density(state[:, :-1])

    def log_density(self, points: Tensor) -> Tensor:
        return self.forward(points)[1]

    def density(self, library: Library) -> "Density":
        """The log-density and its gradient, in this `library`."""
        fields = [field.velocity(library, 1 / self.steps) for field in self.fields]
        stages = [step + time for step in range(self.steps) for time in _TIMES], _WEIGHTS * self.steps
        times, weights = library.asarray(stages, dtype=fields[0].bias.dtype, device=fields[0].bias.device)
        return Density(fields, times[:, None], weights)


@dataclass(frozen=True)
class Density:
    """A flow's RK4 steps, taken here and not by torchdiffeq, so that they can be retraced for the gradient.

    Each of the `fields` counts time in steps. `times` and `weights` are those of all stages of all its steps.
    """

    fields: Sequence[Velocity]
    times: Values
    weights: Values

    def __call__(self, points: Values) -> Values:
        """The log-density (batch,) at the `points`."""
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
        return log_determinant + _normal_log_density(points), points, trace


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


def _normal_log_density(latents: Values) -> Values:
    return -(latents * latents + math.log(2 * math.pi)).sum(axis=1) / 2
