"""A logistic regression that tells attacked texts from clean ones, by their wording and by how the encoder took it."""

import torch
from torch import Tensor, nn

from mc2f.models.text.reader.cleaner import EVIDENCE

SUSPECT_WORDING = "suspect_wording"
SUMMARIES = EVIDENCE + 2  # the inputs that come before the features


def probe_inputs(middle: Tensor, logits: Tensor, evidence: Tensor) -> Tensor:
    best = logits.topk(2, dim=1).values
    margin = best[:, :1] - best[:, 1:]
    return torch.cat([evidence, margin, (-margin).exp(), middle], dim=1)


def new_probe(features: int) -> nn.Linear:
    return nn.Linear(SUMMARIES + features, 1, dtype=torch.float64).requires_grad_(False)
