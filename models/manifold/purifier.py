"""The geodesic purifier (MC²F Eq. 5): the shortest path, under the metric, to where the density passes a threshold.

It minimises  energy(path) + penalty * (threshold + margin - log p(end))²  over waypoints with a fixed start and a free
end. All rows solve as one batch, which each leaves once it is done, and none reads another's numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from mc2f.models.manifold.metric import Metric, UnrolledMetric
from mc2f.models.manifold.unrolled import UnrolledFlow


def path_energy(path: Tensor, metric: Metric) -> Tensor:
    """Energy of each path: (batch, waypoints, dim) -> (batch,)."""
    segments = _squared_segments(path, metric)
    return segments.shape[1] * segments.sum(dim=1)


def path_length(path: Tensor, metric: Metric) -> Tensor:
    return _squared_segments(path, metric).sqrt().sum(dim=1)


def _squared_segments(path: Tensor, metric: Metric) -> Tensor:
    steps = path.diff(dim=1)
    return metric.squared_norm(steps, at=path[:, :-1] + steps / 2)


def _per_row(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(dim=(1, 2))


@dataclass(frozen=True)
class Paths:
    """Paths (batch, waypoints, dim) with their energy, the log-density at their ends, and the gradients of both."""

    points: Tensor
    energy: Tensor
    log_density: Tensor
    energy_gradient: Tensor
    density_gradient: Tensor

    def where(self, rows: Tensor, other: Self) -> Self:
        """These paths in the chosen rows, the other's elsewhere."""
        return _map_fields(lambda mine, theirs: torch.where(_per_row(rows, mine), mine, theirs), self, other)


@dataclass(frozen=True)
class State:
    paths: Paths
    threshold: Tensor
    inverse_metric: Tensor
    penalty: Tensor
    rate: Tensor
    done: Tensor

    @property
    def converged(self) -> Tensor:
        return self.paths.log_density >= self.threshold

    def select(self, rows: Tensor) -> Self:
        return _map_fields(lambda values: values[rows], self)


Batch = TypeVar("Batch", bound=Paths | State)


def _map_fields(combine: Callable[..., Tensor], *batches: Batch) -> Batch:
    """The batch in which each tensor is `combine` of that tensor in each of the `batches`."""
    columns = zip(*(vars(batch).values() for batch in batches), strict=True)
    fields: list[Any] = [
        _map_fields(combine, *each) if isinstance(each[0], Paths) else combine(*each) for each in columns
    ]
    return type(batches[0])(*fields)


