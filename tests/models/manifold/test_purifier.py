import math
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

from mc2f.models.manifold.purifier import Purifier
from tests import toy


@torch.enable_grad()
def with_gradients(function, *inputs):
    live = [each.clone().requires_grad_() for each in inputs]
    values = function(*live)
    return values.detach(), *torch.autograd.grad(values.sum(), live, materialize_grads=True)


class Given:
    def __init__(self, matrix):
        self.matrix = matrix

    def squared_norm(self, vectors, at):
        return with_gradients(lambda v, at: torch.einsum("bi,bij,bj->b", v, self.matrix(at), v), vectors, at)


def purifier_of(log_density, metric, **settings):
    return Purifier(partial(with_gradients, log_density), metric, **settings)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@torch.no_grad()
def test_under_a_constant_metric_the_path_is_straight_and_leaves_by_the_cheap_direction():
    matrix, normal = tensor([[4.0, 1.0], [1.0, 0.5]]), tensor([1.0, 1.0])
    metric = Given(lambda at: matrix.expand(*at.shape[:-1], 2, 2))
    state = purifier_of(lambda points: points @ normal, metric, steps=300, tolerance=1e-9).solve(
        tensor([[0, 0]]), tensor([3])
    )
    (path,) = state.points
    assert state.converged.all()
    assert torch.cosine_similarity(path[-1], torch.linalg.solve(matrix, normal), dim=0) > 1 - 1e-6
    torch.testing.assert_close(path, torch.linspace(0, 1, 5).double()[:, None] * path[-1], atol=1e-4, rtol=0)


@torch.no_grad()
def test_in_the_poincare_half_plane_the_path_is_a_circular_arc():
    """The shortest way from (0, 1) to the line x = c is on the circle round (c, 0), and asinh(c) long."""
    metric = Given(lambda at: torch.eye(2).double() / at[..., 1, None, None] ** 2)
    purifier = purifier_of(lambda points: points[:, 0], metric, segments=16, steps=400, tolerance=1e-9)
    state = purifier.solve(tensor([[0, 1]]), tensor([1]))
    (path,) = state.points
    line = path[-1, 0].item()
    assert state.converged.all()
    assert (path - tensor([line, 0])).norm(dim=1).tolist() == pytest.approx([math.hypot(line, 1)] * 17, abs=0.01)
    assert state.length.item() == pytest.approx(math.asinh(line), abs=0.005)


@torch.no_grad()
def test_a_strongly_skewed_metric_does_not_stop_convergence():
    torch.manual_seed(0)
    matrix = torch.logspace(-2, 2, 16).double().diag()
    purifier = purifier_of(
        lambda points: -points.square().sum(1) / 2, Given(lambda at: matrix.expand(*at.shape[:-1], 16, 16))
    )
    assert purifier.solve(3 * torch.randn(64, 16).double(), tensor([-14] * 64)).converged.all()


def test_rows_are_independent_and_a_passing_row_is_untouched(defender):
    manifold, rows = defender.signals.manifold, [defender.row_maker.raw(text).rows[0] for text, _ in toy.reviews(200)]
    features = defender.runtime.encode(rows)["pooled"]
    densities = manifold.log_likelihood(features)
    features, thresholds = features[densities.argsort()[:40]], np.array([-1e9, *[np.quantile(densities, 0.3)] * 39])
    together = manifold.purify(features, thresholds)
    assert np.array_equal(together.features[0], features[0])
    assert (together.length[1:][together.converged[1:]] > 0).all()
    torch.testing.assert_close(manifold.purify(features[3:4], thresholds[3:4]).features[0], together.features[3])
    torch.testing.assert_close(
        manifold.space.residual(together.features), manifold.space.residual(features), atol=1e-5, rtol=0
    )
    passes = manifold.flow.log_density(manifold.space.project(together.features)) >= thresholds
    assert np.array_equal(passes, together.converged)
    assert passes.sum() > 20


@pytest.mark.slow
def test_torch_needs_no_compiler_on_a_gpu():
    """There, torch compiles a kernel for a batch of outer products, unless it is told before its import not to."""
    code = "import mc2f; from torch._native.common_utils import check_native_jit_disabled as off; print(off())"
    env = {name: value for name, value in os.environ.items() if name != "TORCH_DISABLE_NATIVE_JIT"}
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=env) == "True\n"
