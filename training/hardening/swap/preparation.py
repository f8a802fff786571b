"""What comes before hardening: training the plain classifier, and smoothing its word embeddings."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mc2f.models.classifier.families import anatomy_of
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader.lexicon import Lexicon
from mc2f.training.hardening.trainer import Trainer, clean_loss
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus

_HEAD_BOOST = 30  # at the encoder's rate a new head takes hundreds of steps, and the encoder bends to make up for it
_HIGHEST_BOOSTED_RATE = 3e-3
_NEAREST = 12
_PULL = 0.5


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


@torch.no_grad()
def smooth_embeddings(
    classifier: Classifier, tokenizer: Tokenizer, lexicon: Lexicon, thesauri: Sequence[Thesaurus]
) -> None:
    """Draw the embedding of each of the `lexicon`'s words toward its synonyms', which gives hardening a head start.

    Only words that are one token move. Common synonyms pull harder, and each embedding keeps its length.
    """
    words = [word for word in lexicon.counts if not is_stop(word)]
    spellings = tokenizer.ids([f" {word}" for word in words])
    tokens = {word: ids[0] for word, ids in zip(words, spellings, strict=True) if len(ids) == 1}
    weight = classifier.word_embeddings.weight
    old = weight.clone()
    for word, token in tokens.items():
        nearest = next((near for thesaurus in thesauri if (near := thesaurus(word))), ())[:_NEAREST]
        if near := [other for other in nearest if other in tokens]:
            pulls = old.new_tensor([math.log(2 + lexicon.count(other)) for other in near])
            moved = old[token].lerp(pulls @ old[[tokens[other] for other in near]] / pulls.sum(), _PULL)
            weight[token] = moved * old[token].norm() / moved.norm().clamp(min=1e-12)
