"""What a recipe is: a loss, and whatever has to happen before and after the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from torch import Tensor

from mc2f.models.classifier.network import Classifier
from mc2f.training.attacks.pairs import Pair
from mc2f.training.hardening.trainer import Batch, Schedule, Trainer


@dataclass(frozen=True)
class Recipe(ABC):
    @abstractmethod
    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        """Terms of the `classifier`'s mean loss over a `batch`. Each is backpropagated before the next is asked for."""

    def schedule(self, usual: Schedule, *, from_scratch: bool, texts: int) -> Schedule:
        """Its default for so many `texts`, in place of the `usual` one. `from_scratch` says that the head is new."""
        return usual

    def apply(self, trainer: Trainer) -> dict[str, str]:
        """Train the `trainer`'s classifier. If each text was paired with one attacked version, give those versions."""
        trainer.run(self.losses)
        return {}


class Version(StrEnum):
    """Which of a pair's attacked texts to train on."""

    ADVERSARIAL = "adversarial"
    FRIENDLY = "friendly"

    def of(self, pair: Pair) -> str:
        """That text of a `pair`, or the original if the attack failed."""
        if pair.adversarial is None:
            return pair.original
        return pair.adversarial if self is Version.ADVERSARIAL else pair.friendly


@dataclass(frozen=True, kw_only=True)
class PairedRecipe(Recipe):
    """With a `version`, every text is attacked once before the training, and batches hold that version of it too."""

    version: Version | None = None

    def apply(self, trainer: Trainer) -> dict[str, str]:
        if self.version is None:
            return super().apply(trainer)
        trainer.ensure_trained()
        versions = {pair.original: self.version.of(pair) for pair in trainer.make_pairs()}
        trainer.run(self.losses, lambda examples, _: [versions.get(text, text) for text, _ in examples])
        return versions
