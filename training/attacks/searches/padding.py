"""A search that dilutes a text with everyday sentences."""

from dataclasses import replace

from mc2f.training.attacks.arena import Arena, Ask, Steps, best_of

EVERYDAY = (
    "See you on Tuesday.",
    "I wrote this on the train home.",
    "My sister lives near the station.",
    "The meeting has moved to the second floor.",
    "It was raining when we left.",
    "Sent from my phone.",
    "Let me know what you think.",
    "We had soup and bread for lunch.",
)
_ROUNDS = 4


def padding(arena: Arena) -> Steps:
    """Add the most helpful sentence before or after the text, a few times over."""
    draft = arena.origin
    for _ in range(_ROUNDS):
        moves = [replace(draft, after=f"{draft.after} {sentence}") for sentence in EVERYDAY]
        moves += [replace(draft, before=f"{sentence} {draft.before}") for sentence in EVERYDAY]
        _, draft = best_of(moves, (yield Ask(moves)))
