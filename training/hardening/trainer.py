"""Training a classifier's weights on a loss that a recipe gives."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from mc2f.common.checkpoints import Checkpoints
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.classifier.rows import Row, RowMaker, length_batches, pad
from mc2f.models.reader.normalisation import prepare
from mc2f.models.runtimes.mixed_precision import mixed_precision
from mc2f.training.attacks.pairs import Pair, PairAttack, make_pairs
from mc2f.training.data.splits import Labelled
from mc2f.training.optimiser import descend

_TEXTS_PER_STEP = 32
_FEWEST_STEPS = 200
_STEPS_SORTED_TOGETHER = 12
# Padded tokens in one pass; a step adds up several. It bounds memory, whatever the texts' lengths.
_PASS_TOKENS = {"cpu": 1536, "cuda": 16384}
# On a CPU, the fused kernel's backward pass in bfloat16 is several times slower than plain products.
_ATTENTION = {"cpu": [SDPBackend.MATH], "cuda": [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]}

Rows = tuple[Tensor, Tensor]  # token ids and attention mask


@dataclass(frozen=True)
class Batch:
    """Some `clean` texts, their `attacked` versions (themselves if there are none), and `targets` for `Task.loss`."""

    clean: Rows
    attacked: Rows
    targets: Tensor


Losses = Callable[[Classifier, Batch], Iterator[Tensor]]
Rewrite = Callable[[Sequence[Labelled], Random], list[str]]


def clean_loss(classifier: Classifier, batch: Batch) -> Iterator[Tensor]:
    """The `classifier`'s cross-entropy on the clean texts of a `batch`."""
    yield classifier.task.loss(classifier(*batch.clean), batch.targets)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    seed: int

    @classmethod
    def usual(cls, classifier: Classifier, texts: int, seed: int) -> Self:
        """Few `texts` get more epochs, and a wide `classifier` a lower rate."""
        epochs = min(max(2, math.ceil(_FEWEST_STEPS * _TEXTS_PER_STEP / texts)), 20)
        return cls(epochs, 1e-4 * min(1, 384 / classifier.word_embeddings.embedding_dim) ** 1.5, seed)


