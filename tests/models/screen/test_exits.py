from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from mc2f.models.classifier.task import MultiLabel, OneLogit, SingleLabel
from mc2f.models.screen.exits import Exits, ScreenScores, fewest_catches, watched

DEPTHS = 0, 3


def simulated(random, ordinary, rewritten=300):
    """A fifth of the texts are catches, and each depth's estimate is off by noise of its own."""
    final = np.where(random.random(ordinary + rewritten) < 0.2, 2, -6) + random.normal(size=ordinary + rewritten)
    estimates = final + random.normal(size=(2, len(final))) * [[2.5], [2]]
    return ScreenScores(
        final[:, None], estimates[..., None], np.zeros_like(estimates), np.arange(len(final)) >= ordinary
    )


def place(scores, **thresholds):
    return Exits.place(DEPTHS, scores, OneLogit((0,), dict(enumerate(thresholds.values()))), 0.05, 100)


def lost_share(exits, scores, cut=0.0):
    return (exits.cuts > scores.estimates[:, scores.final[:, 0] >= cut, 0].T).any(axis=1).mean()


def test_the_fewest_catches_are_those_of_the_binomial_bound():
    for bound in (0.01, 0.03):
        assert binom.cdf(0, fewest_catches(bound), bound) <= 0.1 < binom.cdf(0, fewest_catches(bound) - 1, bound)


def test_the_bound_on_lost_catches_holds_with_its_confidence_and_is_not_idle():
    random = np.random.default_rng(0)
    traffic = simulated(random, 200_000)
    lost = np.array([lost_share(place(simulated(random, 4000, 4000)), traffic) for _ in range(60)])
    assert (lost <= 0.01).mean() >= 0.85
    assert lost.mean() > 0.002


def test_the_cuts_follow_a_threshold():
    random = np.random.default_rng(1)
    scores, traffic, cut = simulated(random, 20_000, 4000), simulated(random, 100_000), np.log(0.01 / 0.99)
    usual, low = place(scores), place(scores, toxic=0.01)
    assert low.leaving(0, np.array([-5.0]), 0.0) is None
    assert usual.leaving(0, np.array([-7.0]), 0.0).depth == 0
    assert (traffic.estimates[:, traffic.final[:, 0] >= cut, 0].T - cut < low.cuts).any(axis=1).mean() < 0.012


def test_too_few_texts_give_no_exits():
    assert place(simulated(np.random.default_rng(2), 200)) is None


@pytest.mark.parametrize(("logit", "likelihood"), [(np.nan, 0.0), (-20.0, np.nan), (-20.0, -1.0)])
def test_a_text_that_is_unlikely_or_not_finite_goes_on(logit, likelihood):
    assert place(simulated(np.random.default_rng(3), 2000)).leaving(0, np.array([logit]), likelihood) is None


def test_a_text_leaves_only_where_its_labels_are_certain_to_be_the_harmless_ones():
    assert watched(MultiLabel((0,)), 3).harmful == (0, 1, 2)
    assert watched(SingleLabel((1, 2)), 3) is not None
    assert watched(SingleLabel((1,)), 3) is watched(SingleLabel(), 2) is None


@pytest.mark.parametrize("scale", [0.5, 2])
def test_even_a_perfect_screen_keeps_clear_of_the_threshold_by_the_models_own_scale(scale):
    scores = simulated(np.random.default_rng(4), 4000, 4000)
    exact = replace(scores, final=scale * scores.final, estimates=np.stack([scale * scores.final] * 2))
    assert place(exact).cuts == pytest.approx((-4.2 * scale, -3.3 * scale), rel=0.02)


def test_an_added_file_of_blatant_abuse_does_not_loosen_the_cuts():
    scores, blatant = simulated(np.random.default_rng(5), 4000, 4000), np.full((2, 5000, 1), 7.0)
    padded = ScreenScores(
        np.concatenate([scores.final, blatant[0]]),
        np.concatenate([scores.estimates, blatant], axis=1),
        np.zeros((2, 13_000)),
        np.concatenate([scores.rewritten, np.zeros(5000, bool)]),
    )
    assert place(padded).cuts == place(scores).cuts < (-4.3, -3.3)
