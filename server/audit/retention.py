"""Which lines of the audit file stay when it is compacted."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import accumulate
from typing import Self, TypeVar

from mc2f.tables.audit import AuditRecord, Kept

Key = TypeVar("Key", bound=Hashable)

_ORDINARY_BYTES = 2048  # a record of a few paragraphs
_SIZE_STEP = 4
_RECORDS_OF_ONE_SOURCE = 100


@dataclass(frozen=True, slots=True)
class Entry:
    """What is known of the line with this `number`, without its text. A line that holds no record has no `key`.

    `source` is the wave or the author that it came from. A `permanent` line is never superseded and never expires:
    an earlier release wrote it, or somebody has filled in its label.
    """

    number: int
    size: int
    key: bytes | None = None
    model_name: str | None = None
    count: int = 1
    kept: tuple[str, ...] = ()
    draw: float | None = None
    expires: str | None = None
    caller: str | None = None
    source: int | None = None
    permanent: bool = True

    @classmethod
    def of(cls, number: int, size: int, record: AuditRecord | None) -> Self:
        """The entry for line `number`, which has this `size` and holds this `record`."""
        if record is None:
            return cls(number, size)
        permanent = record.caller is None or record.label is not None
        source = record.wave or record.author
        return cls(
            number,
            size,
            text_key(record.model_name, record.model, record.text, record.suggested or ()),
            record.model_name,
            record.count or 1,
            record.kept,
            None if permanent else record.draw,
            None if permanent else record.expires,
            record.caller,
            None if source is None else hash(str(source)),
            permanent,
        )


def text_key(model_name: str | None, fingerprint: str, text: str, suggested: Iterable[str] = ()) -> bytes:
    """The same for all records of a `text` from the model with this `model_name` and `fingerprint`.

    A suggestion has a key of its own, so that only a later one about the same `suggested` labels supersedes it.
    """
    return blake2b(f"{sorted(suggested)}{model_name}@{fingerprint} {text}".encode(), digest_size=16).digest()


def retained(entries: Sequence[Entry], now: str, sample_size: int, room: int) -> list[Entry]:
    """Those of the `entries` that stay, in order. One that has left the sample, but stays, has lost its `draw`.

    Args:
        entries: One for each line, oldest first.
        now: The time in UTC, in ISO format.
        sample_size: How many texts each model's random sample holds.
        room: The bytes that the lines may take together.
    """
    latest = {entry.key: entry for entry in entries}
    live = [e for e in entries if e.permanent or (latest[e.key] is e and (e.expires is None or e.expires > now))]
    live = list(_with_sample_of(live, sample_size))
    if sum(entry.size for entry in live) <= room:
        return live
    sample = _fitting(_fair_order([entry for entry in live if Kept.SAMPLED in entry.kept]), room // 2)
    taken = {entry.number for entry in sample}
    others = _fair_order([entry for entry in live if entry.number not in taken])
    return sorted(_fitting([*sample, *others], room), key=lambda entry: entry.number)


def _with_sample_of(entries: Sequence[Entry], size: int) -> Iterator[Entry]:
    """Each text drew a random number, so those with the lowest are a uniform sample, however many have come."""
    drawn = sorted((entry for entry in entries if entry.draw is not None), key=lambda entry: entry.draw or 0)
    surplus = {entry.number for model in _groups(drawn, lambda e: e.model_name).values() for entry in model[size:]}
    for entry in entries:
        if entry.number not in surplus:
            yield entry
        elif kept := tuple(reason for reason in entry.kept if reason != Kept.SAMPLED):
            yield replace(entry, kept=kept, draw=None)


def _fair_order(entries: Sequence[Entry]) -> list[Entry]:
    """Those with the best claim to room come first. Every caller has the same claim, counted in bytes."""
    return _interleaved((_order_of_one_caller(own), 1) for own in _groups(entries, lambda e: e.caller).values())


def _order_of_one_caller(entries: Sequence[Entry]) -> list[Entry]:
    """Records of four times the size get a quarter of the room, so a few huge ones cannot displace many small ones."""
    by_size = _groups(entries, lambda e: max(0, math.ceil(math.log(e.size / _ORDINARY_BYTES, _SIZE_STEP))))
    return _interleaved((_newest_first(alike), _SIZE_STEP**steps) for steps, alike in by_size.items())


def _newest_first(entries: Sequence[Entry]) -> list[Entry]:
    """But the older records of a wave, or of a very busy author, come after everybody else's."""
    seen: Counter[int | None] = Counter()
    rounds = {}
    for entry in reversed(entries):
        rounds[entry.number] = seen[entry.source] // _RECORDS_OF_ONE_SOURCE
        seen[entry.source] += entry.source is not None
    return sorted(entries, key=lambda entry: (rounds[entry.number], -entry.number))


def _interleaved(queues: Iterable[tuple[list[Entry], int]]) -> list[Entry]:
    """Weighted fair queueing: the next entry is from the queue whose bytes so far, times its price, are fewest."""
    priced = [
        (used * price, entry)
        for queue, price in queues
        for used, entry in zip(accumulate(entry.size for entry in queue), queue, strict=True)
    ]
    return [entry for _, entry in sorted(priced, key=lambda pair: pair[0])]


def _fitting(entries: Iterable[Entry], room: int) -> list[Entry]:
    chosen = []
    for entry in entries:
        if entry.size <= room:
            chosen.append(entry)
            room -= entry.size
    return chosen


def _groups(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups
