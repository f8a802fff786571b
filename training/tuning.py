"""Training the classifier's weights with a recipe."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import torch

from mc2f.models.classifier import Classifier
from mc2f.models.rows import RowMaker, length_batches, pad
from mc2f.models.runtimes.hardware import mixed_precision
from mc2f.training.checkpoints import Checkpoints
from mc2f.training.descent import descend
from mc2f.training.recipes import Batch, Recipe
from mc2f.training.settings import Settings
from mc2f.training.splits import Example

_TEXTS_PER_STEP = 32
_FEWEST_STEPS = 200
# Padded tokens in one pass; a step adds up several. It bounds memory, whatever the texts' lengths.
_PASS_TOKENS = {"cpu": 1024, "cuda": 16384}


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    seed: int

    @classmethod
    def choose(cls, settings: Settings, classifier: Classifier, texts: int) -> Self:
        """Small files get more epochs, wide models a lower rate, and a trained classifier a light touch."""
        width = next(classifier.head.parameters()).shape[1]
        epochs = min(max(2, math.ceil(_FEWEST_STEPS * _TEXTS_PER_STEP / texts)), 20)
        rate = 1e-4 * min(1, 384 / width) ** 1.5
        if settings.classifier:
            epochs, rate = 1, rate / 3
        return cls(settings.epochs or epochs, settings.learning_rate or rate, settings.seed)


def tune(
    classifier: Classifier,
    row_maker: RowMaker,
    examples: Sequence[Example],
    recipe: Recipe,
    schedule: Schedule,
    checkpoints: Checkpoints,
) -> None:
    """Train in place, on the classifier's device. A long text gives one of its windows in each epoch."""
    device = next(classifier.parameters()).device
    steps_per_epoch = math.ceil(len(examples) / _TEXTS_PER_STEP)

    @lru_cache(maxsize=1)
    def shuffled(epoch: int) -> list[Example]:
        return random.Random(f"{schedule.seed} {epoch}").sample(examples, len(examples))

    def backward(step: int) -> None:
        epoch, place = divmod(step, steps_per_epoch)
        chosen = shuffled(epoch)[place::steps_per_epoch]
        windows = [row_maker(example.text).rows for example in chosen]
        rows = [options[int(torch.randint(len(options), ()))] for options in windows]
        for part in length_batches(rows, _PASS_TOKENS[device.type]):
            ids, mask = pad([rows[index] for index in part])
            labels = torch.tensor([chosen[index].label for index in part])
            with mixed_precision(device.type):
                loss = recipe.loss(classifier, Batch(ids.to(device), mask.to(device), labels.to(device)))
            (loss * len(part) / len(chosen)).backward()

    descend(
        classifier.train(),
        backward,
        title="Training the classifier",
        steps=schedule.epochs * steps_per_epoch,
        learning_rate=schedule.learning_rate,
        seed=schedule.seed,
        checkpoints=checkpoints,
    )
    classifier.eval()
