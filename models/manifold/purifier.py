"""The geodesic purifier (MC²F Eq. 5): the shortest path, under the metric, to where the density passes a threshold.

It minimises the path's energy over waypoints with a fixed start and a free end, whose log-density must reach the
threshold. Each step solves that problem exactly for quadratic models of the energy and the log-density (sequential
quadratic programming). All rows solve as one batch, which each leaves once it is done. None reads another's numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

from mc2f.common.arrays import Values, library_of

# For the first guess of the log-density's curvature. A standard normal's is 1; a fitted flow is more sharply peaked.
_LEAST_CURVATURE = 10.0
_STIFFENING = 5.0  # how fast the price rises while the threshold is out of reach
_TINY = 1e-12


class Metric(Protocol):
    def matrix(self, at: Values) -> Values:
        """G `at` each point: (batch, dim) -> (batch, dim, dim)."""

    def squared_norm(self, vectors: Values, at: Values) -> tuple[Values, Values, Values]:
        """vᵀGv of (batch, dim) `vectors`, and its gradients in them and in the points that they are `at`."""


@dataclass(frozen=True)
class State:
    """Each row's path so far, and what the solver knows about it."""

    points: Values  # (batch, waypoints, dim)
    squares: Values  # each segment's squared length
    energy_gradient: Values  # in the waypoints after the start
    log_density: Values  # at the end
    density_gradient: Values
    threshold: Values
    metric: Values  # G at the start, which stands in for the energy's Hessian
    inverse_metric: Values
    curvature: Values  # an estimate of the log-density's negative Hessian
    price: Values  # the energy that one more nat at the end costs: the Lagrange multiplier
    direction: Values  # the next step
    rate: Values  # the share of that step to take
    done: Values

    @property
    def converged(self) -> Values:
        return self.log_density >= self.threshold

    @property
    def energy(self) -> Values:
        return self.squares.shape[1] * self.squares.sum(axis=1)

    @property
    def length(self) -> Values:
        return (self.squares**0.5).sum(axis=1)

    def select(self, rows: Values) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Purifier:
    """`density` gives the log-density of points and its gradient. Everything is in one library, torch or NumPy.

    It aims `margin` nats past the threshold, since its model of the density is never exact. A row is done once it is
    past the threshold and a step would change its energy by less than the share `tolerance`. `steps` caps the work,
    which an attacker can force. In torch the steps are differentiable, so a loss on the result trains flow and metric.
    """

    density: Callable[[Values], tuple[Values, Values]]
    metric: Metric
    segments: int = 4
    steps: int = 12
    margin: float = 0.5
    tolerance: float = 0.2

    def solve(self, starts: Values, threshold: Values) -> State:
        """Purify (batch, dim) `starts`, each against its own `threshold`. A point that passes already stays put."""
        library = library_of(starts)
        state, rows = self.begin(starts, threshold), library.arange(len(starts), device=starts.device)
        finished, places = [], []
        for _ in range(self.steps):
            if state.done.all():
                break
            if state.done.any():
                finished.append(state.select(state.done))
                places.append(rows[state.done])
                state, rows = state.select(~state.done), rows[~state.done]
            state = self.step(state)
        columns = zip(*(vars(part).values() for part in (*finished, state)), strict=True)
        return State(*map(library.concatenate, columns)).select(library.concatenate([*places, rows]).argsort())

    def begin(self, starts: Values, threshold: Values) -> State:
        """Paths of no length at the `starts`."""
        library, (log_density, gradient), metric = library_of(starts), self.density(starts), self.metric.matrix(starts)
        points, inverse = library.stack([starts] * (self.segments + 1), 1), library.linalg.inv(metric)
        nothing = library.zeros_like(points[:, 1:])
        identity = library.eye(starts.shape[1], dtype=starts.dtype, device=starts.device)
        shortfall = (threshold - log_density).clip(min=0) + self.margin
        # Under a normal density, the squared slope is about the curvature times the dimension.
        sharpness = (_dot(gradient, gradient) / (2 * starts.shape[1])).clip(min=_LEAST_CURVATURE)
        state = State(
            points=points,
            squares=nothing[..., 0],
            energy_gradient=nothing,
            log_density=log_density,
            density_gradient=gradient,
            threshold=threshold,
            metric=metric,
            inverse_metric=inverse,
            curvature=sharpness[:, None, None] * identity,
            price=2 * shortfall / (_dot(gradient, _apply(inverse, gradient)) + _TINY),
            direction=nothing,
            rate=library.ones_like(log_density),
            done=log_density >= threshold,
        )
        return self._with_direction(state)

    def step(self, state: State) -> State:
        """Try the next step in every row. Keep it where it is better, and try a shorter one next where it is not."""
        library, move = library_of(state.points), state.rate[:, None, None] * state.direction
        trial = self._measure(library.concatenate([state.points[:, :1], state.points[:, 1:] + move], 1))
        tried = replace(state, **trial)
        # A path that has passed the threshold never falls back, so the cap on the steps cannot undo a success.
        better = (self._cost(tried) < self._cost(state)) & (tried.converged | ~state.converged)
        kept = {name: _where(better, values, getattr(state, name)) for name, values in trial.items()}
        curvature = _updated(state.curvature, move[:, -1], state.density_gradient - tried.density_gradient)
        rate = library.where(better, (1.5 * state.rate).clip(max=1), state.rate / 2)
        state = self._with_direction(replace(state, **kept, curvature=curvature, rate=rate))
        change = abs(_dot(state.energy_gradient, state.direction).sum(axis=1))
        return replace(state, done=state.converged & (change <= self.tolerance * state.energy))

    def _measure(self, points: Values) -> dict[str, Values]:
        """The fields of a `State` that depend on the waypoints alone."""
        steps = points[:, 1:] - points[:, :-1]
        flat = (values.reshape(-1, steps.shape[2]) for values in (steps, points[:, :-1] + steps / 2))
        squares, on_steps, on_middles = (
            values.reshape(*steps.shape[:2], -1) for values in self.metric.squared_norm(*flat)
        )
        # A waypoint ends one segment and, unless it is the last, starts the next.
        as_end, as_start = on_middles / 2 + on_steps, on_middles / 2 - on_steps
        gradient = library_of(points).concatenate([as_end[:, :-1] + as_start[:, 1:], as_end[:, -1:]], 1)
        log_density, density_gradient = self.density(points[:, -1])
        return {
            "points": points,
            "squares": squares[..., 0],
            "energy_gradient": self.segments * gradient,
            "log_density": log_density,
            "density_gradient": density_gradient,
        }

    def _shortfall(self, state: State) -> Values:
        return state.threshold + self.margin - state.log_density

    def _cost(self, state: State) -> Values:
        """The energy, and for each missing nat more than it would cost to gain."""
        return state.energy + 2 * state.price * self._shortfall(state).clip(min=0)

    def _with_direction(self, state: State) -> State:
        """The step that minimises the model of the energy, and brings the model of the log-density to its aim."""
        library, slope = library_of(state.points), state.density_gradient
        places = library.arange(1, self.segments + 1, dtype=slope.dtype, device=slope.device)[:, None]
        # Newton's step on the energy alone. Across waypoints, the inverse of its Hessian is min(i, j).
        free = library.minimum(places, places.T) @ state.energy_gradient @ state.inverse_metric / (-2 * self.segments)
        # The end moves by `back + price * uphill`, which makes its modelled log-density a quadratic in the price.
        hessian = 2 * state.metric + state.price[:, None, None] * state.curvature
        moves = library.linalg.solve(hessian, library.stack([2 * _apply(state.metric, free[:, -1]), slope], 2))
        gains, bends = (slope[:, None] @ moves)[:, 0], moves.mT @ state.curvature @ moves
        missing = self._shortfall(state) - gains[:, 0] + bends[:, 0, 0] / 2
        price, reaches = _smaller_root(bends[:, 1, 1] / 2, gains[:, 1] - bends[:, 0, 1], missing)
        end = moves[..., 0] + price[:, None] * moves[..., 1]
        direction = free + places / self.segments * (end - free[:, -1])[:, None]
        # Where even the model falls short, the next step must be willing to go in costlier directions.
        price = library.where(reaches, library.maximum(price, state.price / 4), _STIFFENING * state.price)
        return replace(state, direction=direction, price=price)


