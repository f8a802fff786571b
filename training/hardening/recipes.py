"""Recipes: what the classifier is trained to minimise."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, smooth_l1_loss

from mc2f.models.classifier.network import Classifier

Rows = tuple[Tensor, Tensor]  # token ids and attention mask


class Partner(Enum):
    """The second version of each text that a recipe trains on."""

    NONE = auto()
    NOISY = auto()
    ADVERSARIAL = auto()
    FRIENDLY = auto()


@dataclass(frozen=True)
class Batch:
    clean: Rows
    partner: Rows
    labels: Tensor


class Recipe(Protocol):
    @property
    def partner(self) -> Partner: ...

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        """Terms of the mean loss over the batch. Each is backpropagated before the next is asked for."""


@dataclass(frozen=True)
class FineTune:
    """Cross-entropy, also on the partners if there are any: that is ADA or FADA."""

    partner: Partner = Partner.NONE

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        yield cross_entropy(classifier(*batch.clean), batch.labels)
        if self.partner is not Partner.NONE:
            yield cross_entropy(classifier(*batch.partner), batch.labels)


@dataclass(frozen=True)
class SwapRecipe:
    """Cross-entropy on a text and on a random rewrite of it, and a penalty on any change of margin between them."""

    partner: Partner = Partner.NOISY
    pairing: float = 1.0

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        clean, noisy = classifier(*batch.clean).float(), classifier(*batch.partner).float()
        change = clean - noisy
        margins = change - change.gather(1, batch.labels[:, None])
        held = smooth_l1_loss(margins, torch.zeros_like(margins), reduction="none").sum(dim=1) / (clean.shape[1] - 1)
        yield cross_entropy(clean, batch.labels) + cross_entropy(noisy, batch.labels) + self.pairing * held.mean()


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

    def losses(self, classifier: Classifier, rows: Rows, labels: Tensor, *, clean: bool) -> Iterator[Tensor]:
        """The loss under perturbation, after the unperturbed one if `clean` asks for it."""
        mask, shift = rows[1].unsqueeze(-1), self.origin(classifier, rows)
        if self.start is None:
            loss = cross_entropy(classifier(*rows, shift.requires_grad_()), labels)
            if clean:
                yield loss
            slope = shift.grad if shift.grad is not None else torch.autograd.grad(loss, shift)[0]
            yield cross_entropy(classifier(*rows, self.climb(shift, slope)), labels)
            return
        if clean:
            yield cross_entropy(classifier(*rows), labels)
        shift = shift.uniform_(-1, 1) * mask * self.start / (mask.sum(dim=1, keepdim=True) * shift.shape[2]).sqrt()
        for _ in range(self.steps):
            yield cross_entropy(classifier(*rows, shift.requires_grad_()), labels) / self.steps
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
class Adversarial:
    """Training under perturbed embeddings. With friendly partners it is GAT (its Eq. 6): the clean text, the perturbed
    text and the perturbed friendly text.
    """

    ascent: Ascent
    partner: Partner = Partner.NONE

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        gat = self.partner is Partner.FRIENDLY
        yield from self.ascent.losses(classifier, batch.clean, batch.labels, clean=gat or self.ascent.start is None)
        if gat:
            yield from self.ascent.losses(classifier, batch.partner, batch.labels, clean=False)
