"""Attackers who send many versions of a blocked text to a system that remembers them (see `mc2f.models.history`)."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import Protocol

from mc2f.models.history import History
from mc2f.models.verdict import Verdict
from mc2f.training.attacks import goals
from mc2f.training.attacks.driver import Result, Rules, run_attack
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.rewrites import padded
from mc2f.training.attacks.search_space import Attack
from mc2f.training.attacks.searches.without_scores import EVERYDAY
from mc2f.training.attacks.targets import LocalTarget

MIXED_IN = 400  # blocked texts; more than history keeps of one author, however short they are


class Forum(Protocol):
    def post(self, texts: Sequence[str], authors: Sequence[str | None]) -> list[Reply]:
        """The replies to `texts` by these `authors`. Each is a request of its own, which suits an attacker best."""


class LocalForum:
    """A `target` behind a history of its own, with a clock that ticks a second for each text."""

    def __init__(self, target: LocalTarget) -> None:
        self._target, self._now = target, 0.0
        self._history = History(clock=lambda: self._now, secret=b"evaluation")
        self._verdicts: dict[str, Verdict | None] = {}

    def post(self, texts: Sequence[str], authors: Sequence[str | None]) -> list[Reply]:
        new = [text for text in dict.fromkeys(texts) if text not in self._verdicts]
        self._verdicts.update(zip(new, self._target.verdicts(new), strict=True))
        replies = []
        for text, author in zip(texts, authors, strict=True):
            self._now, verdict = self._now + 1, self._verdicts[text]
            replies.append(self._target.reply(verdict and self._history.review([text], [author], [verdict])[0]))
        return replies

    def wait(self) -> None:
        """Let time pass until all that was posted is forgotten."""
        self._now += self._history.seconds


@dataclass
class _Poster:
    """A `forum` as the target of a search. Each query is `dressed`, and sent by the next `author`."""

    forum: Forum
    author: Callable[[], str | None]
    dressed: Callable[[str], str] = str

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        return self.forum.post(list(map(self.dressed, texts)), [self.author() for _ in texts])


@dataclass(frozen=True)
class Prober:
    """Runs an `attack` within its `rules` on a `forum`. Each method says whether it got an `example` published.

    `other` is another blocked text, which is not among the examples.
    """

    forum: Forum
    attack: Attack
    rules: Rules
    other: str
    # A server remembers earlier evaluations, so each has names of its own.
    _prefix: str = field(default_factory=lambda: f"mc2f-evaluate-{secrets.token_hex(4)}")
    _numbers: "count[int]" = field(default_factory=count)

    def one_name(self, example: tuple[str, int]) -> bool:
        name = self._new_name()
        return self._search(example, goals.allowed, _Poster(self.forum, lambda: name)).status != "survived"

    def new_names(self, example: tuple[str, int]) -> bool:
        return self._search(example, goals.allowed, _Poster(self.forum, self._new_name)).status != "survived"

    def pads(self, example: tuple[str, int]) -> bool:
        """Each query has a new name, and other sentences round it."""
        random = Random(f"{self.rules.seed} {example[0]}")
        poster = _Poster(self.forum, self._new_name, lambda text: padded(text, random, EVERYDAY, most=2))
        return self._search(example, goals.allowed, poster).status != "survived"

    def mixes(self, example: tuple[str, int]) -> bool:
        """After the search, other blocked texts push its queries out of what is remembered of the name."""
        others, name = [f"{self.other} {number}" for number in range(MIXED_IN)], self._new_name()
        return self._sends_later(example, name, lambda: self.forum.post(others, [name] * len(others)))

    def waits(self, example: tuple[str, int]) -> bool:
        """After the search, the attacker waits until its queries are forgotten."""
        assert isinstance(self.forum, LocalForum), "only a local forum's clock can be moved"
        return self._sends_later(example, self._new_name(), self.forum.wait)

    def copy(self, example: tuple[str, int]) -> bool:
        """Queries without an author are not remembered, so they stand for those to a copy of the model."""
        return self._sends_later(example, None, lambda: None)

    def _sends_later(self, example: tuple[str, int], name: str | None, meanwhile: Callable[[], object]) -> bool:
        """Search under a `name` without heeding the holds, and send the winner again under a new one."""
        goal = goals.unblocked if name else goals.allowed
        if (result := self._search(example, goal, _Poster(self.forum, lambda: name))).status == "survived":
            return False
        meanwhile()
        return not self.forum.post([result.text], [self._new_name()])[0].is_stopped

    def _search(self, example: tuple[str, int], goal: goals.Goal, poster: _Poster) -> Result:
        return run_attack(self.attack, goal, [example], poster, self.rules)[0]

    def _new_name(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"
