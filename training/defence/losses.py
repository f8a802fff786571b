"""The two regularisers of MC²F's loss (Eq. 8 and 9)."""

import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor

from mc2f.models.classifier.task import Task

_EPSILON = 1e-12  # under each square root, whose slope at 0 is infinite


def persistence(points: Tensor) -> Tensor:
    """When components die in the Vietoris-Rips filtration, sorted: the minimum spanning tree's edge lengths."""
    # SciPy reads a zero as no edge. Adding one to every distance leaves the tree as it is.
    distances = torch.cdist(points.detach().double(), points.detach().double()).cpu().numpy() + 1
    tails, heads = (torch.from_numpy(ends).long() for ends in minimum_spanning_tree(distances).nonzero())
    return _length(points[tails] - points[heads]).sort().values


def topological_loss(points: Tensor, latents: Tensor) -> Tensor:
    """Mean gap between the two dimension-0 diagrams, matched in order. Its sum bounds their Wasserstein distance."""
    return (persistence(points) - persistence(latents)).abs().mean()


def causal_loss(clean_logits: Tensor, purified_logits: Tensor, task: Task) -> Tensor:
    """Mean Fisher-Rao distance between the answers that a `task` makes of `clean_logits` and `purified_logits`.

    For one choice it is 2·arccos Σ√(pq), here in an equal form whose gradient stays finite at p = q. Independent
    choices, such as a multi-label head's, add their distances in squares.
    """
    clean, purified = ((task.log_distributions(logits) / 2).exp() for logits in (clean_logits, purified_logits))
    return (4 * torch.asin(_length(clean - purified) / 2)).square().sum(dim=1).sqrt().mean()


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1) + _EPSILON).sqrt()
