"""Draws each word's embedding toward those of its synonyms, which gives hardening a head start."""

import math
from collections.abc import Sequence

import torch

from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader.lexicon import Lexicon
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus

_NEAREST = 12
_PULL = 0.5


@torch.no_grad()
def smooth_embeddings(
    classifier: Classifier, tokenizer: Tokenizer, lexicon: Lexicon, thesauri: Sequence[Thesaurus]
) -> None:
    """Only words that are one token move. Common synonyms pull harder, and each embedding keeps its length."""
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
