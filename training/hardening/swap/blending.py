"""Going part of the way back to the weights that hardening started from (Wortsman et al. 2022).

A trained classifier knows more than the user's file. This restores most of its clean accuracy, and keeps most of the
robustness.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mc2f.models.classifier.network import Classifier
from mc2f.models.text.rows import Tokenized
from mc2f.training.lexicon.repairs import RARE

_KEPT_CHANGE = 0.5


@torch.no_grad()
def step_back(classifier: Classifier, starts: Sequence[Tensor], texts: Iterable[Tokenized]) -> None:
    """The embedding of a token that is rare in the texts keeps all its change: attackers use it more than writers."""
    counts = Counter(token for text in texts for token in {token for row in text.rows for token in row})
    embeddings = classifier.word_embeddings.weight
    by_token = embeddings.new_tensor(
        [[1 if counts[token] < RARE else _KEPT_CHANGE] for token in range(len(embeddings))]
    )
    for weight, start in zip(classifier.parameters(), starts, strict=True):
        weight.copy_(start.lerp(weight, by_token if weight is embeddings else _KEPT_CHANGE))
