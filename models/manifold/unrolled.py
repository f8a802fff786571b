"""A trained flow's log-density and its gradient in NumPy. On a CPU, torch spends ten times as long on dispatch.

All that is linear in a Runge-Kutta step is multiplied out beforehand. A step's *tape* holds the point and then each
stage's hidden units, so that a stage, and the step's end, is one matrix product of the tape so far.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mc2f.common.arrays import Array
from mc2f.models.manifold.flow import Field, Flow

# Kutta's 3/8 rule, which is torchdiffeq's `rk4`: each stage's time and its mix of earlier stages, and their weights.
_STAGES = ((0, ()), (1 / 3, (1 / 3,)), (2 / 3, (-1 / 3, 1)), (1, (1, -1, 1)))
_WEIGHTS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)


@dataclass(frozen=True)
class _Step:
    """`stages` holds each stage's matrix and bias. `loops` weighs the hidden units in the log-determinant."""

    stages: list[tuple[Array, Array]]
    end: Array
    drift: Array
    loops: Array

    @classmethod
    def all_of(cls, field: Field, steps: int) -> list[Self]:
        weights = field.inner.weight.T, field.outer.weight.T, field.inner.bias, field.time, field.outer.bias
        inner, outer, bias, time, drift = (weight.detach().numpy() for weight in weights)
        size = 1 / steps

        def moved(mix: tuple[float, ...]) -> Array:
            return np.concatenate([np.eye(len(inner), dtype=inner.dtype), *(size * share * outer for share in mix)])

        stages = [(moved(mix) @ inner, bias + size * at * (time + drift @ inner)) for at, mix in _STAGES]
        loops = np.concatenate([size * weight * (inner.T * outer).sum(axis=1) for weight in _WEIGHTS])
        shared = moved(_WEIGHTS), size * drift, loops
        return [
            cls([(matrix, first + step * size * time) for matrix, first in stages], *shared) for step in range(steps)
        ]

    def forward(self, points: Array) -> tuple[Array, Array, Array]:
        """The new points, the change of log-determinant, and the hidden units."""
        dim = points.shape[1]
        tape = np.empty((len(points), len(self.end)), points.dtype)
        tape[:, :dim] = points
        for matrix, bias in self.stages:
            known, width = matrix.shape
            tape[:, known : known + width] = np.tanh(tape[:, :known] @ matrix + bias)
        hidden = tape[:, dim:]
        return tape @ self.end + self.drift, (1 - hidden * hidden) @ self.loops, hidden

    def backward(self, slope: Array, hidden: Array) -> Array:
        """From the log-density's gradient at the step's end to that at its start."""
        dim, on_tape, gates = slope.shape[1], slope @ self.end.T, 1 - hidden * hidden
        on_tape[:, dim:] -= 2 * self.loops * hidden
        for matrix, _ in reversed(self.stages):
            known, width = matrix.shape
            on_stage = on_tape[:, known : known + width] * gates[:, known - dim : known - dim + width]
            on_tape[:, :known] += on_stage @ matrix.T
        return on_tape[:, :dim]


class UnrolledFlow:
    """A `flow` with the weights that it has now."""

    def __init__(self, flow: Flow) -> None:
        fields = (field for field in flow.fields if isinstance(field, Field))
        self._steps = [step for field in fields for step in _Step.all_of(field, flow.steps)]

    @np.errstate(all="ignore")
    def forward(self, points: Array) -> tuple[Array, list[Array]]:
        """The log-density, and the trace that `gradient` needs."""
        total, trace = np.zeros(len(points), points.dtype), []
        for step in self._steps:
            points, change, hidden = step.forward(points)
            total += change
            trace.append(hidden)
        return total - (points * points + math.log(2 * math.pi)).sum(axis=1) / 2, [*trace, points]

    @np.errstate(all="ignore")
    def gradient(self, trace: list[Array]) -> Array:
        slope = -trace[-1]
        for step, hidden in zip(reversed(self._steps), reversed(trace[:-1]), strict=True):
            slope = step.backward(slope, hidden)
        return slope


class UnrolledDensity(torch.autograd.Function):
    """A flow's log-density, differentiable once and in the points alone."""

    @staticmethod
    def forward(context: Any, points: Tensor, flow: UnrolledFlow) -> Tensor:
        context.flow = flow
        density, context.trace = flow.forward(points.detach().numpy())
        return torch.from_numpy(density)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0][:, None] * torch.from_numpy(context.flow.gradient(context.trace)), None
