"""Attacking the training texts, resumably and within a budget."""

import math
from collections.abc import Mapping, Sequence

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import progress
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.training.data.pair_attack import find_counterparts
from mc2f.training.data.splits import Example

# A text, the version that fools the classifier if one was found, and the last version that does not.
Attacked = tuple[str, str | None, str]

MOST_PAIRS = 2000
# Unless the user asks for a number of pairs, the attack stops when the encoder has read this many tokens.
TOKEN_BUDGET = {"cpu": 400_000, "cuda": 50_000_000}


def attack_examples(
    model: Pretrained,
    examples: Sequence[Example],
    synonyms: Mapping[str, Sequence[str]] | None,
    title: str,
    seed: int,
    checkpoints: Checkpoints,
    *,
    successes: float = math.inf,
    tokens: float = math.inf,
) -> list[Attacked]:
    """Attack the examples in order, until enough attacks have succeeded, or the tokens or the examples run out."""
    saved: tuple[list[Attacked], int, int] = checkpoints.load(title) or ([], 0, 0)
    done, fooled, spent = saved

    def percent() -> int:
        return min(100, int(100 * max(fooled / successes, spent / tokens, len(done) / len(examples))))

    if not successes or percent() == 100:
        return done
    left = examples[len(done) :]
    found = find_counterparts(model.classifier, model.row_maker, left, synonyms=synonyms, seed=seed)
    with progress(title, 100, done=percent()) as advance:
        for example, counterpart in zip(left, found, strict=True):
            before = percent()
            done.append((example.text, counterpart.text, counterpart.friendly))
            fooled, spent = fooled + (counterpart.text is not None), spent + counterpart.tokens
            advance(percent() - before)
            if checkpoints.due or percent() == 100:
                checkpoints.save(title, (done, fooled, spent))
            if percent() == 100:
                break
    return done
