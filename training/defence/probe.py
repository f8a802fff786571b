"""Fitting the probe that tells attacked texts from clean ones."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mc2f.models.detection.probe import SUMMARIES, new_probe

FEWEST_ATTACKS = 20
_PENALTIES = (1e-3, 1.0)  # on the few summaries, and on the many features


def fit_probe(clean: Sequence[Tensor], attacked: Sequence[Tensor]) -> nn.Linear:
    """Ridge logistic regression on standardised `probe_inputs`, with both kinds of text weighing the same."""
    inputs = torch.stack([*clean, *attacked]).double().cpu()
    truth = (torch.arange(len(inputs)) >= len(clean)).double()
    shares = torch.where(truth > 0, 0.5 / len(attacked), 0.5 / len(clean)).double()
    centre, spread = inputs.mean(dim=0), inputs.std(dim=0).clamp(min=1e-3)
    standard = nn.functional.pad((inputs - centre) / spread, (0, 1), value=1.0)
    penalty = torch.full_like(standard[0], _PENALTIES[1])
    penalty[:SUMMARIES] = penalty[-1] = _PENALTIES[0]
    weights = torch.zeros_like(penalty)
    for _ in range(12):  # Newton's method
        chances = torch.sigmoid(standard @ weights)
        curvature = standard.T * (shares * chances * (1 - chances)) @ standard + penalty.diag()
        weights -= torch.linalg.solve(curvature, standard.T @ (shares * (chances - truth)) + penalty * weights)
    probe = new_probe(inputs.shape[1] - SUMMARIES)
    probe.weight.copy_(weights[:-1] / spread)
    probe.bias.copy_(weights[-1] - (weights[:-1] / spread) @ centre)
    return probe
