"""Driving attacks: many texts at once, each within its budget of queries.

A search's first win is its raw result. If a judge finds that this win changes the meaning, the search starts again
without the swaps at fault, until it has a valid win or gives up.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from mc2f.common.characters import is_readable
from mc2f.training.attacks.arena import Arena, Ask, Attack, Knowledge
from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.goals import Goal, Reply, Standing
from mc2f.training.attacks.lockstep import lockstep
from mc2f.training.attacks.meaning.judge import Change, Judge
from mc2f.training.attacks.meaning.rules import by_rules

# "spared" is a text that was not attacked, since an attacker with less power had turned it already.
Status = Literal["wrong_already", "fooled", "survived", "error", "spared"]
Query = str | Change  # a text for the target, or a change for the judge

MOST_REJECTIONS = 8


class Target(Protocol):
    def ask(self, texts: Sequence[str]) -> list[Reply]: ...


@dataclass(frozen=True)
class Rules:
    """`share` is the part of a text's words that may change, and `budget` the queries for one text."""

    share: float = 0.15
    budget: int = 2000
    seed: int = 0


@dataclass(frozen=True)
class Result:
    """`text`, `reply` and `swaps` are the winning ones, or else the original's. `tried` counts the drafts that could
    have won.

    `valid` is the result when only a win that keeps the meaning counts, or None if that was not found out. It has
    `gave_up` if the search stopped because the judge had rejected too many wins.
    """

    status: Status
    text: str
    reply: Reply
    queries: int = 1
    swaps: tuple[Swap, ...] = ()
    tried: int = 0
    gave_up: bool = False
    valid: "Result | None" = None

    @property
    def changed(self) -> int:
        return len(self.swaps)

    def as_valid(self) -> "Result":
        """This result, with itself as the valid one."""
        return replace(self, valid=replace(self, valid=None))


def run_attack(
    attack: Attack,
    goal: Goal,
    examples: Sequence[tuple[str, int]],
    target: Target,
    rules: Rules,
    guide: Target | None = None,
    *,
    knowledge: Knowledge | None = None,
    judge: Judge | None = None,
    judge_before: Sequence[float] | None = None,
) -> list[Result]:
    """Attack each of the `examples`, a text with the label that it should lose.

    Args:
        attack: What to run.
        goal: What counts as progress and as a win.
        examples: The texts and their labels.
        target: The system whose verdict decides.
        rules: The caps on words and queries.
        guide: The system whose scores the search follows, if not the target.
        knowledge: What the attacker knows without a query.
        judge: If given, results have a `valid` one.
        judge_before: For each example, the number of queries from which a valid win is not worth the judge's time.
    """

    def answer(queries: list[Query]) -> list[Any]:
        texts = [query for query in queries if isinstance(query, str)]
        changes = [query for query in queries if isinstance(query, Change)]
        replies = target.ask(texts) if texts else []
        pairs = zip(replies, guide.ask(texts) if guide and texts else replies, strict=True)
        verdicts = iter(judge.keeps_meaning(changes) if judge else ())
        return [next(pairs) if isinstance(query, str) else next(verdicts) for query in queries]

    limits = (judge_before or [math.inf] * len(examples)) if judge else [0] * len(examples)
    attempts = [_Attempt(goal, *example, rules, limit) for example, limit in zip(examples, limits, strict=True)]
    return lockstep([attempt.run(attack, knowledge or Knowledge()) for attempt in attempts], answer)


def tries(attack: Attack, text: str, label: int, rules: Rules, knowledge: Knowledge) -> list[str]:
    """A `text`, and every version of it that an `attack` which heeds no answer would send to lose its `label`.

    Versions that the judge's rules cannot vouch for are left out. `rules` and `knowledge` are as in `run_attack`.
    """
    asks = attack.search(_arena(attack, Draft.of(text), label, 0, rules, knowledge))
    drafts = [draft for ask in asks for draft in ask.drafts]
    return [text, *(each.text for each in drafts if all(by_rules(each.word(at), word) for at, word in each.swaps))]


def _arena(attack: Attack, origin: Draft, label: int, start: float, rules: Rules, knowledge: Knowledge) -> Arena:
    cap = min(origin.cap(min(rules.share, attack.share)), attack.most_words)
    seed = f"{rules.seed} {origin.original}"
    return Arena(origin, label, start, cap, seed, attack.candidates, attack.constraints, knowledge)


