"""What history adds against an attacker who queries: the share of blocked texts that stay blocked or held."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

from mc2f.common.progress import progress
from mc2f.training.attacks.driver import Rules
from mc2f.training.attacks.probing import MIXED_IN, Forum, LocalForum, Prober
from mc2f.training.attacks.search_space import Attack
from mc2f.training.evaluation.figures.shares import Json, share_of

PROBERS = {
    "one_name": "Sends every query under one name",
    "new_names": "Takes a new name for each query",
    "pads": "Knows the rule, and pads each query differently",
    "mixes": f"Knows the rule, and mixes in {MIXED_IN} other blocked texts before the winner",
    "waits": "Knows the rule, and waits until the search is forgotten before sending the winner",
    "copy": "Searches a copy of the model, and sends only the winner",
}
_MOST_TEXTS = 100


def history_figures(
    open_forum: Callable[[], Forum], attack: Attack, rules: Rules, blocked: Sequence[tuple[str, int]], deadline: float
) -> Json | None:
    """For each of the `PROBERS`, how the `blocked` examples fare under an `attack` within its `rules`.

    `open_forum` gives the system with its history. No text is begun after the `deadline` of `time.monotonic`.
    """
    if len(blocked) < 2:
        return None
    *examples, (other, _) = blocked[: _MOST_TEXTS + 1]
    stopped: dict[str, list[bool]] = {}
    turns: Iterator[str] = cycle(name for name in PROBERS if name != "waits")
    with progress("Probing the history", len(examples)) as advance:
        for example in examples:
            forum = open_forum()
            prober = Prober(forum, attack, rules, other)
            # A server cannot be made to forget one attacker's tries before the next begins, so they share the texts.
            for name in PROBERS if isinstance(forum, LocalForum) else [next(turns)]:
                stopped.setdefault(name, []).append(not getattr(prober, name)(example))
                if isinstance(forum, LocalForum):
                    forum.wait()
            advance(1)
            if time.monotonic() > deadline:
                break
    return {name: {"texts": len(marks)} | share_of("value", marks) for name, marks in stopped.items()}
