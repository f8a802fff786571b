"""The SR-CNF's weights as torch trains them, and the flow as torchdiffeq integrates it."""

from functools import partial

import torch
from torch import Tensor, nn
from torchdiffeq import odeint

from mc2f.common.arrays import to_numpy
from mc2f.models.manifold.flow import Velocity, normal_log_density
from mc2f.models.manifold.space import Space
from mc2f.models.manifold.srcnf import Dimensions, Manifold


class _Field(nn.Module):
    """It starts at rest, so that a new flow is the identity."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.inner = nn.Linear(dim, hidden)
        self.time = nn.Parameter(torch.randn(hidden) / 2)
        self.outer = nn.Linear(hidden, dim)
        nn.init.zeros_(self.outer.weight)
        nn.init.zeros_(self.outer.bias)


class TrainableFlow(nn.Module):
    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.fields = nn.ModuleList(
            _Field(dimensions.dim, dimensions.flow_hidden) for _ in range(dimensions.flow_blocks)
        )
        self._steps = dimensions.flow_steps

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The latent (batch, dim) of each of the `points`, and its log-density against Euclidean volume (batch,)."""
        state = nn.functional.pad(points, (0, 1))
        grid = torch.linspace(0, 1, self._steps + 1, dtype=points.dtype, device=points.device)
        for field in self.fields:
            velocity = Velocity.of(field.state_dict(keep_vars=True))
            state = odeint(partial(dynamics, velocity), state, grid, method="rk4")[-1]
        return state[:, :-1], state[:, -1] + normal_log_density(state[:, :-1])


def dynamics(field: Velocity, time: Tensor, state: Tensor) -> Tensor:
    """The ODE of a point in a `field` at a `time`. The `state` has its log-determinant in a last column."""
    velocity, hidden = field.at(field.shift(time), state[:, :-1])
    return torch.cat([velocity, field.divergence(hidden)[:, None]], dim=1)


class TrainableMetric(nn.Module):
    """It starts as the Euclidean metric."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        dim, experts, hidden = dimensions.dim, dimensions.experts, dimensions.expert_hidden
        self.gate = nn.Linear(dim, experts)
        self.input_weight = nn.Parameter(torch.randn(experts, dim, hidden) / dim**0.5)
        self.input_bias = nn.Parameter(torch.zeros(experts, hidden))
        self.output_weight = nn.Parameter(torch.zeros(experts, hidden, dim * (dim + 1) // 2))
        self.output_bias = nn.Parameter(torch.zeros(experts, dim * (dim + 1) // 2))

    @torch.no_grad()
    def start_from(self, centres: Tensor, covariances: Tensor) -> None:
        """Give each expert one cluster: the gate prefers the nearest centre, and G is its inverse covariance."""
        self.gate.weight.copy_(centres)
        self.gate.bias.copy_(-centres.square().sum(dim=1) / 2)
        factors = torch.linalg.cholesky(torch.linalg.inv(covariances))
        rows, columns = torch.tril_indices(centres.shape[1], centres.shape[1], offset=-1)
        self.output_bias.copy_(torch.cat([factors.diagonal(dim1=1, dim2=2).log(), factors[:, rows, columns]], dim=1))


class TrainableManifold(nn.Module):
    """An untrained SR-CNF of these `dimensions`, on the leading subspace of the `clean` features."""

    def __init__(self, dimensions: Dimensions, clean: Tensor) -> None:
        super().__init__()
        self.dimensions = dimensions
        self.space, self.flow, self.metric = nn.Module(), TrainableFlow(dimensions), TrainableMetric(dimensions)
        for name, values in vars(Space.fit(to_numpy(clean), dimensions.dim)).items():
            self.space.register_buffer(name, torch.from_numpy(values))
        self.to(clean)

    def live(self) -> Manifold:
        """It as it is now, for a gradient that is to reach its weights."""
        return Manifold(self.dimensions, self.state_dict(keep_vars=True))

    def frozen(self) -> Manifold:
        """A copy in NumPy and float64."""
        return Manifold(self.dimensions, {name: to_numpy(value) for name, value in self.state_dict().items()})
