from dataclasses import dataclass
from typing import Any

from mc2f.models.encoding import EncoderJob, finish
from mc2f.training.attacks import pairs
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.pairs import Pair, Strength  # noqa: F401


@dataclass
class Judged:
    frozen: Any

    def ask(self, texts: Any) -> list[Reply]:
        scored = finish(self.frozen.runtime, EncoderJob([self.frozen.row_maker(text) for text in texts]))
        return [Reply.of(self.frozen.task.combine(text.logits), self.frozen.task) for text in scored]


@dataclass(frozen=True)
class PairAttack(pairs.PairAttack):
    judge: Any = None

    def __post_init__(self) -> None:
        if self.judge and not self.target:
            object.__setattr__(self, "target", Judged(self.judge.__self__))