@dataclass(frozen=True)
class Trainer:
    """Trains a `model` in place, on the device where it lies. `from_scratch` says that its head is untrained.

    `variant` names the run among those that share the `checkpoints`. They share their first epoch and their pairs.
    If `answers` gives each text a probability of each label, those are learnt in place of the examples' labels.
    """

    model: Pretrained
    examples: Sequence[Labelled]
    schedule: Schedule
    checkpoints: Checkpoints
    synonyms: Mapping[str, Sequence[str]] | None = None
    from_scratch: bool = False
    variant: str = ""
    answers: Mapping[str, Sequence[float]] | None = None

    @property
    def classifier(self) -> Classifier:
        return self.model.classifier

    @property
    def row_maker(self) -> RowMaker:
        return self.model.row_maker

    def as_read(self) -> Self:
        """With each text as the reader gives it, and no reader. A text is then read once, and its rewrites never."""
        read = {text: reading_of(text, self.row_maker) for text, _ in self.examples}
        return replace(
            self,
            model=replace(self.model, row_maker=self.row_maker.with_reader(None)),
            examples=[Labelled(read[text], labels) for text, labels in self.examples],
            answers=self.answers and {read[text]: self.answers[text] for text in read},
        )

    def ensure_trained(self) -> None:
        """Give an untrained head one epoch of plain fine-tuning."""
        if self.from_scratch:
            first = replace(self, schedule=replace(self.schedule, epochs=1), variant="")
            first.run(clean_loss, title="Training a first classifier")

    def make_pairs(self) -> list[Pair]:
        """Attack every example once."""
        attack = PairAttack(self.classifier, self.row_maker, self.synonyms, self.schedule.seed)
        return make_pairs(attack, self.examples, "Making pairs", self.checkpoints)

    def run(
        self,
        losses: Losses,
        rewrite: Rewrite | None = None,
        *,
        dropout: bool = True,
        boosts: Mapping[Tensor, float] | None = None,
        title: str = "Training the classifier",
    ) -> None:
        """Minimise the sum of the `losses`.

        Args:
            losses: Gives the terms of a batch's mean loss.
            rewrite: Gives the attacked version of each example of a step.
            dropout: Whether dropout is on.
            boosts: Multiplies the learning rate of some weights.
            title: Names the progress bar and the checkpoint.
        """
        seed, per_epoch = self.schedule.seed, math.ceil(len(self.examples) / _TEXTS_PER_STEP)
        batches = lru_cache(maxsize=1)(lambda epoch: _batches(self.examples, Random(f"{seed} {epoch}")))

        def backward(step: int) -> None:
            examples = batches(step // per_epoch)[step % per_epoch]
            with _sparse_gradients(self.classifier.word_embeddings):
                self._backward(losses, rewrite, examples, Random(f"{seed} step {step}"))

        descend(
            self.classifier.train(dropout),
            backward,
            title=title,
            steps=self.schedule.epochs * per_epoch,
            learning_rate=self.schedule.learning_rate,
            seed=seed,
            checkpoints=self.checkpoints.within(self.variant),
            boosts=boosts or {},
        )
        self.classifier.eval()

    def _backward(self, losses: Losses, rewrite: Rewrite | None, examples: list[Labelled], random: Random) -> None:
        """Leave one step's gradients in the classifier. A long text gives one of its windows."""
        device = next(self.classifier.parameters()).device
        places, texts = [random.random() for _ in examples], [text for text, _ in examples]
        clean = list(map(self._window, texts, places))
        attacked = list(map(self._window, rewrite(examples, random), places)) if rewrite else clean
        targets = self._targets(examples).to(device)

        def padded(rows: Sequence[Row], part: list[int]) -> Rows:
            ids, mask = pad([rows[index] for index in part])
            return ids.to(device), mask.to(device)

        longer = [max(pair, key=len) for pair in zip(clean, attacked, strict=True)]
        for part in length_batches(longer, _PASS_TOKENS[device.type]):
            terms = losses(self.classifier, Batch(padded(clean, part), padded(attacked, part), targets[part]))
            while True:
                with mixed_precision(self.classifier), sdpa_kernel(_ATTENTION[device.type]):
                    loss = next(terms, None)
                if loss is None:
                    break
                (loss * len(part) / len(examples)).backward()

    def _window(self, text: str, place: float) -> Row:
        rows = self.row_maker(text).rows
        return rows[int(place * len(rows))]

    def _targets(self, examples: Sequence[Labelled]) -> Tensor:
        if self.answers:
            return torch.tensor([self.answers[text] for text, _ in examples])
        if self.classifier.task.exclusive:
            return torch.tensor([label for _, (label,) in examples])
        return torch.tensor([[label in labels for label in range(len(self.model.labels))] for _, labels in examples])


def reading_of(text: str, row_maker: RowMaker) -> str:
    """A `text` as the `row_maker`'s reader, if it has one, gives it to the classifier."""
    return row_maker.reader.read(prepare(text)).text if row_maker.reader else text


@contextmanager
def _sparse_gradients(embeddings: nn.Embedding) -> Iterator[None]:
    """On a CPU, each pass would otherwise fill a gradient as large as the whole table. A step now fills one."""
    embeddings.sparse = embeddings.weight.is_cpu
    try:
        yield
    finally:
        embeddings.sparse = False
    if embeddings.weight.grad is not None:
        embeddings.weight.grad = embeddings.weight.grad.to_dense()


def _batches(examples: Sequence[Labelled], random: Random) -> list[list[Labelled]]:
    """Shuffled batches of texts of like length, which need little padding."""
    shuffled, size = random.sample(examples, len(examples)), _TEXTS_PER_STEP * _STEPS_SORTED_TOGETHER
    pools = (sorted(shuffled[at : at + size], key=lambda each: len(each.text)) for at in range(0, len(shuffled), size))
    batches = [pool[at : at + _TEXTS_PER_STEP] for pool in pools for at in range(0, len(pool), _TEXTS_PER_STEP)]
    return random.sample(batches, len(batches))
