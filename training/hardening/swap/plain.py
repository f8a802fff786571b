"""The plain classifier that hardening starts from, and is compared with."""

from torch import Tensor, nn

from mc2f.models.classifier.families import anatomy_of
from mc2f.models.classifier.network import Classifier
from mc2f.training.hardening.trainer import Trainer, clean_loss

_HEAD_BOOST = 30  # at the encoder's rate a new head takes hundreds of steps, and the encoder bends to make up for it
_HIGHEST_BOOSTED_RATE = 3e-3


def fine_tune(trainer: Trainer) -> None:
    """Teach the `trainer`'s new head its labels. The embeddings and the lowest third of the layers stay as they are."""
    classifier = trainer.classifier
    frozen = nn.ModuleList(_lower_parts(classifier)).requires_grad_(False)
    try:
        boost = min(_HEAD_BOOST, max(1, _HIGHEST_BOOSTED_RATE / trainer.schedule.learning_rate))
        boosts: dict[Tensor, float] = dict.fromkeys(classifier.head.parameters(), boost)
        trainer.run(clean_loss, dropout=False, boosts=boosts, title="Training the plain classifier")
    finally:
        frozen.requires_grad_(True)


def _lower_parts(classifier: Classifier) -> list[nn.Module]:
    backbone = classifier.encoder.backbone
    layers = anatomy.layers[: len(anatomy.layers) // 3] if (anatomy := anatomy_of(backbone)) else []
    parts = [part for layer in layers for part in vars(layer).values()]
    return [backbone.get_submodule("embeddings"), *parts] if parts else []