@dataclass(frozen=True)
class Purifier:
    """`margin` is how far past the threshold it aims, since a soft penalty stops short. A row is done once it is past
    the threshold and a full step promises less than `tolerance` of its energy. `steps` caps the work, which an attacker
    can force. With gradients enabled the steps are unrolled, so that a loss on the result trains flow and metric.
    """

    log_density: Callable[[Tensor], Tensor]
    metric: Metric
    segments: int = 4
    steps: int = 24
    margin: float = 0.5
    penalty: float = 8.0
    tolerance: float = 0.05

    def solve(self, starts: Tensor, threshold: Tensor) -> State:
        """Purify (batch, dim) points, each against its own threshold. A point that passes already stays put."""
        state, rows = self.begin(starts, threshold), torch.arange(len(starts), device=starts.device)
        left: list[State] = []
        places: list[Tensor] = []
        for _ in range(self.steps):
            if state.done.all():
                break
            if state.done.any():
                left.append(state.select(state.done))
                places.append(rows[state.done])
                state, rows = state.select(~state.done), rows[~state.done]
            state = self.step(state)
        order = torch.cat([*places, rows]).argsort()
        return _map_fields(lambda *parts: torch.cat(parts)[order], *left, state)

    def begin(self, starts: Tensor, threshold: Tensor) -> State:
        paths = self._measure(starts[:, None].expand(-1, self.segments + 1, -1))
        ones = torch.ones_like(paths.energy)
        inverse_metric = torch.linalg.inv(self.metric.matrix(starts))
        return State(paths, threshold, inverse_metric, self.penalty * ones, ones, paths.log_density >= threshold)

    def step(self, state: State) -> State:
        """Try one step in every row: keep it where it lowers the objective, and shorten the next where it does not."""
        direction, promise = self._descent(state)
        settled = promise <= self.tolerance * state.paths.energy
        done = state.done | (settled & state.converged)
        trial = self._measure(state.paths.points + _per_row(state.rate, direction) * direction)
        better = (self._objective(trial, state) < self._objective(state.paths, state)) & ~done
        return replace(
            state,
            paths=trial.where(better, state.paths),
            penalty=torch.where(settled & ~state.converged, 4 * state.penalty, state.penalty),
            rate=torch.where(better, (1.5 * state.rate).clamp(max=1), state.rate / 2),
            done=done,
        )

    def _shortfall(self, paths: Paths, state: State) -> Tensor:
        return state.threshold + self.margin - paths.log_density

    def _objective(self, paths: Paths, state: State) -> Tensor:
        return paths.energy + state.penalty * self._shortfall(paths, state).square()

    def _descent(self, state: State) -> tuple[Tensor, Tensor]:
        """A damped Newton step, and the fall of the objective that it promises.

        The penalty adds a rank-one term to the Hessian, which the Sherman-Morrison formula inverts.
        """
        paths, stiffness = state.paths, 2 * state.penalty
        uphill, force = paths.density_gradient, stiffness * self._shortfall(paths, state)
        gradient = paths.energy_gradient - _per_row(force, uphill) * uphill
        plain, pull = self._precondition(torch.stack([gradient, uphill]), force.abs() / state.rate, state)
        correction = stiffness * _dot(uphill, plain) / (1 + stiffness * _dot(uphill, pull))
        direction = _per_row(correction, pull) * pull - plain
        return direction, -_dot(gradient, direction) / 2

    def _precondition(self, gradients: Tensor, curvature: Tensor, state: State) -> Tensor:
        """Apply the inverse Hessian that the objective would have under the start's metric and a Gaussian density.

        Across waypoints the energy's is min(i, j), whose zero first row also holds the start in place. Without the
        density's `curvature` at the end, a step would run far along the directions that the metric makes cheap.
        """
        places = torch.arange(self.segments + 1).to(gradients)
        free = torch.minimum(places[:, None], places) @ gradients @ state.inverse_metric / (2 * self.segments)
        spring = _per_row(curvature, state.inverse_metric) * state.inverse_metric / 2
        held = torch.linalg.solve(
            spring + torch.eye(spring.shape[1]).to(spring), free[..., -1:, :] @ spring, left=False
        )
        preconditioned: Tensor = free - places[:, None] / self.segments * held
        return preconditioned

    def _measure(self, points: Tensor) -> Paths:
        unrolled = torch.is_grad_enabled()
        with torch.enable_grad():
            live = points.clone() if points.requires_grad and unrolled else points.detach().clone().requires_grad_()
            values = path_energy(live, self.metric), self.log_density(live[:, -1])
            gradients = [torch.autograd.grad(value.sum(), live, create_graph=unrolled)[0] for value in values]
        return Paths(points, *(value if unrolled else value.detach() for value in values), *gradients)


@dataclass(frozen=True)
class FrozenPurifier(Purifier):
    """The same purifier for a trained manifold. Unless a path is to be differentiated, it needs no autograd."""

    unrolled: tuple[UnrolledFlow, UnrolledMetric] = field(kw_only=True)

    @np.errstate(all="ignore")
    def _measure(self, points: Tensor) -> Paths:
        if points.requires_grad and torch.is_grad_enabled():
            return super()._measure(points)
        (flow, metric), path = self.unrolled, points.detach().numpy()
        steps = np.diff(path, axis=1)
        flat = (values.reshape(-1, path.shape[2]) for values in (steps, path[:, :-1] + steps / 2))
        squares, on_steps, on_middles = (
            self.segments * values.reshape(len(path), self.segments, -1) for values in metric.squared_norm(*flat)
        )
        energy_gradient, density_gradient = np.zeros(path.shape, path.dtype), np.zeros(path.shape, path.dtype)
        energy_gradient[:, 1:] += on_middles / 2 + on_steps
        energy_gradient[:, :-1] += on_middles / 2 - on_steps
        log_density, trace = flow.forward(path[:, -1])
        density_gradient[:, -1] = flow.gradient(trace)
        measures = squares.sum(axis=(1, 2)), log_density, energy_gradient, density_gradient
        return Paths(points, *map(torch.from_numpy, measures))
