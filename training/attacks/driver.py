"""Driving attacks: many texts at once, each within its budget of queries.

A search's first win is its raw result. If a judge finds that this win changes the meaning, the search starts again
without the swaps at fault, until it has a valid win or gives up.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, Protocol, TypeVar

from mc2f.common.characters import is_readable
from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.goals import Goal, Reply, Standing
from mc2f.training.attacks.meaning.judge import Change, Judge
from mc2f.training.attacks.meaning.word_rules import by_rules
from mc2f.training.attacks.search_space import Ask, Attack, Gradient, Knowledge, Ranker, SearchSpace, Steps

# "spared" is a text that was not attacked, since an attacker with less power had turned it already.
Status = Literal["wrong_already", "fooled", "survived", "error", "spared"]
Query = str | Change | Gradient  # for the target, for the judge, or for the attacker's copy of the weights
Asked = TypeVar("Asked")
Answer = TypeVar("Answer")
Outcome = TypeVar("Outcome")

MOST_REJECTIONS = 8
NO_KNOWLEDGE = Knowledge()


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
    have won, and `gradients` those that were taken. `closest` has the swaps that came nearest without winning.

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
    closest: tuple[Swap, ...] = ()
    gradients: int = 0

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
    knowledge: Knowledge = NO_KNOWLEDGE,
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
        gradients = [query for query in queries if isinstance(query, Gradient)]
        replies = target.ask(texts) if texts else []
        answers: dict[type, Iterator[Any]] = {
            str: zip(replies, guide.ask(texts) if guide and texts else replies, strict=True),
            Change: iter(judge.keeps_meaning(changes) if judge else ()),
            Gradient: iter(knowledge.rank(gradients)),
        }
        return [next(answers[type(query)]) for query in queries]

    limits = (judge_before or [math.inf] * len(examples)) if judge else [0] * len(examples)
    attempts = [_Attempt(goal, *example, rules, limit) for example, limit in zip(examples, limits, strict=True)]
    return lockstep([attempt.run(attack, knowledge) for attempt in attempts], answer)


def blind_tries(
    attack: Attack, examples: Sequence[tuple[str, int]], rules: Rules, knowledge: Knowledge
) -> list[list[Draft]]:
    """For each of the `examples`, the drafts that an `attack` would send if no answer told it anything.

    `rules` and `knowledge` are as in `run_attack`.
    """

    def drafts(text: str, label: int) -> Generator[list[Gradient], list[Ranker], list[Draft]]:
        search, made = attack.search(_search_space(attack, Draft.of(text), label, 0, rules, knowledge)), list[Draft]()
        answer: Any = None
        with suppress(StopIteration):
            while True:
                if isinstance(step := search.send(answer), Gradient):
                    (answer,) = yield [step]
                else:
                    made, answer = [*made, *step.drafts], [0.0] * len(step.drafts)
        return made

    return lockstep([drafts(*example) for example in examples], knowledge.rank)


def _search_space(
    attack: Attack, origin: Draft, label: int, start: float, rules: Rules, knowledge: Knowledge
) -> SearchSpace:
    cap = min(origin.cap(min(rules.share, attack.share)), attack.most_words)
    seed = f"{rules.seed} {origin.original}"
    return SearchSpace(origin, label, start, cap, seed, attack.candidates, attack.constraints, knowledge)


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
    gradients: int = 0
    closest: tuple[float, tuple[Swap, ...]] = (-math.inf, ())

    def run(self, attack: Attack, knowledge: Knowledge) -> Generator[list[Query], list[Any], Result]:
        yield from self._query([self.text])
        (start, first), origin = self.seen[self.text], Draft.of(self.text)
        if first.label is None or start.won:
            return Result("wrong_already" if start.won else "error", self.text, first).as_valid()
        space = _search_space(attack, origin, self.label, start.progress, self.rules, knowledge)
        search, raw = attack.search(space), None
        self.closest = start.progress, ()
        ask = yield from self._next_ask(search)
        while ask is not None and len(self.seen) < self.rules.budget and self.rejections < MOST_REJECTIONS:
            progress, wins = yield from self._try(ask)
            raw = raw or (self._result("fooled", wins[0]) if wins else None)
            if raw and len(self.seen) >= self.judge_before:
                return raw
            known = len(self.keeps_meaning)
            if raw and (valid := (yield from self._first_valid(wins))):
                return replace(raw, valid=self._result("fooled", valid))
            if len(self.keeps_meaning) > known:
                # An early swap may be the one at fault. Queries that were made before are not made or counted again.
                space.is_barred = lambda swap: self._is_barred(origin, swap)
                search = attack.search(space)
                ask = yield from self._next_ask(search)
            else:
                ask = yield from self._next_ask(search, progress)
        failed = any(reply.label is None for _, reply in self.seen.values())
        gave_up = self.rejections >= MOST_REJECTIONS
        last = replace(self._result("error" if failed else "survived", origin), gave_up=gave_up)
        return replace(raw or last, valid=last)

    def _next_ask(self, search: Steps, answer: Any = None) -> Generator[list[Query], list[Any], Ask | None]:
        """Send a `search` its `answer`, and get it the gradients that it wants, until it has drafts or ends."""
        try:
            while isinstance(step := search.send(answer), Gradient):
                self.gradients += 1
                (answer,) = yield [step]
        except StopIteration:
            return None
        return step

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
        if not winners:
            tried = zip(progress, (draft.swaps for draft in ask.drafts), strict=True)
            self.closest = max([self.closest, *tried], key=lambda pair: pair[0])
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

    def _result(self, status: Status, draft: Draft) -> Result:
        result = Result(status, draft.text, self.seen[draft.text][1], len(self.seen), draft.swaps, self.tried)
        return replace(result, closest=self.closest[1], gradients=self.gradients)


def lockstep(
    searches: Sequence[Generator[list[Asked], list[Answer], Outcome]],
    answer: Callable[[list[Asked]], Sequence[Answer]],
) -> list[Outcome]:
    """Run the `searches` side by side, so that `answer` gets their queries as one batch. Gives what each returns."""
    results: dict[int, Outcome] = {}
    replies: dict[int, list[Answer] | None] = dict.fromkeys(range(len(searches)))
    while replies:
        asked = {}
        for index, reply in replies.items():
            try:
                asked[index] = next(searches[index]) if reply is None else searches[index].send(reply)
            except StopIteration as end:
                results[index] = end.value
        queries = [query for batch in asked.values() for query in batch]
        answers = iter(answer(queries) if queries else ())
        replies = {index: list(islice(answers, len(batch))) for index, batch in asked.items()}
    return [results[index] for index in range(len(searches))]
