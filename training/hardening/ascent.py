"""Recipes that train under perturbed word embeddings: FGM, FreeLB, FreeLB++ and GAT."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mc2f.models.classifier.network import Classifier
from mc2f.training.hardening.recipe import PairedRecipe, Version
from mc2f.training.hardening.trainer import Batch, Rows


@dataclass(frozen=True)
class Ascent:
    """Gradient ascent on the word embeddings, each text's step of length `size`.

    Without `start` it is FGM (Miyato et al. 2017): one step from the clean text. With it, it is FreeLB (Zhu et al.
    2020), which starts at random and trains on the mean loss along the way, inside `radius`. FreeLB++ (Li et al. 2021)
    has no radius.
    """

    size: float
    steps: int = 1
    start: float | None = None
    radius: float = torch.inf

    def losses(self, classifier: Classifier, rows: Rows, targets: Tensor, *, clean: bool) -> Iterator[Tensor]:
        """The loss on perturbed `rows`, after the unperturbed one if `clean` asks for it."""
        mask, shift = rows[1].unsqueeze(-1), self.origin(classifier, rows)
        if self.start is None:
            loss = classifier.task.loss(classifier(*rows, shift.requires_grad_()), targets)
            if clean:
                yield loss
            slope = shift.grad if shift.grad is not None else torch.autograd.grad(loss, shift)[0]
            yield classifier.task.loss(classifier(*rows, self.climb(shift, slope)), targets)
            return
        if clean:
            yield classifier.task.loss(classifier(*rows), targets)
        shift = shift.uniform_(-1, 1) * mask * self.start / (mask.sum(dim=1, keepdim=True) * shift.shape[2]).sqrt()
        for _ in range(self.steps):
            yield classifier.task.loss(classifier(*rows, shift.requires_grad_()), targets) / self.steps
            shift = self.climb(shift, shift.grad)

    @staticmethod
    def origin(classifier: Classifier, rows: Rows) -> Tensor:
        return rows[0].new_zeros((*rows[0].shape, classifier.word_embeddings.embedding_dim), dtype=torch.float32)

    def climb(self, shift: Tensor, slope: Tensor | None) -> Tensor:
        if slope is None:
            raise RuntimeError("a recipe's loss must be backpropagated before the next is asked for")
        moved = shift.detach() + self.size * slope / _lengths(slope)
        return moved * (self.radius / _lengths(moved)).clamp(max=1)


def _lengths(rows: Tensor) -> Tensor:
    lengths: Tensor = rows.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    return lengths


@dataclass(frozen=True)
class Adversarial(PairedRecipe):
    """Training under perturbed embeddings. With friendly versions it is GAT (its Eq. 6): the clean text, the perturbed
    text and the perturbed friendly text.
    """

    ascent: Ascent

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        gat = self.version is Version.FRIENDLY
        yield from self.ascent.losses(classifier, batch.clean, batch.targets, clean=gat or self.ascent.start is None)
        if gat:
            yield from self.ascent.losses(classifier, batch.attacked, batch.targets, clean=False)


# The step must be short against the embeddings: one of 0.5 can make a small model give every text the same label.
FGM = Adversarial(Ascent(size=0.15))
FREELB = Adversarial(Ascent(size=0.03, steps=5, start=0.05, radius=0.1))
FREELB_PLUS = Adversarial(Ascent(size=0.03, steps=10, start=0.05))
GAT_FGM = Adversarial(FGM.ascent, version=Version.FRIENDLY)
GAT_FREELB_PLUS = Adversarial(FREELB_PLUS.ascent, version=Version.FRIENDLY)
