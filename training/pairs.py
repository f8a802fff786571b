"""Pairs of a clean text and an adversarial counterpart, for the causal loss."""

import math
from collections.abc import Mapping, Sequence

from mc2f.models.pretrained import Pretrained
from mc2f.models.progress import progress
from mc2f.training.attacks.counterparts import find_counterparts
from mc2f.training.checkpoints import Checkpoints
from mc2f.training.splits import Example

MOST_PAIRS = 2000
# Unless the user asks for a number of pairs, the attack stops when the encoder has read this many tokens.
_TOKEN_BUDGET = {"cpu": 500_000, "cuda": 50_000_000}
_TITLE = "Attacking the classifier"


def make_pairs(
    model: Pretrained,
    examples: Sequence[Example],
    synonyms: Mapping[str, Sequence[str]] | None,
    *,
    wanted: int | None,
    seed: int,
    checkpoints: Checkpoints,
) -> list[tuple[str, str]]:
    """Attack the examples in order, until there are enough pairs or the budget or the examples run out."""
    device = next(model.classifier.parameters()).device.type
    most, budget = (MOST_PAIRS, _TOKEN_BUDGET[device]) if wanted is None else (wanted, math.inf)
    pairs: list[tuple[str, str]]
    tried, tokens, pairs = checkpoints.load(_TITLE) or (0, 0, [])

    def percent() -> int:
        return min(100, int(100 * max(len(pairs) / most, tokens / budget, tried / len(examples)))) if most else 100

    if percent() == 100:
        return list(pairs)
    found = find_counterparts(model.classifier, model.row_maker, examples[tried:], synonyms=synonyms, seed=seed)
    with progress(_TITLE, 100, done=percent()) as advance:
        for example, counterpart in zip(examples[tried:], found, strict=True):
            before = percent()
            tried, tokens = tried + 1, tokens + counterpart.tokens
            if counterpart.text is not None:
                pairs.append((example.text, counterpart.text))
            advance(percent() - before)
            if checkpoints.due or percent() == 100:
                checkpoints.save(_TITLE, (tried, tokens, pairs))
            if percent() == 100:
                break
    return list(pairs)
