"""Runs many searches side by side, so that the model gets their queries as one batch."""

from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import TypeVar

Query = TypeVar("Query")
Reply = TypeVar("Reply")
Result = TypeVar("Result")


def lockstep(
    searches: Sequence[Generator[list[Query], list[Reply], Result]],
    answer: Callable[[list[Query]], Sequence[Reply]],
) -> list[Result]:
    """Each search yields queries and is sent their replies; give what each returns."""
    results: dict[int, Result] = {}
    replies: dict[int, list[Reply] | None] = dict.fromkeys(range(len(searches)))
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
