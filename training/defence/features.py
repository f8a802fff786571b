"""Running the frozen classifier over many texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.errors import UserError
from mc2f.common.progress import progress
from mc2f.models.classifier.network import POOLED
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.task import Task
from mc2f.models.encoding import EncoderJob, ScoredText, finish
from mc2f.models.reader import Reader
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.unmoved import rows_to_compare
from mc2f.training.attacks.gradients import Margin, Question
from mc2f.training.data.splits import Labelled

_TEXTS_AT_ONCE = 256


@dataclass(frozen=True)
class FrozenClassifier:
    row_maker: RowMaker
    runtime: EncoderRuntime
    task: Task

    def with_reader(self, reader: Reader | None) -> Self:
        return replace(self, row_maker=self.row_maker.with_reader(reader))

    def encode(
        self, texts: Sequence[str], title: str, *, start: int = 0, compare: bool = False
    ) -> Iterator[ScoredText]:
        """The `texts` from number `start` on, without their passages. `title` names the progress bar.

        With `compare`, they have the unmoved rows that the detector reads.
        """
        follow_up = partial(rows_to_compare, task=self.task, row_maker=self.row_maker) if compare else None
        with progress(title, len(texts), done=start) as advance:
            for first in range(start, len(texts), _TEXTS_AT_ONCE):
                items = [self.row_maker(text) for text in texts[first : first + _TEXTS_AT_ONCE]]
                encoded = finish(self.runtime, EncoderJob(items, follow_up))
                if not all(text.finite for text in encoded):
                    raise UserError("the classifier's output is not finite; check its weights")
                yield from encoded
                advance(len(items))

    def features(self, texts: Sequence[str], title: str, checkpoints: Checkpoints) -> list[Tensor]:
        """The (windows, hidden) features of each of the `texts`, saved among the `checkpoints` as `title`."""
        features: list[Tensor] = checkpoints.load(title) or []
        for text in self.encode(texts, title, start=len(features)):
            features.append(text.features[POOLED].float().cpu())
            if len(features) == len(texts) or (len(features) % _TEXTS_AT_ONCE == 0 and checkpoints.due):
                checkpoints.save(title, features)
        return [rows.double() for rows in features]

    def deciding(self, features: Tensor) -> Tensor:
        """Of a text's `features`, those (1, hidden) of the window that gives it its label."""
        return features[None, self.task.deciding_row(self.runtime.head(features).cpu().numpy())]

    def labels(self, features: Tensor) -> tuple[int, ...]:
        """The labels that the head gives a text with these `features`, sorted."""
        return tuple(sorted(self.task.given(self.task.combine(self.runtime.head(features).cpu().numpy()))))

    def probabilities(self, features: Tensor) -> list[float]:
        """Each label's probability for a text with these `features`."""
        return list(self.task.probabilities(self.task.combine(self.runtime.head(features).cpu().numpy())).tolist())

    def sure_answers(self, texts: Sequence[str]) -> list[Labelled]:
        """Those of the `texts` on which the classifier is confident, with its labels. They can stand for the truth."""
        logits = (self.task.combine(text.logits) for text in self.encode(texts, "Labelling the held-out traffic"))
        answers = zip(texts, logits, strict=True)
        return [
            Labelled(text, tuple(sorted(self.task.given(own)))) for text, own in answers if self.task.is_confident(own)
        ]

    def margins(self, questions: Sequence[Question]) -> list[Margin]:
        """Answers to an attack's `questions`, through the reader and on the runtime that will serve. No gradients."""
        items, margins = [self.row_maker(question.text) for question in questions], []
        for question, item, text in zip(questions, items, finish(self.runtime, EncoderJob(items)), strict=True):
            logits = self.task.combine(text.logits)
            value = float(self.task.margin(torch.from_numpy(logits)[None], torch.tensor([question.label])))
            margins.append(Margin(value, question.label not in self.task.given(logits), [], item.cost))
        return margins
