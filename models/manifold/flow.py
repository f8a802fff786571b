"""The continuous normalizing flow (MC²F Eq. 2-4)."""

import math

import torch
from torch import Tensor, nn


class Field(nn.Module):
    """A time-varying vector field with one hidden layer, for which the divergence has a closed form."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.inner = nn.Linear(dim, hidden)
        self.time = nn.Parameter(torch.randn(hidden) / 2)
        self.outer = nn.Linear(hidden, dim)
        nn.init.zeros_(self.outer.weight)
        nn.init.zeros_(self.outer.bias)

    def forward(self, time: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """The velocity (batch, dim) and its exact Euclidean divergence (batch,)."""
        hidden = torch.tanh(self.inner(points) + time * self.time)
        loops = (self.inner.weight * self.outer.weight.T).sum(dim=1)
        return self.outer(hidden), (1 - hidden.square()) @ loops

    def dynamics(self, time: Tensor, state: Tensor) -> Tensor:
        """The ODE of a point with its log-determinant in a last column."""
        velocity, divergence = self(time, state[:, :-1])
        return torch.cat([velocity, divergence[:, None]], dim=1)


class Flow(nn.Module):
    """Successive ODEs that carry a data point to a standard normal latent.

    The solver is RK4 on a fixed grid: an adaptive one shares its step size across the batch, so that one caller's text
    would change another's score.
    """

    def __init__(self, dim: int, hidden: int, blocks: int, steps: int) -> None:
        super().__init__()
        self.fields = nn.ModuleList(Field(dim, hidden) for _ in range(blocks))
        self.steps = steps

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Each point's latent (batch, dim) and its log-density against Euclidean volume (batch,)."""
        from torchdiffeq import odeint  # it loads SciPy, for which a server on a CPU has no use

        state = nn.functional.pad(points, (0, 1))
        grid = torch.linspace(0, 1, self.steps + 1, dtype=points.dtype, device=points.device)
        for field in self.fields:
            state = odeint(field.dynamics, state, grid, method="rk4")[-1]
        latents, log_determinant = state[:, :-1], state[:, -1]
        return latents, log_determinant - (latents.square() + math.log(2 * math.pi)).sum(dim=1) / 2

    def log_density(self, points: Tensor) -> Tensor:
        return self.forward(points)[1]
