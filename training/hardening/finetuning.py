"""Plain fine-tuning, alone or with adversarial data augmentation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from mc2f.models.classifier.network import Classifier
from mc2f.training.hardening.recipe import PairedRecipe, Version
from mc2f.training.hardening.trainer import Batch, Schedule, clean_loss


@dataclass(frozen=True)
class FineTune(PairedRecipe):
    """Cross-entropy on the texts, and on their attacked versions if there are any."""

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        yield from clean_loss(classifier, batch)
        if self.version:
            yield classifier.task.loss(classifier(*batch.attacked), batch.targets)

    def schedule(self, usual: Schedule, *, from_scratch: bool, texts: int) -> Schedule:
        """A trained classifier has little to learn from clean texts, and much to forget."""
        if from_scratch or self.version:
            return usual
        return replace(usual, epochs=1, learning_rate=usual.learning_rate / 3)


FINETUNE = FineTune()
ADA = FineTune(version=Version.ADVERSARIAL)
FADA = FineTune(version=Version.FRIENDLY)