def _smaller_root(bend: Values, gain: Values, missing: Values) -> tuple[Values, Values]:
    """The least x at which gain * x - bend * x² makes up what is `missing` or comes nearest, and which of the two."""
    discriminant = gain * gain - 4 * bend * missing
    root = 2 * missing / (gain + (abs(discriminant) + _TINY**2) ** 0.5)
    return _where(discriminant > 0, root, gain / (2 * bend + _TINY)), discriminant > 0


def _updated(curvature: Values, move: Values, change: Values) -> Values:
    """BFGS's update for a `change` of the gradient over a `move`. Powell's damping keeps it positive definite."""
    expected = _apply(curvature, move)
    assumed, seen = _dot(move, expected)[:, None] + _TINY**2, _dot(move, change)[:, None]
    trust = 0.8 / (1 - seen / assumed).clip(min=0.8)
    change, seen = trust * change + (1 - trust) * expected, trust * seen + (1 - trust) * assumed
    library = library_of(move)
    return curvature + library.stack([change / seen, -expected / assumed], 2) @ library.stack([change, expected], 1)


def _where(rows: Values, chosen: Values, otherwise: Values) -> Values:
    return library_of(rows).where(rows.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


def _apply(matrices: Values, vectors: Values) -> Values:
    return (matrices @ vectors[..., None])[..., 0]


def _dot(left: Values, right: Values) -> Values:
    return (left * right).sum(axis=-1)
