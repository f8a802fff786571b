"""Going part of the way back to the weights that hardening started from (Wortsman et al. 2022).

That restores most of the clean accuracy, and keeps most of the robustness.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.rows import TextRows

_RARE = 5  # texts with a token


def weights_of(classifier: Classifier) -> list[Tensor]:
    return [weight.detach().clone() for weight in classifier.parameters()]


class Blend:
    """The line from the `plain` weights to those that the `classifier` has after hardening on these `texts`."""

    def __init__(self, classifier: Classifier, plain: Sequence[Tensor], texts: Iterable[TextRows]) -> None:
        self._classifier, self._plain, self._hardened = classifier, plain, weights_of(classifier)
        counts = Counter(token for text in texts for token in {token for row in text.rows for token in row})
        embeddings = classifier.word_embeddings.weight
        self._pace = embeddings.new_tensor([[2 if counts[token] < _RARE else 1] for token in range(len(embeddings))])

    @torch.no_grad()
    def keep(self, share: float) -> None:
        """Give the classifier this `share` of the change.

        The embedding of a token that is rare in the texts gets twice that: attackers use it more than writers.
        """
        embeddings, by_token = self._classifier.word_embeddings.weight, (share * self._pace).clamp(max=1)
        for weight, plain, hardened in zip(self._classifier.parameters(), self._plain, self._hardened, strict=True):
            weight.copy_(plain.lerp(hardened, by_token if weight is embeddings else share))
