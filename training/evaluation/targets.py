"""A model in this process, as something to attack."""

from collections.abc import Sequence
from dataclasses import replace

from mc2f.models.defender import Defender
from mc2f.models.verdict import Verdict
from mc2f.training.attacks.driver import Target
from mc2f.training.attacks.goals import Reply
from mc2f.training.shared_runtime import SharedRuntime

_REMEMBERED_CHARACTERS = 50_000_000
_TEXTS_AT_ONCE = 512


class Remembering:
    """A target that is asked each text once, as long as memory allows."""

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


class LocalTarget:
    def __init__(self, defender: Defender) -> None:
        self.defender = defender

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        replies = []
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            screened = self.defender.screen(list(map(self.defender.tokenize, texts[first : first + _TEXTS_AT_ONCE])))
            verdicts = iter(self.defender.resolve([item for item in screened if not item.failed]))
            replies += [Reply(None) if item.failed else self._reply(next(verdicts)) for item in screened]
        return replies

    def _reply(self, verdict: Verdict) -> Reply:
        index, found = self.defender.labels.index, verdict.detection
        label = index(verdict.label or "")
        if found is None:
            return Reply(label, verdict.probs)
        slack = (
            None if found.log_likelihood is None or found.threshold is None else found.log_likelihood - found.threshold
        )
        before = index(found.label_before_purification) if found.label_before_purification else None
        return Reply(label, verdict.probs, found.flagged, found.p_value, slack, before)


def local_targets(defender: Defender) -> tuple[LocalTarget, LocalTarget | None]:
    """The classifier alone, and with its defence if it has one that is on."""
    sharing = isinstance(defender.runtime, SharedRuntime)
    shared = defender if sharing else replace(defender, runtime=SharedRuntime(defender.runtime))
    bare = LocalTarget(shared.undefended())
    return bare, LocalTarget(shared) if defender.policy.defence else None
