"""White-box access to a classifier: its margins, and the first-order effect of a word swap (HotFlip, Ebrahimi 2018)."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.rows import Row, RowMaker, length_batches, pad, window_starts
from mc2f.models.reader.normalisation import plain_form, prepare
from mc2f.models.runtimes.hardware import mixed_precision
from mc2f.training.attacks.draft import Draft, Swap

_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


@dataclass(frozen=True)
class Question:
    text: str
    label: int
    gradient: bool = False


@dataclass(frozen=True)
class Margin:
    """The log-odds against the label, their gradient on each row's word embeddings, and the tokens spent."""

    value: float
    wrong: bool
    gradients: list[Tensor]
    tokens: int


class WhiteBox:
    def __init__(self, classifier: Classifier, row_maker: RowMaker) -> None:
        self._classifier = classifier
        self._row_maker = row_maker
        self._embeddings = classifier.word_embeddings
        self._tokenizer = row_maker.tokenizer
        self._prefix = len(self._tokenizer.prefix)
        self._specials = self._prefix + len(self._tokenizer.suffix)

    def answer(self, questions: Sequence[Question]) -> list[Margin]:
        margins: dict[int, Margin] = {}
        with _evaluating(self._classifier), mixed_precision(self._classifier):
            for gradient in (False, True):
                chosen = {index: asked for index, asked in enumerate(questions) if asked.gradient == gradient}
                margins.update(zip(chosen, self._margins(list(chosen.values()), gradient), strict=True))
        return [margins[index] for index in range(len(questions))]

    @torch.no_grad()
    def rank(self, draft: Draft, margin: Margin, options: dict[int, list[str]]) -> list[Swap]:
        """The swaps by their estimated gain in margin, best first; of those that give the same tokens, only one."""
        prepared = prepare(draft.text)
        ids, spans = self._tokenizer.located(plain_form(prepared.text))
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        gradient = self._per_token(margin.gradients, len(ids))
        gains: dict[Swap, float] = {}
        for place, words in options.items():
            start, end = (bisect_left(prepared.offsets, edge) for edge in draft.span(place))
            tokens = slice(bisect_right(ends, start), bisect_left(starts, end))
            if ids[tokens]:
                spellings = self._spellings(words, ids[tokens])
                vectors = self._mean_embeddings([ids[tokens], *spellings.values()])
                effects = (vectors[1:] - vectors[0]) @ gradient[tokens].sum(dim=0)
                gains.update(zip(((place, word) for word in spellings), effects.tolist(), strict=True))
        return sorted(gains, key=lambda swap: -gains[swap])

    def _spellings(self, words: list[str], current: list[int]) -> dict[str, list[int]]:
        distinct: dict[Row, str] = {}
        for word, ids in zip(words, self._tokenizer.ids([f" {word}" for word in words]), strict=True):
            distinct.setdefault(tuple(ids), word)
        return {word: list(ids) for ids, word in distinct.items() if ids and list(ids) != current}

    def _mean_embeddings(self, spellings: list[list[int]]) -> Tensor:
        weight = self._embeddings.weight
        flat = torch.tensor([token for ids in spellings for token in ids], device=weight.device)
        offsets = torch.tensor(list(accumulate(map(len, spellings[:-1]), initial=0)), device=weight.device)
        return nn.functional.embedding_bag(flat, weight, offsets, mode="mean")

    def _per_token(self, rows: list[Tensor], length: int) -> Tensor:
        """Add up the windows' gradients at each of the text's tokens."""
        width = min(length, self._row_maker.window - self._specials)
        total = rows[0].new_zeros(length, rows[0].shape[1])
        for start, row in zip(window_starts(length, width), rows, strict=False):
            total[start : start + width] += row[self._prefix : self._prefix + width]
        return total

    def _margins(self, questions: list[Question], gradient: bool) -> Iterator[Margin]:
        items = [self._row_maker(question.text) for question in questions]
        rows = [row for item in items for row in item.rows]
        labels = [question.label for question, item in zip(questions, items, strict=True) for _ in item.rows]
        logits: dict[int, list[float]] = {}
        gradients: dict[int, Tensor] = {}
        for batch in length_batches(rows, _BATCH_TOKENS.get(self._embeddings.weight.device.type, 1024)):
            values, slopes = self._run([rows[row] for row in batch], [labels[row] for row in batch], gradient)
            logits.update(zip(batch, values.tolist(), strict=True))
            gradients.update(zip(batch, slopes, strict=False))
        ends = pairwise(accumulate((len(item.rows) for item in items), initial=0))
        for question, item, (first, last) in zip(questions, items, ends, strict=True):
            task = self._classifier.task
            deciding = task.combine(np.array([logits[row] for row in range(first, last)]))
            value = float(task.margin(torch.from_numpy(deciding)[None], torch.tensor([question.label])))
            own = [gradients[row] for row in range(first, last)] if gradient else []
            yield Margin(value, question.label not in task.given(deciding), own, item.cost * (3 if gradient else 1))

    def _run(self, rows: list[Row], labels: list[int], gradient: bool) -> tuple[Tensor, list[Tensor]]:
        device = self._embeddings.weight.device
        ids, mask = (tensor.to(device) for tensor in pad(rows))
        if not gradient:
            with torch.no_grad():
                return self._classifier(ids, mask), []
        shift = self._embeddings.weight.new_zeros((*ids.shape, self._embeddings.embedding_dim), requires_grad=True)
        with torch.enable_grad():
            logits, objective = self._objective(ids, mask, shift, torch.tensor(labels, device=device))
            (slopes,) = torch.autograd.grad(objective.sum(), shift)
        return logits.detach(), list(slopes.to(self._embeddings.weight.dtype))

    def _objective(self, ids: Tensor, mask: Tensor, shift: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' logits, and what the attacker wants to raise in each row."""
        logits = self._classifier(ids, mask, shift)
        return logits, self._classifier.task.margin(logits, labels)


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training
