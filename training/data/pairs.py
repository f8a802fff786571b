"""Making pairs from many texts, resumably and within a budget."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.outputs import write_whole
from mc2f.common.progress import progress, say
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.detection.signals.probe import FEWEST_ATTACKS
from mc2f.training.data.pair_attack import Judge, Pair, PairAttack, Strength
from mc2f.training.data.splits import Labelled, in_turns

_TEXTS_AT_ONCE = {"cpu": 32, "cuda": 256}
_HARDER = {
    "with up to 40% of the words swapped": Strength(share=0.4, reranks=False),
    "with up to 70% of the words swapped or misspelled": Strength(share=0.7, typos=True, reranks=False),
}
_TOKENS_FOR_HARDER = {"cpu": 30_000, "cuda": 2_000_000}


@dataclass(frozen=True)
class Budget:
    """An attack stops after so many `successes`, or once the encoder has read so many `tokens`."""

    successes: float = math.inf
    tokens: float = math.inf


UNLIMITED = Budget()


def successes(pairs: Sequence[Pair]) -> int:
    """In how many of the `pairs` the attack fooled the classifier."""
    return sum(pair.adversarial is not None for pair in pairs)


def make_pairs(
    attack: PairAttack, examples: Sequence[Labelled], title: str, checkpoints: Checkpoints, budget: Budget = UNLIMITED
) -> list[Pair]:
    """Run the `attack` on the `examples` that have a label to lose, in order, until they or the `budget` run out.

    `title` names the progress bar, and the state among the `checkpoints`.
    """
    examples = [example for example in examples if example.labels]
    if not (examples and budget.successes):
        return []
    pairs = [Pair(*saved) for saved in checkpoints.load(title) or []]

    def percent() -> int:
        spent = sum(pair.tokens for pair in pairs) / budget.tokens
        return min(100, int(100 * max(successes(pairs) / budget.successes, spent, len(pairs) / len(examples))))

    with progress(title, 100, done=percent()) as advance:
        while (before := percent()) < 100:
            pairs += attack(examples[len(pairs) : len(pairs) + _TEXTS_AT_ONCE[attack.device]])
            while successes(pairs[:-1]) >= budget.successes:
                pairs.pop()
            if checkpoints.due or percent() == 100:
                checkpoints.save(title, list(map(astuple, pairs)))
            advance(percent() - before)
    return pairs


def add_harder_pairs(
    pairs: Sequence[Pair], attack: PairAttack, judge: Judge, examples: Sequence[Labelled], checkpoints: Checkpoints
) -> list[Pair]:
    """The `pairs`, and if too few succeeded for the probe, those that harder forms of the `attack` make.

    These query the `judge`, and try the `examples` that have withstood so far, each class in turn.
    """
    pairs = list(pairs)
    for description, strength in _HARDER.items():
        fooled = {pair.original for pair in pairs if pair.adversarial}
        left = in_turns([example for example in examples if example.labels and example.text not in fooled])
        if len(fooled) >= FEWEST_ATTACKS or not left:
            break
        say(f"Only {len(fooled)} attacks succeeded; trying again {description}.")
        budget = Budget(2 * FEWEST_ATTACKS, _TOKENS_FOR_HARDER[attack.device])
        harder = replace(attack, strength=strength, judge=judge)
        pairs += make_pairs(harder, left, "Attacking harder", checkpoints.within(f"share {strength.share}"), budget)
    return pairs


def export_pairs(path: Path, examples: Sequence[Labelled], attacked: Mapping[str, str], model: Pretrained) -> None:
    """Write to `path` each of the `examples` that has an `attacked` version, with the `model`'s names of its labels."""
    lines = []
    for text, labels in examples:
        names = [model.labels[label] for label in labels]
        truth = {"label": names[0]} if model.classifier.task.exclusive else {"labels": names}
        if attacked.get(text, text) != text:
            lines.append(json.dumps({"text": attacked[text], **truth, "original": text}) + "\n")
    write_whole(path, "".join(lines))