@dataclass
class _Attempt:
    """One attack on one text."""

    goal: Goal
    text: str
    label: int
    rules: Rules
    judge_before: float
    seen: dict[str, tuple[Standing, Reply]] = field(default_factory=dict)
    keeps_meaning: dict[Swap, bool] = field(default_factory=dict)
    rejections: int = 0
    tried: int = 0

    def run(self, attack: Attack, knowledge: Knowledge) -> Generator[list[Query], list[Any], Result]:
        yield from self._query([self.text])
        (start, first), origin = self.seen[self.text], Draft.of(self.text)
        if first.label is None or start.won:
            return Result("wrong_already" if start.won else "error", self.text, first).as_valid()
        arena = _arena(attack, origin, self.label, start.progress, self.rules, knowledge)
        search, raw = attack.search(arena), None
        ask = next(search, None)
        while ask is not None and len(self.seen) < self.rules.budget and self.rejections < MOST_REJECTIONS:
            progress, wins = yield from self._try(ask)
            raw = raw or (self._won(wins[0]) if wins else None)
            if raw and len(self.seen) >= self.judge_before:
                return raw
            known = len(self.keeps_meaning)
            if raw and (valid := (yield from self._first_valid(wins))):
                return replace(raw, valid=self._won(valid))
            if len(self.keeps_meaning) > known:
                # An early swap may be the one at fault. Queries that were made before are not made or counted again.
                arena.is_barred = lambda swap: self._is_barred(origin, swap)
                search = attack.search(arena)
                ask = next(search, None)
                continue
            try:
                ask = search.send(progress)
            except StopIteration:
                break
        failed = any(reply.label is None for _, reply in self.seen.values())
        gave_up = self.rejections >= MOST_REJECTIONS
        last = Result("error" if failed else "survived", self.text, first, len(self.seen), (), self.tried, gave_up)
        return replace(raw or last, valid=last)

    def _query(self, texts: list[str]) -> Generator[list[Query], list[Any], None]:
        for text, (reply, hint) in zip(texts, (yield list(texts)), strict=True):
            self.seen[text] = self.goal(reply, hint, self.label), reply

    def _try(self, ask: Ask) -> Generator[list[Query], list[Any], tuple[list[float], list[Draft]]]:
        """Query what the budget allows of an `ask`. Gives each draft's progress, and the wins, best first."""
        # Ranking a long text's words may take half of what is left, and no more.
        room = (self.rules.budget - len(self.seen)) // (2 if ask.probe else 1)
        texts = [draft.text for draft in ask.drafts[: room + len(self.seen)]]
        yield from self._query(
            [new for new in dict.fromkeys(texts) if new not in self.seen and is_readable(new)][:room]
        )
        standings = [self.seen[text][0] if text in self.seen else Standing(-math.inf, False) for text in texts]
        progress = [standing.progress for standing in standings] + [-math.inf] * (len(ask.drafts) - len(texts))
        if ask.probe:
            return progress, []
        self.tried += sum(text in self.seen for text in texts)
        winners = sorted((at for at, standing in enumerate(standings) if standing.won), key=lambda at: -progress[at])
        return progress, [ask.drafts[at] for at in winners]

    def _first_valid(self, wins: Sequence[Draft]) -> Generator[list[Query], list[Any], Draft | None]:
        for draft in wins:
            if self.rejections >= MOST_REJECTIONS:
                break
            if barred := [swap for swap in draft.swaps if self._is_barred(draft, swap)]:
                self.keeps_meaning |= dict.fromkeys(barred, False)
                continue
            new = [swap for swap in draft.swaps if swap not in self.keeps_meaning]
            verdicts = yield [Change.of(draft, swap) for swap in new]
            self.keeps_meaning.update(zip(new, verdicts, strict=True))
            if all(verdicts):
                return draft
            self.rejections += 1
        return None

    def _is_barred(self, draft: Draft, swap: Swap) -> bool:
        return self.keeps_meaning.get(swap) is False or by_rules(draft.word(swap[0]), swap[1]) is False

    def _won(self, draft: Draft) -> Result:
        return Result("fooled", draft.text, self.seen[draft.text][1], len(self.seen), draft.swaps, self.tried)
