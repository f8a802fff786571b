"""A `Defender` as something to attack, and wrappers round any target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from mc2f.models.defender import Defender
from mc2f.models.verdict import Verdict
from mc2f.training.attacks.driver import Target
from mc2f.training.attacks.goals import NO_LABEL, Reply
from mc2f.training.shared_runtime import SharedRuntime

_REMEMBERED_CHARACTERS = 50_000_000
_TEXTS_AT_ONCE = 512


class Remembering:
    """A `target` that is asked each text once, as long as memory allows."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._replies: dict[str, Reply] = {}
        self._characters = 0

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        if self._characters > _REMEMBERED_CHARACTERS:
            self._replies, self._characters = {}, 0
        if new := [text for text in dict.fromkeys(texts) if text not in self._replies]:
            self._replies.update(zip(new, self.target.ask(new), strict=True))
            self._characters += sum(len(text) + 400 for text in new)
        return [self._replies[text] for text in texts]


@dataclass(frozen=True)
class Narrowed:
    """A multi-label `target` that gives only those of its `labels` that can be checked."""

    target: Target
    labels: Collection[int]

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        return [reply if reply.label is None else self._narrowed(reply) for reply in self.target.ask(texts)]

    def _narrowed(self, reply: Reply) -> Reply:
        given = tuple(label for label in reply.given if label in self.labels)
        return replace(reply, label=given[0] if given else NO_LABEL, labels=given)


class LocalTarget:
    def __init__(self, defender: Defender) -> None:
        self.defender = defender

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        replies = []
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            assessed = self.defender.assess(list(map(self.defender.tokenize, texts[first : first + _TEXTS_AT_ONCE])))
            verdicts = iter(self.defender.resolve([item for item in assessed if not item.failed]))
            replies += [Reply(None) if item.failed else self._reply(next(verdicts)) for item in assessed]
        return replies

    def _reply(self, verdict: Verdict) -> Reply:
        index, found = self.defender.labels.index, verdict.detection
        given = tuple(map(index, verdict.labels))
        reply = Reply(
            given[0] if given else NO_LABEL, verdict.probs, labels=None if self.defender.task.exclusive else given
        )
        if found is None:
            return reply
        likelihood, before = found.log_likelihood, found.label_before_purification
        slack = None if likelihood is None or found.threshold is None else likelihood - found.threshold
        return replace(
            reply, flagged=found.flagged, p_value=found.p_value, slack=slack, before=index(before) if before else None
        )


def local_targets(defender: Defender) -> tuple[LocalTarget, LocalTarget | None]:
    """A `defender`'s classifier alone, and with its defence if that is on. They share the rows that they encode."""
    sharing = isinstance(defender.runtime, SharedRuntime)
    shared = defender if sharing else replace(defender, runtime=SharedRuntime(defender.runtime))
    bare = LocalTarget(shared.undefended())
    return bare, LocalTarget(shared) if defender.policy.defence else None
