"""MC²F's Algorithm 1: fit the flow and the metric to the features of a frozen classifier."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.task import Task
from mc2f.models.manifold.srcnf import Dimensions, Manifold
from mc2f.training.defence.losses import causal_loss, topological_loss
from mc2f.training.defence.trainable_manifold import TrainableManifold
from mc2f.training.optimiser import descend

_CLEAN_PER_STEP = 256
_PURIFIED_PER_STEP = 16
_UNROLLED_STEPS = 3
_LEARNING_RATE = 1e-2
_DENSITY_STEPS = 150
_MOST_PASSES = 40  # over the clean features; beyond that a flow learns a small file by heart


@dataclass(frozen=True)
class Embeddings:
    """Features of clean texts, and of attacked ones beside the logits of the texts that they were made from."""

    clean: Tensor
    attacked: Tensor
    original_logits: Tensor


@dataclass(frozen=True)
class Terms:
    likelihood: Tensor
    topological: Tensor
    causal: Tensor


@dataclass(frozen=True)
class Method:
    """The published weights of the terms. To study a part's worth, take it away: without `flow` the density is a
    Gaussian, and without `metric` geodesics are straight. The causal term, which is most of a step's work, is taken in
    one step of every `causal_stride`, on texts among the share `purified` of the least likely, or else those flagged.
    """

    likelihood: float = 1.0
    topological: float = 0.8
    causal: float = 0.05
    flow: bool = True
    metric: bool = True
    causal_stride: int = 1
    purified: float | None = None

    def total(self, terms: Terms) -> Tensor:
        return self.likelihood * terms.likelihood + self.topological * terms.topological + self.causal * terms.causal


PUBLISHED = Method()


class Objective(nn.Module):
    """The loss of Eq. 6. Training purifies before τ is calibrated, so it uses a running quantile of clean scores."""

    threshold: Tensor

    def __init__(self, manifold: TrainableManifold, head: Head, task: Task, fpr: float) -> None:
        super().__init__()
        self.manifold = manifold
        self.head = head.like(like := next(manifold.parameters()))
        self.task, self.fpr = task, fpr
        self.register_buffer("threshold", like.new_tensor(torch.nan))

    def forward(self, batch: Embeddings) -> Terms:
        live = self.manifold.live()
        points = live.space.project(batch.clean)
        latents, log_density = self.manifold.flow(points)
        quantile = log_density.detach().quantile(self.fpr)
        self.threshold = quantile if self.threshold.isnan() else self.threshold.lerp(quantile, 0.2)
        return Terms(-log_density.mean(), topological_loss(points, latents), self._causal(live, batch))

    def _causal(self, live: Manifold, batch: Embeddings) -> Tensor:
        """The mean over the attacked texts below the threshold. The others are not purified, and have no gradient."""
        if not len(batch.attacked):
            return self.threshold.new_zeros(())
        with torch.no_grad():
            log_density = self.manifold.flow(live.space.project(batch.attacked))[1]
        flagged = (log_density < self.threshold).nonzero()[:_PURIFIED_PER_STEP, 0]
        if not len(flagged):
            return self.threshold.new_zeros(())
        purified = live.purify(batch.attacked[flagged], self.threshold.expand(len(flagged)), _UNROLLED_STEPS)
        return causal_loss(batch.original_logits[flagged], self.head(purified.features), self.task)


def start_manifold(clean: Tensor, seed: int, method: Method = PUBLISHED) -> TrainableManifold:
    """An untrained flow on the features' leading subspace, with one expert for each cluster of them."""
    torch.manual_seed(seed)
    texts, features = clean.shape
    dim = max(1, min(Dimensions.dim, features // 2, texts // 10))
    manifold = TrainableManifold(Dimensions(features, dim), clean)
    points = manifold.live().space.project(clean)
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its centre, which serves
        centres, members = kmeans2(points.double().cpu().numpy(), manifold.dimensions.experts, minit="points", rng=seed)
    offsets = [points[members == index] - points.new_tensor(centre) for index, centre in enumerate(centres)]
    # Shrunk toward the identity as if by one more point a dimension, so that even a tiny cluster has an inverse.
    covariances = [(part.T @ part + dim * torch.eye(dim).to(part)) / (len(part) + dim) for part in offsets]
    if method.metric:
        manifold.metric.start_from(points.new_tensor(centres), torch.stack(covariances))
    return manifold


@contextmanager
def _one_thread() -> Iterator[None]:
    """The flow's operations are tiny. More threads gain nothing, and on a busy machine each waits for the others."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def fit_manifold(
    embeddings: Embeddings,
    head: Head,
    task: Task,
    *,
    steps: int,
    fpr: float,
    seed: int,
    checkpoints: Checkpoints,
    method: Method = PUBLISHED,
) -> Manifold:
    """The SR-CNF of these `embeddings`, in float64, after at most so many `steps` from this `seed`.

    The `head` and its `task` give the causal loss, on the attacked texts that a false-positive rate of `fpr` flags.
    """
    clean, attacked, logits = embeddings.clean.float(), embeddings.attacked.float(), embeddings.original_logits.float()
    objective = Objective(start_manifold(clean, seed, method), head, task, method.purified or fpr)
    parts = (objective.manifold.flow, method.flow), (objective.manifold.metric, method.metric)

    def backward(step: int) -> None:
        texts, pairs = (torch.randperm(len(rows))[:_CLEAN_PER_STEP] for rows in (clean, attacked))
        if step % method.causal_stride:
            pairs = pairs[:0]
        method.total(objective(Embeddings(clean[texts], attacked[pairs], logits[pairs]))).backward()
        for part, learns in parts:
            if not learns:
                part.zero_grad()

    descend(
        objective,
        backward,
        title="Fitting the flow",
        steps=min(steps, _MOST_PASSES * max(1, len(clean) // _CLEAN_PER_STEP)),
        learning_rate=_LEARNING_RATE,
        seed=seed,
        checkpoints=checkpoints.within(digest((method, fpr))),
        boosts={},
    )
    return objective.manifold.frozen()


@_one_thread()
def fit_density(clean: Tensor, dimensions: Dimensions, seed: int, checkpoints: Checkpoints) -> Manifold:
    """An SR-CNF of these `dimensions` that only scores: its flow is fitted to the `clean` features, from a `seed`."""
    torch.manual_seed(seed)
    manifold = TrainableManifold(dimensions, clean)
    points = manifold.live().space.project(clean)

    def backward(_: int) -> None:
        (-manifold.flow(points[torch.randperm(len(points))[:_CLEAN_PER_STEP]])[1].mean()).backward()

    descend(
        manifold.flow,
        backward,
        title="Fitting the screen's flow",
        steps=_DENSITY_STEPS,
        learning_rate=_LEARNING_RATE,
        seed=seed,
        checkpoints=checkpoints,
        boosts={},
    )
    return manifold.frozen()
