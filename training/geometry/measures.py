"""Distances between two clouds of points, and the local intrinsic dimensionality."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, jensenshannon, pdist
from sklearn.cluster import KMeans

from mc2f.common.arrays import Array

NEIGHBOURS = 20
_CELLS = 8


def median_distance(points: Array) -> float:
    return float(np.median(pdist(points))) or 1.0


def mmd(first: Array, second: Array, width: float) -> float:
    """The unbiased estimate of squared maximum mean discrepancy under a Gaussian kernel (Gretton et al. 2012)."""

    def kernel(squared: Array) -> float:
        return float(np.exp(-squared / (2 * width**2)).mean())

    within = kernel(pdist(first, "sqeuclidean")) + kernel(pdist(second, "sqeuclidean"))
    return within - 2 * kernel(cdist(first, second, "sqeuclidean"))


def jensen_shannon(first: Array, second: Array, seed: int) -> float:
    """In bits, between the clouds' shares of the k-means cells that they form together."""
    points = np.concatenate([first, second])
    count = min(_CELLS, len(np.unique(points, axis=0)))
    cells = np.split(KMeans(count, n_init=3, random_state=seed).fit_predict(points), [len(first)])
    return float(jensenshannon(*(np.bincount(part, minlength=count) for part in cells), base=2) ** 2)


def wasserstein(first: Array, second: Array) -> float:
    """The exact 1-Wasserstein distance between two clouds of one size: the mean cost of their best matching."""
    costs = cdist(first, second)
    return float(costs[linear_sum_assignment(costs)].mean())


def intrinsic_dimensions(points: Array, reference: Array, excluded: list[int]) -> Array:
    """Each point's maximum-likelihood LID (Amsaleg et al. 2015) among the reference points but its `excluded` one."""
    distances = cdist(points, reference)
    distances[range(len(points)), excluded] = np.inf
    nearest = np.sort(distances, axis=1)[:, : min(NEIGHBOURS, len(reference) - 1)].clip(min=1e-12)
    dimensions: Array = 1 / np.log(nearest[:, -1:] / nearest).mean(axis=1).clip(min=1e-3)
    return dimensions
