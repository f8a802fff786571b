"""Whether a change in which texts come out right is more than luck."""

from scipy.stats import binom

_CHANCE = 0.05


def beyond_chance(more: int, fewer: int) -> bool:
    """A one-sided sign test: `more` texts changed in the direction claimed, and `fewer` against it."""
    return bool(binom.cdf(fewer, more + fewer, 0.5) < _CHANCE)
