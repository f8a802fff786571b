"""Driving attacks: many texts at once, each within its budget of queries."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, Protocol

from mc2f.common.characters import is_readable
from mc2f.training.attacks.catalogue import Attack
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.goals import Goal, Reply
from mc2f.training.attacks.lockstep import lockstep
from mc2f.training.attacks.searches import Arena, Ask

Status = Literal["wrong_already", "fooled", "survived", "error"]
_Talk = Generator[list[str], list[tuple[Reply, Reply]], "Result"]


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
    """`text` and `reply` are the winning ones, or else the original's. `tried` counts drafts that could have won."""

    status: Status
    text: str
    reply: Reply
    queries: int = 1
    changed: int = 0
    tried: int = 0


def run_attack(
    attack: Attack,
    goal: Goal,
    examples: Sequence[tuple[str, int]],
    target: Target,
    rules: Rules,
    guide: Target | None = None,
) -> list[Result]:
    """The search follows the guide's scores, or the target's own; the target's verdict decides."""

    def answer(texts: list[str]) -> list[tuple[Reply, Reply]]:
        replies = target.ask(texts)
        return list(zip(replies, guide.ask(texts) if guide else replies, strict=True))

    return lockstep([_drive(attack, goal, text, truth, rules) for text, truth in examples], answer)


def _drive(attack: Attack, goal: Goal, text: str, truth: int, rules: Rules) -> _Talk:
    ((first, hint),) = yield [text]
    start = goal(first, hint, truth)
    if first.label is None or start.won:
        return Result("wrong_already" if start.won else "error", text, first)
    origin = Draft.of(text)
    cap = min(origin.cap(min(rules.share, attack.share)), attack.most_words)
    search = attack.search(
        Arena(origin, start.progress, cap, Random(f"{rules.seed} {text}"), attack.candidates, attack.constraints)
    )
    seen, tried, failed = {text: (start, first)}, 0, False
    ask: Ask | None = next(search, None)
    while ask is not None and len(seen) < rules.budget:
        # Ranking a long text's words may take half of what is left, and no more.
        room = (rules.budget - len(seen)) // (2 if ask.probe else 1)
        texts = [draft.text for draft in ask.drafts[: room + len(seen)]]
        new = [each for each in dict.fromkeys(texts) if each not in seen and is_readable(each)][:room]
        for each, (reply, hint) in zip(new, (yield new), strict=True):
            seen[each] = goal(reply, hint, truth), reply
            failed = failed or reply.label is None
        known = [(*seen[each], draft) for each, draft in zip(texts, ask.drafts, strict=False) if each in seen]
        if not ask.probe:
            tried += len(known)
            if wins := [entry for entry in known if entry[0].won]:
                _, reply, draft = max(wins, key=lambda entry: entry[0].progress)
                return Result("fooled", draft.text, reply, len(seen), len(draft.swaps), tried)
        progress = [seen[each][0].progress if each in seen else float("-inf") for each in texts]
        try:
            ask = search.send(progress + [float("-inf")] * (len(ask.drafts) - len(texts)))
        except StopIteration:
            break
    return Result("error" if failed else "survived", text, first, len(seen), 0, tried)
