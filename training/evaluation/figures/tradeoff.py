"""Recall against false positives, as the threshold of a label moves. Giving a label more freely always catches more.

A search stops at its first win, just under the threshold, so a slightly lower threshold would seem to undo it. The
person's tries depend on no answer, and so hold at every threshold. They are the attack here.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mc2f.common.arrays import Array
from mc2f.training.attacks.driver import Target
from mc2f.training.attacks.goals import Reply
from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json, compared

_RATES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2)
_CURVE_POINTS = 200


def tradeoff_figures(
    found: Findings, label: int, systems: Mapping[str, Target], tries: Sequence[Sequence[str]]
) -> Json | None:
    """The trade-off for one `label`, or None without scores. `tries` has all the versions of each attacked text."""
    innocent = [text for text, labels in found.clean if label not in labels]
    guilty = [text for text, labels in found.clean if label in labels]
    scored = all(any(reply.probs for reply in replies.values()) for replies in found.replies.values())
    if not (scored and innocent and tries):
        return None

    def scores(replies: Sequence[Reply]) -> Array:
        return np.array([reply.probs[label] if reply.probs else 0 for reply in replies])

    false, clean, attacked = {}, {}, {}
    for system, replies in found.replies.items():
        false[system] = np.sort(scores([replies[text] for text in innocent]))[::-1]
        clean[system] = scores([replies[text] for text in guilty])
        flat = scores(systems[system].ask([text for versions in tries for text in versions]))
        attacked[system] = np.minimum.reduceat(flat, np.cumsum([0, *map(len, tries[:-1])]))

    def threshold(system: str, allowed: int) -> float:
        """The lowest that at most so many innocent texts reach."""
        return math.nextafter(false[system][allowed], 2) if allowed < len(innocent) else 0

    def at(allowed: int) -> Json:
        thresholds = {system: threshold(system, allowed) for system in false}
        return {
            "false_positives": allowed / len(innocent),
            "thresholds": thresholds,
            "clean": compared({system: (clean[system] >= least).tolist() for system, least in thresholds.items()}),
            "attacked": compared(
                {system: (attacked[system] >= least).tolist() for system, least in thresholds.items()}
            ),
        }

    def curve(system: str) -> Json:
        counts = np.unique(np.geomspace(1, len(innocent), _CURVE_POINTS).astype(int) - 1).tolist()
        thresholds = [threshold(system, allowed) for allowed in counts]
        return {
            "thresholds": thresholds,
            "false_positives": [float(np.mean(false[system] >= least)) for least in thresholds],
            "clean": [float(np.mean(clean[system] >= least)) for least in thresholds],
            "attacked": [float(np.mean(attacked[system] >= least)) for least in thresholds],
        }

    now = sum(label in list(found.replies.values())[-1][text].given for text in innocent)
    counts = {int(rate * len(innocent)) for rate in _RATES if rate * len(innocent) >= 1}
    return {
        "innocent_texts": len(innocent),
        "attacked_texts": len(tries),
        "now": at(now),
        "at_equal_false_positives": [at(allowed) for allowed in sorted({now, *counts})],
        "curves": {system: curve(system) for system in false},
    }
