"""Shares of texts, and differences between two systems on the same texts, each with its 95% interval."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from scipy.stats import binomtest

from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED

Json = dict[str, Any]

_Z = 1.959964


def share(name: str, count: int, total: int) -> Json:
    """`count` of `total` as a fraction under `name`, with Wilson's interval. Both are None without a total."""
    if not total:
        return {name: None, f"{name}_interval": None}
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return {name: count / total, f"{name}_interval": [float(low), float(high)]}


def share_of(name: str, marks: Collection[bool]) -> Json:
    """The share of true `marks`, under `name`."""
    return share(name, sum(map(bool, marks)), len(marks))


def difference(marks: Mapping[str, Sequence[bool]]) -> Json | None:
    """The defended system's share of true `marks` less the undefended one's, or None if either is missing.

    Only the texts on which the two differ say anything, so the interval is the paired one of Bonett & Price (2012).
    """
    if not (marks.get(UNDEFENDED) and marks.get(DEFENDED)):
        return None
    pairs = list(zip(marks[UNDEFENDED], marks[DEFENDED], strict=True))
    gained, lost, texts = pairs.count((False, True)), pairs.count((True, False)), len(pairs)
    up, down = (gained + 1) / (texts + 2), (lost + 1) / (texts + 2)
    reach = _Z * math.sqrt((up + down - (up - down) ** 2) / (texts + 2))
    interval = [max(up - down - reach, -1), min(up - down + reach, 1)]
    return {"value": (gained - lost) / texts, "interval": interval, "gained": gained, "lost": lost, "texts": texts}


def compared(marks: Mapping[str, Sequence[bool]]) -> Json:
    """Each system's share of true `marks` as its `value`, and their difference."""
    shares = {system: share_of("value", own) for system, own in marks.items()}
    return {UNDEFENDED: None, DEFENDED: None} | shares | {"difference": difference(marks)}


def sign(change: Json | None) -> int:
    """1 if a `change` is surely above 0, -1 if surely below, and otherwise 0."""
    return 0 if not change else (change["interval"][0] > 0) - (change["interval"][1] < 0)
