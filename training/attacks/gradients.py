"""White-box access to a classifier: its replies, and the first-order effect of a word swap (HotFlip, Ebrahimi 2018)."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor, nn

from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.rows import Row, RowMaker, length_batches, pad, window_starts
from mc2f.models.reader.normalisation import plain_form, prepare
from mc2f.models.runtimes.mixed_precision import mixed_precision
from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.search_space import Gradient, Ranker

_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


class WhiteBox:
    """A `classifier` whose weights the attacker holds, with the `row_maker` that cuts texts for it."""

    def __init__(self, classifier: Classifier, row_maker: RowMaker) -> None:
        self._classifier = classifier
        self._row_maker = row_maker
        self._embeddings = classifier.word_embeddings
        self._tokenizer = row_maker.tokenizer
        self._prefix = len(self._tokenizer.prefix)
        self._specials = self._prefix + len(self._tokenizer.suffix)

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        """The classifier's reply to each of the `texts`."""
        task = self._classifier.task
        with torch.no_grad():
            by_text = self._each_row(texts, lambda ids, mask, _: self._classifier(ids, mask))
        return [Reply.of(task.combine(torch.stack(rows).double().cpu().numpy()), task) for rows in by_text]

    def gradients(self, texts: Sequence[str], labels: Sequence[int]) -> list[list[Tensor]]:
        """For each row of the `texts`, the gradient on its word embeddings of the log-odds against its text's label."""
        weight = self._embeddings.weight

        def slopes(ids: Tensor, mask: Tensor, owners: list[int]) -> Tensor:
            shift = weight.new_zeros((*ids.shape, weight.shape[1]), requires_grad=True)
            with torch.enable_grad():
                objective = self._objective(ids, mask, shift, ids.new_tensor([labels[text] for text in owners]))
                return torch.autograd.grad(objective.sum(), shift)[0].to(weight.dtype)

        return self._each_row(texts, slopes)

    def rankers(self, asked: Sequence[Gradient]) -> list[Ranker]:
        """For each gradient that is `asked` for, a function that ranks swaps by it."""
        found = self.gradients([each.draft.text for each in asked], [each.label for each in asked])
        return [partial(self._rank, each.draft, rows) for each, rows in zip(asked, found, strict=True)]

    @torch.no_grad()
    def _rank(self, draft: Draft, rows: list[Tensor], options: dict[int, list[str]]) -> list[Swap]:
        """The swaps by their estimated gain in margin, best first; of those that give the same tokens, only one."""
        prepared = prepare(draft.text)
        ids, spans = self._tokenizer.located(plain_form(prepared.text))
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        gradient = self._per_token(rows, len(ids))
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

    def _each_row(self, texts: Sequence[str], run: Callable[[Tensor, Tensor, list[int]], Tensor]) -> list[list[Tensor]]:
        """What `run` gives for each row of each text. It gets a batch's ids, its mask, and the text of each row."""
        rows = [(owner, row) for owner, text in enumerate(texts) for row in self._row_maker(text).rows]
        device, found = self._embeddings.weight.device, dict[int, Tensor]()
        with _evaluating(self._classifier), mixed_precision(self._classifier):
            for batch in length_batches([row for _, row in rows], _BATCH_TOKENS.get(device.type, 1024)):
                ids, mask = (tensor.to(device) for tensor in pad([rows[index][1] for index in batch]))
                found.update(zip(batch, run(ids, mask, [rows[index][0] for index in batch]), strict=True))
        by_text: list[list[Tensor]] = [[] for _ in texts]
        for index, (owner, _) in enumerate(rows):
            by_text[owner].append(found[index])
        return by_text

    def _objective(self, ids: Tensor, mask: Tensor, shift: Tensor, labels: Tensor) -> Tensor:
        """What the attacker wants to raise in each row."""
        margins: Tensor = self._classifier.task.margin(self._classifier(ids, mask, shift), labels)
        return margins


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training
