"""A trained flow's log-density and its gradient in NumPy. On a CPU, torch spends ten times as long on dispatch."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mc2f.common.arrays import Array
from mc2f.models.manifold.flow import Field, Flow

# Kutta's 3/8 rule, which is torchdiffeq's `rk4`: each stage's time, its mix of earlier stages, and its weight.
_STAGES = ((0, (), 1 / 8), (1 / 3, (1 / 3,), 3 / 8), (2 / 3, (-1 / 3, 1), 3 / 8), (1, (1, -1, 1), 1 / 8))


@dataclass(frozen=True)
class _Block:
    inner: Array
    outer: Array
    bias: Array
    time: Array
    drift: Array
    loops: Array

    @classmethod
    def of(cls, field: Field) -> Self:
        weights = field.inner.weight.T, field.outer.weight.T, field.inner.bias, field.time, field.outer.bias
        inner, outer, *rest = (np.ascontiguousarray(weight.detach().numpy()) for weight in weights)
        return cls(inner, outer, rest[0], rest[1], rest[2], (inner.T * outer).sum(axis=1))

    def step(self, points: Array, start: float, size: float) -> tuple[Array, Array, list[Array]]:
        """The new points, the change of log-determinant, and each stage's hidden units."""
        moves: list[Array] = []
        hiddens = []
        for offset, mix, _ in _STAGES:
            at = sum((share * move for share, move in zip(mix, moves, strict=True)), points)
            hiddens.append(np.tanh(at @ self.inner + (self.bias + (start + offset * size) * self.time)))
            moves.append(size * (hiddens[-1] @ self.outer + self.drift))
        weights = [weight for *_, weight in _STAGES]
        squares = np.einsum("s,sbh->bh", weights, np.square(hiddens))
        return points + np.einsum("s,sbd->bd", weights, moves), size * (1 - squares) @ self.loops, hiddens

    def step_back(self, slope: Array, hiddens: list[Array], size: float) -> Array:
        """From the log-density's gradient at a step's end to that at its start."""
        on_moves = [weight * slope for *_, weight in _STAGES]
        for stage in reversed(range(len(_STAGES))):
            (_, mix, weight), hidden = _STAGES[stage], hiddens[stage]
            on_hidden = size * (on_moves[stage] @ self.outer.T - 2 * weight * self.loops * hidden)
            on_point = (on_hidden * (1 - hidden * hidden)) @ self.inner.T
            slope = slope + on_point
            for earlier, share in enumerate(mix):
                on_moves[earlier] += share * on_point
        return slope


class UnrolledDensity(torch.autograd.Function):
    """`flow.log_density(points)`, differentiable once and in the points alone."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(context: Any, points: Tensor, flow: Flow) -> Tensor:
        state, total, size = points.detach().numpy(), np.zeros(len(points)), 1 / flow.steps
        tape = []
        for block in (_Block.of(field) for field in flow.fields if isinstance(field, Field)):
            for step in range(flow.steps):
                state, change, hiddens = block.step(state, step * size, size)
                total += change
                tape.append((block, hiddens))
        context.tape, context.latents, context.size = tape, state, size
        return torch.from_numpy(total - (state * state + math.log(2 * math.pi)).sum(axis=1) / 2)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        slope = -context.latents
        for block, hiddens in reversed(context.tape):
            slope = block.step_back(slope, hiddens, context.size)
        return gradients[0][:, None] * torch.from_numpy(slope), None
