"""Recipes: what the classifier is trained to minimise."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn

from mc2f.models.classifier import Classifier
from mc2f.training.settings import RecipeName


@dataclass(frozen=True)
class Batch:
    ids: Tensor
    mask: Tensor
    labels: Tensor


class Recipe(Protocol):
    def loss(self, classifier: Classifier, batch: Batch) -> Tensor:
        """The mean loss over the batch's rows."""


class FineTune:
    def loss(self, classifier: Classifier, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(classifier(batch.ids, batch.mask), batch.labels)


RECIPES: dict[RecipeName, Recipe] = {RecipeName.FINETUNE: FineTune()}
