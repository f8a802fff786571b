"""The probe: a logistic regression that tells attacked texts from clean ones."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from mc2f.models.classifier.network import MIDDLE
from mc2f.models.detection.signals.base import Signal, Windows
from mc2f.models.manifold.srcnf import Manifold

FEWEST_ATTACKS = 20
_SUMMARY_PENALTY = 1e-3  # against 1 on each of the many features of the middle layer


class SuspectWording(Signal):
    """It reads the evidence about a text's words, the classifier's confidence, and a middle layer of the encoder."""

    name = "suspect_wording"
    share = 9

    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, clean: Windows | None, attacked: Windows | None) -> Self | None:
        if clean is None or attacked is None or len(attacked) < FEWEST_ATTACKS:
            return None
        from sklearn.linear_model import LogisticRegression  # serving has no use for it

        inputs = torch.cat([_inputs(clean), _inputs(attacked)]).cpu().numpy()
        centre, spread = inputs.mean(axis=0), inputs.std(axis=0, ddof=1).clip(min=1e-3)
        # Stretching an input lightens the ridge penalty on its weight.
        spread[: -clean.features[MIDDLE].shape[1]] *= _SUMMARY_PENALTY**0.5
        model = LogisticRegression(C=1 / len(inputs), class_weight="balanced", solver="newton-cholesky")
        model.fit((inputs - centre) / spread, np.arange(len(inputs)) >= len(clean))
        weight = model.coef_ / spread
        return cls(weight=torch.from_numpy(weight), bias=torch.from_numpy(model.intercept_ - weight @ centre))

    def score(self, windows: Windows, manifold: Manifold) -> Tensor:
        # A probe of format 1 lacks the first inputs, which are the reaction to the word mover.
        return _inputs(windows)[:, -self.weight.shape[1] :] @ self.weight[0] + self.bias


def _inputs(windows: Windows) -> Tensor:
    confidence = windows.confidence[:, None]
    return torch.cat([windows.evidence, confidence, (-confidence).exp(), windows.features[MIDDLE]], dim=1)
