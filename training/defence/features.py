"""Running the frozen classifier over many texts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from mc2f.common.arrays import Array, to_numpy
from mc2f.common.checkpoints import Checkpoints
from mc2f.common.errors import UserError
from mc2f.common.progress import progress
from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.task import Task
from mc2f.models.defender import Defender
from mc2f.models.encoder_job import EncoderJob, finish
from mc2f.models.reader import Reader
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.views.scorer import ScoredText, Scorer
from mc2f.training.data.splits import Labelled

_TEXTS_AT_ONCE = 256


@dataclass(frozen=True)
class FrozenClassifier:
    row_maker: RowMaker
    runtime: EncoderRuntime
    task: Task

    def with_reader(self, reader: Reader | None) -> Self:
        return replace(self, row_maker=self.row_maker.with_reader(reader))

    def encode(self, texts: Sequence[str], title: str, *, start: int = 0) -> Iterator[ScoredText]:
        """The main view of each of the `texts` from number `start` on. `title` names the progress bar."""
        scorer = Scorer(self.row_maker, type(self.task)(), self.runtime.layers, main_only=True)

        def score(part: Sequence[str]) -> list[ScoredText]:
            return finish(self.runtime, None, EncoderJob(map(scorer.steps, map(self.row_maker, part)), scorer.layers))

        return _in_parts(score, texts, title, start)

    def features(self, texts: Sequence[str], title: str, checkpoints: Checkpoints) -> list[Array]:
        """The (windows, hidden) features of each of the `texts`, saved among the `checkpoints` as `title`."""
        features: list[torch.Tensor] = checkpoints.load(title) or []
        for text in self.encode(texts, title, start=len(features)):
            features.append(torch.from_numpy(text.features[POOLED]).float())
            if len(features) == len(texts) or (len(features) % _TEXTS_AT_ONCE == 0 and checkpoints.due):
                checkpoints.save(title, features)
        return list(map(to_numpy, features))

    def deciding(self, features: Array) -> Array:
        """Of a text's `features`, those (1, hidden) of the window that gives it its label."""
        return features[None, self.task.deciding_row(self.runtime.head(features))]

    def labels(self, features: Array) -> tuple[int, ...]:
        """The labels that the head gives a text with these `features`, sorted."""
        return tuple(sorted(self.task.given(self.task.combine(self.runtime.head(features)))))

    def probabilities(self, features: Array) -> list[float]:
        """Each label's probability for a text with these `features`."""
        return list(self.task.probabilities(self.task.combine(self.runtime.head(features))).tolist())

    def sure_answers(self, texts: Sequence[str]) -> list[Labelled]:
        """Those of the `texts` on which the classifier is confident, with its labels. They can stand for the truth."""
        logits = (self.task.combine(text.logits) for text in self.encode(texts, "Labelling the held-out traffic"))
        answers = zip(texts, logits, strict=True)
        return [
            Labelled(text, tuple(sorted(self.task.given(own)))) for text, own in answers if self.task.is_confident(own)
        ]


def score_all(
    defender: Defender, texts: Sequence[str], title: str, text_format: str | None = None
) -> Iterator[ScoredText]:
    """The `defender`'s views of any number of `texts` in a `text_format`. `title` names the progress bar."""
    return _in_parts(lambda part: defender.score([defender.tokenize(text, text_format) for text in part]), texts, title)


def _in_parts(
    score: Callable[[Sequence[str]], list[ScoredText]], texts: Sequence[str], title: str, start: int = 0
) -> Iterator[ScoredText]:
    with progress(title, len(texts), done=start) as advance:
        for first in range(start, len(texts), _TEXTS_AT_ONCE):
            scored = score(texts[first : first + _TEXTS_AT_ONCE])
            if not all(text.finite for text in scored):
                raise UserError("the classifier's output is not finite; check its weights")
            yield from scored
            advance(len(scored))
