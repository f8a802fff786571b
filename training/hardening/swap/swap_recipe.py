"""The `swap` recipe: from a plain classifier, smooth the embeddings, and train on texts beside their rewrites."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from mc2f.models.classifier.network import Classifier
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.data.splits import Labelled
from mc2f.training.hardening.recipe import Recipe
from mc2f.training.hardening.swap.blending import Blend, weights_of
from mc2f.training.hardening.swap.preparation import fine_tune, smooth_embeddings
from mc2f.training.hardening.swap.rewriter import Noise, Rewriter
from mc2f.training.hardening.trainer import Batch, Schedule, Trainer
from mc2f.training.lexicon.thesaurus import thesauri_with

_FEWEST_TEXTS = 1500  # that each stage sees; a small file gets more epochs
_MOST_EPOCHS = 10
_MAJORITY = 3  # hardening takes at most so many texts of one class for each of the others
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
            truth = batch.targets.argmax(dim=1) if batch.targets.is_floating_point() else batch.targets
            change, margins = change - change.gather(1, truth[:, None]), margins - 1
        held = smooth_l1_loss(change, torch.zeros_like(change), reduction="none").sum(dim=1) / margins
        yield task.loss(clean, batch.targets) + task.loss(rewritten, batch.targets) + self.pairing * held.mean()

    def schedule(self, usual: Schedule, *, from_scratch: bool, texts: int) -> Schedule:
        """A new head gets these epochs twice: plain, and then hardening."""
        epochs = min(math.ceil(_FEWEST_TEXTS / texts), _MOST_EPOCHS)
        return replace(usual, epochs=max(epochs, 1 if from_scratch else 2))

    def shares(self, *, from_scratch: bool) -> tuple[float, ...]:
        """How much of the hardening to keep, most first. A trained classifier knows more than the user's file does."""
        return (1, 0.7, 0.4, 0.2) if from_scratch else (0.5, 0.3, 0.15)

    def apply(self, trainer: Trainer) -> dict[str, str]:
        self.train(trainer).keep(self.shares(from_scratch=trainer.from_scratch)[0])
        return {}

    def train(self, trainer: Trainer) -> Blend:
        """Harden the `trainer`'s classifier, and give the way back to the plain one."""
        lexicon = trainer.row_maker.reader.lexicon if trainer.row_maker.reader else None
        trainer, thesauri = trainer.as_read(), thesauri_with(trainer.synonyms)
        classifier, row_maker = trainer.classifier, trainer.row_maker
        if trainer.from_scratch:
            fine_tune(trainer)
        plain, filler = weights_of(classifier), []
        if lexicon:
            smooth_embeddings(classifier, row_maker.tokenizer, lexicon, thesauri)
            neutral = (word for word in lexicon.counts if lexicon.is_common(word) and word not in lexicon.tied)
            filler = sorted(neutral, key=lambda word: (-lexicon.count(word), word))[:_FILLER_WORDS]
        replace(trainer, examples=_thinned(trainer.examples)).run(
            self.losses,
            Rewriter(Noise(thesauri, filler, row_maker.window), WhiteBox(classifier, row_maker)),
            dropout=False,  # it would count as a change of margin
            boosts={classifier.word_embeddings.weight: _EMBEDDING_BOOST},
            title="Hardening the classifier",
        )
        return Blend(classifier, plain, row_maker.windows([text for text, _ in trainer.examples]))


def _thinned(examples: Sequence[Labelled]) -> list[Labelled]:
    """Fewer of a class that dwarfs the others, such as ham. The last stay, since corrections come last."""
    ((commonest, count),) = Counter(labels for _, labels in examples).most_common(1)
    others = len(examples) - count
    places = [place for place, (_, labels) in enumerate(examples) if labels == commonest]
    dropped = set(places[: -max(_MAJORITY * others, _FEWEST_TEXTS - others)])
    return [example for place, example in enumerate(examples) if place not in dropped]


SWAP = SwapRecipe()
