"""The `swap` recipe: smooth the embeddings, train on texts beside their rewrites, and step half the way back."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from mc2f.models.classifier.network import Classifier
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.hardening.recipe import Recipe
from mc2f.training.hardening.swap.blending import step_back
from mc2f.training.hardening.swap.guidance import Guidance
from mc2f.training.hardening.swap.noise import Noise
from mc2f.training.hardening.swap.smoothing import smooth_embeddings
from mc2f.training.hardening.trainer import Batch, Trainer
from mc2f.training.lexicon.thesaurus import thesauri_with

_FILLER_WORDS = 500
_EMBEDDING_BOOST = 5  # a rare synonym is seen a few times in all, and must be learnt from those


@dataclass(frozen=True)
class SwapRecipe(Recipe):
    """Cross-entropy on a text and on a rewrite of it, and a penalty of weight `pairing` on any change of margin."""

    pairing: float = 1.0

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        clean, rewritten = classifier(*batch.clean).float(), classifier(*batch.attacked).float()
        task, change, margins = classifier.task, clean - rewritten, clean.shape[1]
        if task.exclusive:  # a softmax reads only the differences from the true class; a sigmoid reads its own logit
            change, margins = change - change.gather(1, batch.targets[:, None]), margins - 1
        held = smooth_l1_loss(change, torch.zeros_like(change), reduction="none").sum(dim=1) / margins
        yield task.loss(clean, batch.targets) + task.loss(rewritten, batch.targets) + self.pairing * held.mean()

    def apply(self, trainer: Trainer) -> dict[str, str]:
        classifier, row_maker, thesauri = trainer.classifier, trainer.row_maker, thesauri_with(trainer.synonyms)
        starts = [] if trainer.from_scratch else [weight.detach().clone() for weight in classifier.parameters()]
        filler, lexicon = [], row_maker.reader.lexicon if row_maker.reader else None
        if lexicon:
            smooth_embeddings(classifier, row_maker.tokenizer, lexicon, thesauri)
            neutral = (word for word in lexicon.counts if lexicon.is_common(word) and word not in lexicon.tied)
            filler = sorted(neutral, key=lambda word: (-lexicon.count(word), word))[:_FILLER_WORDS]
        box = WhiteBox(classifier, row_maker.with_reader(None))
        guidance = Guidance(Noise(thesauri, filler, row_maker.window), box)
        # Dropout would count as a change of margin.
        trainer.run(self.losses, guidance, dropout=False, embedding_boost=_EMBEDDING_BOOST)
        if starts:
            step_back(classifier, starts, (row_maker(text) for text, _ in trainer.examples))
        return {}


SWAP = SwapRecipe()
