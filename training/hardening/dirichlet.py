"""Dirichlet Neighborhood Ensemble (DNE, Zhou et al. 2021): each word is trained on as a mixture of its synonyms.

As published, it also votes over random mixtures when it classifies. That is left out, so that verdicts are repeatable.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional

from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.training.attacks.draft import Draft
from mc2f.training.hardening.recipe import Recipe
from mc2f.training.hardening.trainer import Batch, Trainer
from mc2f.training.lexicon.thesaurus import Thesaurus, thesauri_with

_NEAREST = 8
_CORNERS = 24


@dataclass(frozen=True)
class Hulls:
    """For each token, the `corners` of its convex hull, itself first, and their `concentrations`: (tokens, corners).

    A concentration of 0 marks padding.
    """

    corners: Tensor
    concentrations: Tensor


@dataclass(frozen=True)
class Dirichlet(Recipe):
    """A word and its synonyms have the concentration `near`, and their synonyms have `far`.

    The logarithms of each word's weights take one `step` up the loss, and both mixtures are trained on.
    """

    near: float = 1.0
    far: float = 0.5
    step: float = 10.0
    hulls: Hulls | None = field(default=None, repr=False)

    def apply(self, trainer: Trainer) -> dict[str, str]:
        drafts = (Draft.of(text) for text, _ in trainer.examples)
        words = {draft.word(place) for draft in drafts for place in draft.open_places()}
        hulls = self.hulls_of(
            trainer.classifier, trainer.row_maker.tokenizer, sorted(words), thesauri_with(trainer.synonyms)[0]
        )
        trainer.run(replace(self, hulls=hulls).losses)
        return {}

    def hulls_of(
        self, classifier: Classifier, tokenizer: Tokenizer, words: Sequence[str], thesaurus: Thesaurus
    ) -> Hulls:
        """The hulls of these `words` in a `thesaurus`. Only words that are one token have one, or are in one."""
        weight = classifier.word_embeddings.weight
        corners = torch.arange(len(weight))[:, None].repeat(1, _CORNERS)
        concentrations = torch.zeros(corners.shape)
        concentrations[:, 0] = self.near
        for word in words:
            first = thesaurus(word.lower())[:_NEAREST]
            second = [other for synonym in first for other in thesaurus(synonym)[:_NEAREST]]
            spellings = tokenizer.ids([f" {each}" for each in (word, *first, *second)])
            if len(spellings[0]) == 1:
                found: dict[int, float] = {}
                for rank, ids in enumerate(spellings):
                    if len(ids) == 1 and len(found) < _CORNERS:
                        found.setdefault(ids[0], self.near if rank <= len(first) else self.far)
                corners[spellings[0][0], : len(found)] = torch.tensor(list(found))
                concentrations[spellings[0][0], : len(found)] = torch.tensor(list(found.values()))
        return Hulls(corners.to(weight.device), concentrations.to(weight.device))

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        if self.hulls is None:
            raise RuntimeError("the hulls come from the training texts, in `apply`")
        ids, mask = batch.clean
        corners, concentrations = self.hulls.corners[ids], self.hulls.concentrations[ids]
        # Gamma variates, once normalised, are a Dirichlet sample.
        draws = torch.distributions.Gamma(concentrations.clamp(min=self.far), 1.0).sample()
        logits = draws.log().masked_fill(concentrations == 0, -torch.inf).requires_grad_()

        def loss(logits: Tensor) -> Tensor:
            points = classifier.word_embeddings(corners)
            shift = (logits.softmax(dim=-1)[..., None] * points).sum(dim=-2) - points[..., 0, :]
            whole: Tensor = classifier.task.loss(classifier(ids, mask, shift), batch.targets)
            return whole / 2

        yield loss(logits)
        if logits.grad is None:
            raise RuntimeError("a recipe's loss must be backpropagated before the next is asked for")
        yield loss(logits.detach() + self.step * functional.normalize(logits.grad, dim=-1))


DNE = Dirichlet()
