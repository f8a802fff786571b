"""The judge: cheap rules first, and then entailment in both directions on the words round a swap."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.meaning.word_rules import by_rules

LEAST_ENTAILMENT = 0.75  # on SST-2's dev sentences, every true synonym scored over 0.8
_CONTEXT_WORDS = 4


class Change(NamedTuple):
    """One swap, in the original's words to either side. So its answer holds for every draft that has the swap."""

    before: str
    old: str
    new: str
    after: str

    @classmethod
    def of(cls, draft: Draft, swap: Swap) -> Self:
        place, word = swap
        (first, last), (start, end) = draft.around(place, _CONTEXT_WORDS), draft.spans[place]
        return cls(draft.original[first:start], draft.word(place), word, draft.original[end:last])

    def saying(self, word: str) -> str:
        return self.before + word + self.after


class Judge:
    """`entailment` scores (premise, hypothesis) pairs. Without it, a swap that no rule rejects keeps the meaning."""

    def __init__(self, entailment: Callable[[Sequence[tuple[str, str]]], list[float]] | None = None) -> None:
        self._entailment = entailment
        self._answers: dict[Change, bool] = {}

    def keeps_meaning(self, changes: Sequence[Change]) -> list[bool]:
        """Whether each of the `changes` keeps the meaning. The model is asked about each at most once."""
        doubtful = []
        for change in dict.fromkeys(changes):
            if change not in self._answers:
                if (ruled := by_rules(change.old, change.new)) is None:
                    doubtful.append(change)
                else:
                    self._answers[change] = ruled
        passing = self._following(self._following(doubtful, forwards=True), forwards=False)
        self._answers |= dict.fromkeys(doubtful, False) | dict.fromkeys(passing, True)
        return [self._answers[change] for change in changes]

    def _following(self, changes: list[Change], *, forwards: bool) -> list[Change]:
        if not (self._entailment and changes):
            return changes
        pairs = [(change.saying(change.old), change.saying(change.new)) for change in changes]
        scores = self._entailment(pairs if forwards else [(new, old) for old, new in pairs])
        return [change for change, score in zip(changes, scores, strict=True) if score >= LEAST_ENTAILMENT]
