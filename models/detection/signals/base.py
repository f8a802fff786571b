"""What a signal is, and what it is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from mc2f.models.classifier.network import FEATURES, Features
from mc2f.models.classifier.task import Task
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.views.scoring import ScoredText, is_compared


@dataclass(frozen=True)
class Windows:
    """For each window: its `features`, the classifier's `confidence`, and `evidence` about its text.

    That is the text's reaction to the word mover, and then the reader's evidence.
    """

    features: Features
    confidence: Tensor
    evidence: Tensor

    @classmethod
    def of(cls, texts: Sequence[ScoredText], task: Task) -> Self:
        """All the windows of the encoded `texts`, in order."""
        features = {name: torch.cat([text.features[name] for text in texts]) for name in FEATURES}
        like = features[FEATURES[0]]
        logits = like.new_tensor(np.concatenate([text.logits for text in texts]))
        by_text = [(*_reaction(text, task), *text.reading.evidence) if text.reading else () for text in texts]
        evidence = [own for text, own in zip(texts, by_text, strict=True) for _ in range(text.windows)]
        return cls(features, task.confidence(logits), like.new_tensor(evidence))

    def __len__(self) -> int:
        return len(self.confidence)


def _reaction(text: ScoredText, task: Task) -> tuple[float, float]:
    """How much surer the moves made the answer for a `text`, and how far they shifted it, in log-odds.

    Both are 0 for a text that is not compared with its words unmoved.
    """
    if not is_compared(text, task):
        return 0.0, 0.0
    logits = torch.from_numpy(np.stack([task.combine(text.logits), task.combine(text.views[text.item.as_read])]))
    moved, unmoved = task.confidence(logits).tolist()
    before, after = task.margin(logits, logits[0].argmax().repeat(2)).tolist()
    return moved - unmoved, abs(after - before)


class Signal(nn.Module):
    """One sign that a text was attacked. Its `weights` are stored in the bundle.

    `name` is the reason that a text gets when this signal flags it. `share` weighs the signal's part of the false
    positives against the other signals'.
    """

    name: ClassVar[str]
    share: ClassVar[int]

    def __init__(self, **weights: Tensor) -> None:
        super().__init__()
        for name, weight in weights.items():
            self.register_buffer(name, weight)

    @classmethod
    def fit(cls, clean: Windows | None, attacked: Windows | None) -> Self | None:
        """The signal fitted to windows of `clean` and `attacked` texts, or None if they are too few for it."""
        return cls()

    def score(self, windows: Windows, manifold: Manifold) -> Tensor:
        """A score for each of the `windows`. Higher is more suspicious."""
        raise NotImplementedError
