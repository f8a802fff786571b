"""Purifying flagged texts: all their windows go through the manifold's purifier as one batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import POOLED
from mc2f.models.detection.detector import Finding
from mc2f.models.encoding import ScoredText
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.verdict import Detection


@torch.no_grad()
def purify_texts(
    flagged: Sequence[tuple[ScoredText, Finding]], manifold: Manifold, head: Head
) -> Iterator[tuple[ScoredText, Detection]]:
    """Each `flagged` text with the logits that the `head` gives its purified windows, and how its path ended."""
    features = torch.cat([text.features[POOLED] for text, _ in flagged])
    thresholds = [finding.detection.threshold for text, finding in flagged for _ in range(text.windows)]
    purified = manifold.purify(features, features.new_tensor(thresholds))
    logits = head(purified.features).cpu().numpy()
    converged, lengths = purified.converged.tolist(), purified.length.tolist()
    first = 0
    for text, finding in flagged:
        window = first + finding.window
        detection = replace(
            finding.detection, purified=True, converged=converged[window], geodesic_length=lengths[window]
        )
        yield replace(text, logits=logits[first : first + text.windows]), detection
        first += text.windows
