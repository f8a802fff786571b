"""Training the classifier's weights with a recipe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Self

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from mc2f.common.checkpoints import Checkpoints
from mc2f.models.classifier.network import Classifier
from mc2f.models.runtimes.hardware import mixed_precision
from mc2f.models.text.rows import Row, RowMaker, length_batches, pad
from mc2f.training.data.splits import Example
from mc2f.training.hardening.recipes import Batch, Partner, Recipe, Rows
from mc2f.training.optimiser import descend
from mc2f.training.settings import RecipeName, Settings

_TEXTS_PER_STEP = 32
_FEWEST_STEPS = 200
_STEPS_SORTED_TOGETHER = 12
_NOISY_EMBEDDING_BOOST = 5  # a rare synonym is seen a few times in all, and must be learnt from those
# Padded tokens in one pass; a step adds up several. It bounds memory, whatever the texts' lengths.
_PASS_TOKENS = {"cpu": 1536, "cuda": 16384}
# On a CPU, the fused kernel's backward pass in bfloat16 is several times slower than plain products.
_ATTENTION = {"cpu": [SDPBackend.MATH], "cuda": [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]}


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    seed: int
    title: str = "Training the classifier"

    @classmethod
    def choose(cls, settings: Settings, classifier: Classifier, texts: int) -> Self:
        """Small files get more epochs, wide models a lower rate, and a trained classifier a light touch."""
        epochs = min(max(2, math.ceil(_FEWEST_STEPS * _TEXTS_PER_STEP / texts)), 20)
        rate = 1e-4 * min(1, 384 / classifier.word_embeddings.embedding_dim) ** 1.5
        if settings.classifier and settings.chosen_recipe is RecipeName.FINETUNE:
            epochs, rate = 1, rate / 3
        return cls(settings.epochs or epochs, settings.learning_rate or rate, settings.seed)


def tune(
    classifier: Classifier,
    row_maker: RowMaker,
    examples: Sequence[Example],
    recipe: Recipe,
    schedule: Schedule,
    checkpoints: Checkpoints,
    partners: Callable[[Sequence[Example], Random], list[str]] | None = None,
) -> None:
    """Train in place, on the classifier's device. A long text gives one of its windows in each epoch."""
    device = next(classifier.parameters()).device
    steps_per_epoch = math.ceil(len(examples) / _TEXTS_PER_STEP)
    batches = lru_cache(maxsize=1)(lambda epoch: _batches(examples, Random(f"{schedule.seed} {epoch}")))

    def padded(rows: Sequence[Row], part: list[int]) -> Rows:
        ids, mask = pad([rows[index] for index in part])
        return ids.to(device), mask.to(device)

    def backward(step: int) -> None:
        chosen, random = (
            batches(step // steps_per_epoch)[step % steps_per_epoch],
            Random(f"{schedule.seed} step {step}"),
        )
        places = [random.random() for _ in chosen]
        texts = [text for text, _ in chosen]
        clean, second = (
            [
                rows[int(place * len(rows))]
                for place, rows in zip(places, (row_maker(text).rows for text in version), strict=True)
            ]
            for version in (texts, partners(chosen, random) if partners else texts)
        )
        longer = [max(pair, key=len) for pair in zip(clean, second, strict=True)]
        for part in length_batches(longer, _PASS_TOKENS[device.type]):
            labels = torch.tensor([chosen[index].label for index in part], device=device)
            losses = recipe.losses(classifier, Batch(padded(clean, part), padded(second, part), labels))
            while True:
                with mixed_precision(classifier), sdpa_kernel(_ATTENTION[device.type]):
                    loss = next(losses, None)
                if loss is None:
                    break
                (loss * len(part) / len(chosen)).backward()

    noisy = recipe.partner is Partner.NOISY
    descend(
        classifier.train(not noisy),  # dropout would count as a change of margin
        backward,
        title=schedule.title,
        steps=schedule.epochs * steps_per_epoch,
        learning_rate=schedule.learning_rate,
        seed=schedule.seed,
        checkpoints=checkpoints,
        boosts={classifier.word_embeddings.weight: _NOISY_EMBEDDING_BOOST} if noisy else {},
    )
    classifier.eval()


def _batches(examples: Sequence[Example], random: Random) -> list[list[Example]]:
    """Shuffled batches of texts of like length, which need little padding."""
    shuffled, size = random.sample(examples, len(examples)), _TEXTS_PER_STEP * _STEPS_SORTED_TOGETHER
    pools = (sorted(shuffled[at : at + size], key=lambda each: len(each.text)) for at in range(0, len(shuffled), size))
    batches = [pool[at : at + _TEXTS_PER_STEP] for pool in pools for at in range(0, len(pool), _TEXTS_PER_STEP)]
    return random.sample(batches, len(batches))
