"""A `Defender` as something to attack, and wrappers round any target."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mc2f.models.defender import Defender
from mc2f.models.verdict import Action, Verdict
from mc2f.models.views.screening import screened_rows
from mc2f.training.attacks.driver import Target
from mc2f.training.attacks.goals import NO_LABEL, Reply
from mc2f.training.shared_runtime import SharedRuntime

_REMEMBERED_CHARACTERS = 50_000_000
_TEXTS_AT_ONCE = 512
_CANNOT_LEAVE = -1e3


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


@dataclass(frozen=True)
class LocalTarget:
    """A `defender` that reads texts in a `text_format`, or else in its policy's."""

    defender: Defender
    text_format: str | None = None

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        return list(map(self.reply, self.verdicts(texts)))

    def verdicts(self, texts: Sequence[str]) -> Iterator[Verdict | None]:
        """The verdict on each of the `texts`, or None where the encoder failed."""
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            items = [self.defender.tokenize(text, self.text_format) for text in texts[first : first + _TEXTS_AT_ONCE]]
            assessed = self.defender.assess(items)
            verdicts = iter(self.defender.resolve([item for item in assessed if not item.failed]))
            yield from (None if item.failed else next(verdicts) for item in assessed)

    def reply(self, verdict: Verdict | None) -> Reply:
        """What an attacker learns from a `verdict`."""
        if verdict is None:
            return Reply(None)
        index, found = self.defender.labels.index, verdict.detection
        given = tuple(map(index, verdict.labels))
        reply = Reply(
            given[0] if given else NO_LABEL,
            verdict.probs,
            labels=None if self.defender.task.exclusive else given,
            action=Action.HOLD if verdict.abstained else verdict.action,
            early=verdict.depth < self.defender.layers,
        )
        if found is None:
            return reply
        likelihood, before = found.log_likelihood, found.label_before_purification
        slack = None if likelihood is None or found.threshold is None else likelihood - found.threshold
        return replace(
            reply, flagged=found.flagged, p_value=found.p_value, slack=slack, before=index(before) if before else None
        )


class ScreenGuide:
    """What an attacker who holds a `defender`'s screen can work out: the reply at `full_depth`, whose `slack` says how
    far the text is from leaving early. That is 0 for a text that leaves, and otherwise below 0.
    """

    def __init__(self, defender: Defender) -> None:
        self._defender = defender
        self.full_depth = LocalTarget(defender.with_policy(replace(defender.policy, full_depth=True)))

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        screen, exits, items = self._defender.screen, self._defender.exits, list(map(self._defender.tokenize, texts))
        assert screen
        assert exits
        rows = {at: own for at, item in enumerate(items) if (own := screened_rows(item, exits.most_tokens))}
        slack, places = np.full(len(texts), _CANNOT_LEAVE), list(rows)
        flat, firsts = [row for own in rows.values() for row in own], np.cumsum([0, *map(len, rows.values())])[:-1]
        stages = zip(screen.estimate_all(self._defender.runtime, flat), exits.cuts, exits.thresholds, strict=True)
        for (logits, likelihoods), cut, threshold in stages if rows else ():
            risks = np.maximum.reduceat(exits.watching.harm(logits), firsts)
            gaps = np.maximum(risks - cut, 0) + np.maximum(threshold - likelihoods[firsts], 0) / 4
            slack[places] = np.fmax(slack[places], -gaps)
        return [
            replace(reply, slack=own) for reply, own in zip(self.full_depth.ask(texts), slack.tolist(), strict=True)
        ]


def local_targets(defender: Defender) -> tuple[LocalTarget, LocalTarget | None]:
    """A `defender`'s classifier alone, and with its defence if that is on. They share the rows that they encode."""
    sharing = isinstance(defender.runtime, SharedRuntime)
    shared = defender if sharing else replace(defender, runtime=SharedRuntime(defender.runtime))
    bare = LocalTarget(shared.undefended())
    return bare, LocalTarget(shared) if defender.policy.defence else None
