"""The purified view: the head's scores of a text's features after a geodesic toward likely ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mc2f.common.arrays import Array
from mc2f.models.classifier.head import POOLED, Head
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.views.scorer import ScoredText


class Geodesic(NamedTuple):
    """The `logits` of a text's purified windows, whether all `converged`, and the `length` of the longest path."""

    logits: Array
    converged: bool
    length: float


def purify_texts(
    texts: Sequence[ScoredText], goals: Sequence[float], manifold: Manifold, head: Head
) -> Iterator[Geodesic]:
    """Move the windows of all `texts` on a `manifold`, as one batch, to their `goals`, and ask the `head`."""
    features, windows = np.concatenate([text.features[POOLED] for text in texts]), [text.windows for text in texts]
    purified = manifold.purify(features, np.repeat(goals, windows))
    ends = np.cumsum(windows)[:-1]
    by_text = (np.split(values, ends) for values in (head(purified.features), purified.converged, purified.length))
    for logits, converged, lengths in zip(*by_text, strict=True):
        yield Geodesic(logits, bool(converged.all()), float(lengths.max()))
