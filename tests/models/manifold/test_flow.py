import math
from functools import partial

import numpy as np
import pytest
import torch
from torchdiffeq import odeint

from mc2f.common.arrays import within
from mc2f.models.manifold.flow import Velocity
from mc2f.models.manifold.srcnf import Dimensions
from mc2f.training.defence.trainable_manifold import TrainableFlow, TrainableManifold, dynamics


def shaken(module, spread=0.25):
    """New modules are the identity, which would pass anything."""
    torch.manual_seed(0)
    for weight in module.double().requires_grad_(False).parameters():
        weight += spread * torch.randn_like(weight)
    return module


def flow_of(dim, steps):
    return shaken(TrainableFlow(Dimensions(dim, dim, flow_hidden=16, flow_steps=steps)))


def manifold_of(dimensions, spread=0.25):
    torch.manual_seed(1)
    return shaken(TrainableManifold(dimensions, torch.randn(1000, dimensions.features)), spread)


def motion(field, time, point):
    """A point's velocity, and in a last place its divergence."""
    return dynamics(field, time, torch.nn.functional.pad(point, (0, 1))[None])[0]


def fields_of(manifold):
    weights = {name: torch.as_tensor(value) for name, value in manifold.weights.items()}
    return [Velocity.of(within(weights, f"flow.fields.{block}")) for block in range(manifold.dimensions.flow_blocks)]


def grid():
    axis = torch.linspace(-10, 10, 161, dtype=torch.float64)
    return torch.cartesian_prod(axis, axis), (axis[1] - axis[0]) ** 2


def test_the_density_integrates_to_one():
    points, area = grid()
    density = flow_of(2, 3)(points)[1].exp()
    assert density.sum() * area == pytest.approx(1, abs=1e-3)
    assert (density - torch.exp(-points.square().sum(1) / 2) / (2 * math.pi)).abs().max() > 0.02


def test_the_riemannian_density_integrates_to_one_against_the_metrics_volume():
    """Training keeps the volume near 1, where any power of it would pass. So this metric's varies a hundredfold."""
    manifold, (points, area) = manifold_of(Dimensions(4, dim=2, flow_hidden=16)).live(), grid()
    vars(manifold.metric)["matrix"] = lambda at: (2 + 2.3 * at.tanh()).exp().diag_embed()
    volume = (2 + 2.3 * points.tanh()).mean(dim=1).exp()
    assert (manifold.riemannian_log_density(points).exp() * volume).sum() * area == pytest.approx(1, abs=1e-3)


def test_equation_3_integrated_directly_agrees_with_the_closed_form():
    manifold = manifold_of(Dimensions(6, dim=3, flow_hidden=8, flow_steps=12)).live()
    start = torch.tensor([0.4, -1.0, 0.7], dtype=torch.float64)

    def volume(point):
        return manifold.metric.matrix(point[None])[0].det().sqrt()

    state = torch.nn.functional.pad(start, (0, 1))
    for field in fields_of(manifold):

        def equation(time, state, field=field):
            point = state[:3]
            flux = torch.autograd.functional.jacobian(lambda at: volume(at) * motion(field, time, at)[:-1], point)
            return torch.cat([motion(field, time, point)[:-1], (flux.trace() / volume(point))[None]])

        state = odeint(equation, state, torch.tensor([0.0, 1.0]).double(), method="dopri5", rtol=1e-8, atol=1e-8)[-1]
    base = -(state[:3].square() + math.log(2 * math.pi)).sum() / 2 - volume(state[:3]).log()
    assert manifold.riemannian_log_density(start[None]).item() == pytest.approx((base + state[3]).item(), abs=1e-5)


def test_the_trace_and_the_log_determinant_agree_with_autograd():
    flow, point, time = flow_of(5, 8), torch.randn(5, dtype=torch.float64), torch.tensor(0.3)
    jacobian = torch.autograd.functional.jacobian
    field = Velocity.of(flow.fields[0].state_dict())
    assert motion(field, time, point)[-1].item() == pytest.approx(
        jacobian(lambda at: motion(field, time, at)[:-1], point).trace()
    )
    latent, density = flow(point[None])
    expected = (
        jacobian(lambda at: flow(at[None])[0][0], point).logdet() - (latent.square() + math.log(2 * math.pi)).sum() / 2
    )
    assert density.item() == pytest.approx(expected.item(), abs=1e-4)


def test_the_solver_agrees_with_dopri5_on_a_trained_flow(defender):
    manifold = defender.signals.manifold
    torch.manual_seed(0)
    points = torch.randn(32, manifold.dimensions.dim, dtype=torch.float64)
    state = torch.nn.functional.pad(points, (0, 1))
    for field in fields_of(manifold):
        state = odeint(
            partial(dynamics, field), state, torch.tensor([0.0, 1.0]).double(), method="dopri5", rtol=1e-9, atol=1e-9
        )[-1]
    expected = state[:, -1] - (state[:, :-1].square() + math.log(2 * math.pi)).sum(1) / 2
    assert (
        (torch.from_numpy(manifold.flow.log_density(points.numpy())) - expected).abs() / expected.abs()
    ).median() < 0.01


@pytest.mark.parametrize("library", [torch, np])
def test_the_density_and_its_gradient_equal_those_of_torchdiffeq_and_autograd(library):
    trainable, points = manifold_of(Dimensions(10, dim=5)), torch.randn(7, 5, dtype=torch.float64, requires_grad=True)
    right, manifold = trainable.flow(points)[1], trainable.live() if library is torch else trainable.frozen()
    found = manifold.flow.with_gradient(library.asarray(points.detach()))
    torch.testing.assert_close([*map(torch.as_tensor, found)], [right, *torch.autograd.grad(right.sum(), points)])


def test_purifying_gives_the_same_with_and_without_gradients_and_spoils_no_other_row():
    trainable = manifold_of(Dimensions(10, dim=5), spread=0.1)
    features, threshold = 2 * torch.randn(40, 10, dtype=torch.float64), torch.full((40,), -9.0, dtype=torch.float64)
    plain = trainable.frozen().purify(features.numpy(), threshold.numpy())
    assert plain.converged.all()
    assert 10 < (plain.length > 0).sum() < 40
    spoiling = np.vstack([features[:-2], np.full(10, np.nan), np.full(10, 1e200)])
    spoilt = trainable.frozen().purify(spoiling, threshold.numpy())
    torch.testing.assert_close(spoilt.features[:-2], plain.features[:-2])
    assert not spoilt.converged[-2:].any()
    live = trainable.live().purify(features.requires_grad_(), threshold)
    torch.testing.assert_close(vars(live), {name: torch.from_numpy(value) for name, value in vars(plain).items()})
    assert torch.autograd.grad(live.features.sum(), features)[0].isfinite().all()


def test_the_metric_is_positive_definite_and_its_norm_and_gradients_follow_from_its_matrix():
    metric = manifold_of(Dimensions(10, dim=5)).live().metric
    at, vectors = (torch.randn(12, 5, dtype=torch.float64, requires_grad=True) for _ in range(2))
    matrices = metric.matrix(at)
    assert torch.linalg.eigvalsh(matrices).min() > 0
    assert not torch.allclose(matrices[0], matrices[1])
    right = torch.einsum("bi,bij,bj->b", vectors, matrices, vectors)
    found = metric.squared_norm(vectors, at)
    torch.testing.assert_close(found, (right, *torch.autograd.grad(right.sum(), (vectors, at))))
