"""Keeps watch on a screen: a random share of the verdicts that it cut short is judged again at full depth.

A miss is a verdict with no harmful label where the full one has any. The screen may lose a stated share of the
catches, so the misses in the sample are weighed against the catches that were served, by Page's CUSUM test for a
Poisson rate. Unlike a running total, it lets no good past hide a new failure.
"""

import math
import random
from collections.abc import Iterable

from mc2f.models.verdict import Verdict

# The test tells the bound from this multiple of it. A screen that just keeps its bound is stopped by chance less often
# than once in `_FALSE_STOP_ODDS` runs of misses, and one that misses far more after seven misses in the sample.
_EXCESS, _FALSE_STOP_ODDS = 3, 1000


class ScreenCheck:
    """For a screen that may lose `miss_bound` of the catches of the `harmful` labels. `share` is the share to sample.

    Once it is `stopped`, every text goes to full depth. Only the event loop uses it.
    """

    def __init__(self, miss_bound: float, harmful: Iterable[str], share: float) -> None:
        self.stopped = False
        self._harmful, self._share = frozenset(harmful), share
        self._misses_a_catch = share * miss_bound / (1 - miss_bound)  # in the sample, if the bound is just kept
        self._evidence = 0.0

    def draws(self) -> bool:
        """Whether a verdict that was cut short falls in the sample."""
        return random.random() < self._share

    def served(self, verdicts: Iterable[Verdict]) -> None:
        """Count the catches among new `verdicts`."""
        catches = sum(map(self._is_caught, verdicts))
        self._evidence = max(0.0, self._evidence - (_EXCESS - 1) * self._misses_a_catch * catches)

    def compare(self, served: Verdict, full: Verdict) -> bool:
        """Weigh a `served` verdict of the sample against the `full` one, and say whether it was a miss."""
        if missed := self._is_caught(full) and not self._is_caught(served):
            self._evidence += math.log(_EXCESS)
            self.stopped |= self._evidence >= math.log(_FALSE_STOP_ODDS)
        return missed

    def _is_caught(self, verdict: Verdict) -> bool:
        return not self._harmful.isdisjoint(verdict.labels)
