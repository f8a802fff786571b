"""Subspace Defense (Zheng et al. 2024): the head reads only a learnt subspace of the features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from mc2f.models.classifier.network import Classifier, TrainableHead
from mc2f.models.classifier.rows import Row, length_batches, pad
from mc2f.training.hardening.ascent import FGM, Ascent
from mc2f.training.hardening.recipe import Recipe
from mc2f.training.hardening.trainer import Batch, Trainer

_PASS_TOKENS = 2048
_TEXTS_FOR_COMPONENTS = 256


class ProjectedHead(TrainableHead):
    """A head behind a linear autoencoder, which starts as the leading principal components of some features."""

    def __init__(self, head: TrainableHead, features: Tensor, dim: int) -> None:
        super().__init__(*cast(list[nn.Linear], head.layers), activation=head.activation)
        mean = features.mean(dim=0)
        basis = torch.linalg.svd(features - mean).Vh[:dim]
        self.down, self.up = nn.Parameter(basis.clone()), nn.Parameter(basis.T.contiguous())
        self.offset = nn.Parameter(mean - basis.T @ basis @ mean)

    def project(self, features: Tensor) -> Tensor:
        return features @ self.down.T @ self.up.T + self.offset

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.project(features))

    @torch.no_grad()
    def fold(self) -> None:
        """Multiply the projection into the first layer, which this head shares with the plain one."""
        first = cast(nn.Linear, self.layers[0])
        first.bias.add_(first.weight @ self.offset)
        first.weight.copy_(first.weight @ self.up @ self.down)


@dataclass(frozen=True)
class Subspace(Recipe):
    """Cross-entropy on clean and perturbed texts, the error of reconstructing the clean features, and a penalty on
    dependence between the part of a perturbation that the subspace keeps and the part that it discards.
    """

    ascent: Ascent
    dim: int = 10
    independence: float = 1.0

    def apply(self, trainer: Trainer) -> dict[str, str]:
        trainer.ensure_trained()  # only then do the leading directions tell the classes apart
        rows = [trainer.row_maker(text).rows[0] for text, _ in trainer.examples[:_TEXTS_FOR_COMPONENTS]]
        with self.projecting(trainer.classifier, rows):
            return super().apply(trainer)

    @contextmanager
    def projecting(self, classifier: Classifier, rows: Sequence[Row]) -> Iterator[None]:
        """Put a projection, started from these `rows`, before the `classifier`'s head, and fold it in at the end."""
        plain, device = classifier.head, classifier.word_embeddings.weight.device
        with torch.no_grad():
            parts = (pad([rows[index] for index in part]) for part in length_batches(rows, _PASS_TOKENS))
            features = torch.cat([classifier.eval().features(ids.to(device), mask.to(device)) for ids, mask in parts])
        classifier.head = projected = ProjectedHead(plain, features, max(self.dim, len(plain(features[0]))))
        yield
        projected.fold()
        classifier.head = plain

    def losses(self, classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
        head, shift = cast(ProjectedHead, classifier.head), self.ascent.origin(classifier, batch.clean)
        clean = classifier.features(*batch.clean, shift.requires_grad_())
        loss = classifier.task.loss(head(clean), batch.targets)
        yield loss + mse_loss(head.project(clean.detach()).float(), clean.detach().float())
        moved = classifier.features(*batch.clean, self.ascent.climb(shift, shift.grad))
        kept, discarded = head.project(moved) - head.project(clean.detach()), moved - head.project(moved)
        yield classifier.task.loss(head(moved), batch.targets) + self.independence * hsic(kept, discarded)


def hsic(left: Tensor, right: Tensor) -> Tensor:
    """The Hilbert-Schmidt independence criterion of paired rows, with Gaussian kernels as wide as the mean distance."""
    with torch.autocast(left.device.type, enabled=False):
        return (_centred_kernel(left.float()) * _centred_kernel(right.float())).sum() / max(len(left) - 1, 1) ** 2


def _centred_kernel(rows: Tensor) -> Tensor:
    squares = (rows[:, None] - rows).square().sum(dim=2)
    kernel = torch.exp(-squares / squares.detach().mean().clamp(min=1e-12))
    return kernel - kernel.mean(dim=0) - kernel.mean(dim=1, keepdim=True) + kernel.mean()


SUBSPACE = Subspace(FGM.ascent)
