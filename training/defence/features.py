"""Running the frozen classifier over many texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.errors import UserError
from mc2f.common.progress import progress
from mc2f.models.classifier.network import POOLED
from mc2f.models.classifier.task import Task
from mc2f.models.encoding import Encoded, Encoding, finish
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.text.rows import RowMaker

_TEXTS_AT_ONCE = 256


@dataclass(frozen=True)
class FrozenClassifier:
    row_maker: RowMaker
    runtime: EncoderRuntime
    task: Task

    def encode(self, texts: Sequence[str], title: str, *, start: int = 0) -> Iterator[Encoded]:
        """The `texts` from number `start` on, without their passages. `title` names the progress bar."""
        with progress(title, len(texts), done=start) as advance:
            for first in range(start, len(texts), _TEXTS_AT_ONCE):
                items = [self.row_maker(text) for text in texts[first : first + _TEXTS_AT_ONCE]]
                encoded = finish(self.runtime, Encoding(items))
                if not all(text.finite for text in encoded):
                    raise UserError("the classifier's output is not finite; check its weights")
                yield from encoded
                advance(len(items))

    def features(self, texts: Sequence[str], title: str, checkpoints: Checkpoints) -> list[Tensor]:
        """Each text's (windows, hidden) features, saved as they come."""
        features: list[Tensor] = checkpoints.load(title) or []
        for text in self.encode(texts, title, start=len(features)):
            features.append(text.features[POOLED].float().cpu())
            if len(features) == len(texts) or (len(features) % _TEXTS_AT_ONCE == 0 and checkpoints.due):
                checkpoints.save(title, features)
        return [rows.to(self.runtime.device, torch.float64) for rows in features]

    def deciding(self, features: Tensor) -> Tensor:
        """The features (1, hidden) of the window that gives a text its label."""
        return features[None, self.task.deciding_row(self.runtime.head(features).cpu().numpy())]
