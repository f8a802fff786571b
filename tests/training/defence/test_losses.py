import gudhi
import numpy as np
import pytest
import torch
from gudhi.hera import wasserstein_distance

from mc2f.common.checkpoints import Checkpoints
from mc2f.models.classifier.head import MIDDLE
from mc2f.models.classifier.network import TrainableHead
from mc2f.models.classifier.task import MultiLabel, SingleLabel
from mc2f.models.detection.signals import SuspectWording, Windows
from mc2f.training.defence.losses import causal_loss, persistence, topological_loss
from mc2f.training.defence.manifold import Embeddings, Objective, fit_manifold, start_manifold


def diagram(points):
    tree = gudhi.RipsComplex(points=points.numpy()).create_simplex_tree(max_dimension=1)
    tree.compute_persistence(min_persistence=-1)
    intervals = tree.persistence_intervals_in_dimension(0)
    return intervals[np.isfinite(intervals[:, 1])]


def test_persistence_equals_gudhis_and_the_loss_bounds_its_distance():
    torch.manual_seed(0)
    first, second = torch.randn(2, 40, 3, dtype=torch.float64)
    first[1] = first[0]
    assert persistence(first).numpy() == pytest.approx(np.sort(diagram(first)[:, 1]), abs=1e-5)
    exact = wasserstein_distance(diagram(first), diagram(3 * second), order=1, delta=1e-6)
    assert 0 < exact <= 39 * topological_loss(first, 3 * second) + 1e-4


def test_the_causal_loss_is_the_fisher_rao_distance_with_a_finite_slope_at_zero():
    first, second = torch.tensor([[2.0, 0, -1]]).double(), torch.tensor([[0.0, 1, 0]]).double()
    expected = 2 * torch.acos((first.softmax(1) * second.softmax(1)).sqrt().sum())
    assert causal_loss(first, second, SingleLabel()).item() == pytest.approx(expected.item())
    same = first.clone().requires_grad_()
    causal_loss(first, same, SingleLabel()).backward()
    assert same.grad.isfinite().all()


def test_the_causal_loss_of_independent_labels_adds_the_distances_of_their_coins_in_squares():
    first, second = torch.tensor([[2.0, 0, -1]]).double(), torch.tensor([[0.0, 1, -1]]).double()
    angles = [2 * logits.sigmoid().sqrt().asin() for logits in (first, second)]
    assert causal_loss(first, second, MultiLabel()).item() == pytest.approx((angles[0] - angles[1]).norm().item())
    same = first.clone().requires_grad_()
    causal_loss(first, same, MultiLabel()).backward()
    assert same.grad.isfinite().all()


def embeddings():
    torch.manual_seed(0)
    clean = torch.randn(600, 8) * 0.3 + torch.randint(2, (600, 1)) * torch.randn(8) * 3
    head = TrainableHead(torch.nn.Linear(8, 2))
    return Embeddings(clean, clean[:64] + torch.randn(64, 8), head(clean[:64]).detach()), head.frozen()


@pytest.mark.parametrize(
    ("term", "parts"), [("likelihood", {"flow"}), ("topological", {"flow"}), ("causal", {"flow", "metric"})]
)
def test_each_loss_moves_the_parameters_that_it_should(term, parts):
    batch, head = embeddings()
    manifold = start_manifold(batch.clean, 0)
    for field in manifold.flow.fields:
        torch.nn.init.normal_(field.outer.weight, std=0.1)
    getattr(Objective(manifold, head, SingleLabel(), 0.05)(batch), term).backward()
    moved = {
        name.partition(".")[0]
        for name, weight in manifold.named_parameters()
        if weight.grad is not None and weight.grad.any()
    }
    assert moved == parts


@pytest.mark.slow
def test_fitting_beats_a_gaussian_and_changes_the_metric(tmp_path):
    batch, head = embeddings()
    start = start_manifold(batch.clean, 0).frozen()
    fitted = fit_manifold(
        batch, head, SingleLabel(), steps=80, fpr=0.05, seed=0, checkpoints=Checkpoints(tmp_path, "job")
    )
    points = fitted.space.project(batch.clean.double().numpy())
    assert fitted.flow.log_density(points).mean() > start.flow.log_density(points).mean() + 0.2
    assert abs(fitted.metric.matrix(points) - start.metric.matrix(points)).max() > 0.05


def test_the_probe_finds_the_log_odds_of_two_gaussians():
    clean, attacked = np.split(np.random.default_rng(0).normal(size=(5500, 12)), [4000])
    attacked[:, 0] += 1
    sides = (Windows({MIDDLE: rows[:, 8:]}, abs(rows[:, 7]), rows[:, :7]) for rows in (clean, attacked))
    probe = SuspectWording.fit(*sides)
    assert probe.weights["weight"][0, 0].item() == pytest.approx(1, abs=0.1)
    middle = Windows({MIDDLE: clean[:, 8:]}, abs(clean[:, 7]), np.eye(7)[[0] * 4000] / 2)
    assert probe.score(middle, None).mean().item() == pytest.approx(0, abs=0.1)
