"""Choosing the purifier's causal weight and its share of the texts on held-out pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mc2f.common.arrays import Array
from mc2f.common.progress import say
from mc2f.models.classifier.head import POOLED
from mc2f.models.defender import Defender
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.verdict import View
from mc2f.models.views.purified import purify_texts
from mc2f.models.views.scorer import ScoredText
from mc2f.training.data.sign_test import beyond_chance

SHARES = 0.05, 0.15, 0.3
_MOST_CLEAN_LOSS, _LEAST_GAIN = 0.005, 0.03
_FALSE_ALARMS = 0.02  # the share of unlabelled texts at which systems with a harmful label are compared


@dataclass(frozen=True)
class Cases:
    """Scored `texts`, and the `labels` that each should get."""

    texts: Sequence[ScoredText]
    labels: Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Outcome:
    """Which of the `clean` and of the `attacked` texts a system gets right."""

    clean: NDArray[np.bool_]
    attacked: NDArray[np.bool_]

    def beats(self, other: "Outcome") -> bool:
        """Whether it is right more often than the `other`, by more than chance."""
        mine, theirs = (np.concatenate([each.clean, each.attacked]) for each in (self, other))
        return beyond_chance(int((mine > theirs).sum()), int((mine < theirs).sum()))

    def is_worth_more(self, other: "Outcome") -> bool:
        """Whether it beats the `other` plainly. A small gain can come from the noise in the equal false alarms."""
        return self.beats(other) and self.attacked.sum() - other.attacked.sum() >= _LEAST_GAIN * len(self.attacked)

    def harms(self, plain: "Outcome") -> bool:
        """Whether it does harm, beside the outcome of the `plain` system."""
        return plain.beats(self) or plain.clean.sum() - self.clean.sum() > _MOST_CLEAN_LOSS * len(self.clean)


def choose_purifier(
    defender: Defender, manifolds: Mapping[float, Manifold], clean: Cases, attacked: Cases
) -> tuple[Manifold, float | None]:
    """The best of the `manifolds`, by causal weight, for a `defender` on held-out `clean` and `attacked` texts.

    It comes with the share of texts to purify, which is None if every choice does harm. The first weight and the
    smallest share, which is the fastest, give way only to a choice that is plainly better.
    """
    plain = _outcome(defender, clean, attacked)
    best: tuple[float, float, Outcome] | None = None
    for share in SHARES:
        for weight, manifold in manifolds.items():
            goal = likelihood_goal(manifold, clean.texts, share)
            outcome = _outcome(defender, *(_purified(defender, manifold, goal, cases) for cases in (clean, attacked)))
            if not outcome.harms(plain) and (best is None or outcome.is_worth_more(best[2])):
                best = weight, share, outcome
    if best is None:
        say("The purifier is left out, since it did harm on held-out texts.")
        return next(iter(manifolds.values())), None
    weight, share, outcome = best
    say(
        f"The purifier takes the least likely {share:.0%} of texts, with a causal weight of {weight:g}. Of "
        f"{len(attacked.texts)} attacks, {outcome.attacked.sum()} fail with it and {plain.attacked.sum()} without."
    )
    return manifolds[weight], share


def likelihood_goal(manifold: Manifold, texts: Sequence[ScoredText], share: float) -> float:
    """The log-likelihood on a `manifold` under which that `share` of the `texts` lies."""
    return float(np.quantile(_likelihoods(manifold, texts), share)) if texts else -np.inf


def _likelihoods(manifold: Manifold, texts: Sequence[ScoredText]) -> Array:
    """That of each text's least likely window."""
    likelihoods: Array = manifold.log_likelihood(np.concatenate([text.features[POOLED] for text in texts]))
    return np.minimum.reduceat(likelihoods, np.cumsum([0, *(t.windows for t in texts[:-1])]))


def _purified(defender: Defender, manifold: Manifold, goal: float, cases: Cases) -> Cases:
    texts = list(cases.texts)
    if unlikely := np.flatnonzero(_likelihoods(manifold, texts) < goal).tolist() if texts else []:
        paths = purify_texts([texts[at] for at in unlikely], [goal] * len(unlikely), manifold, defender.runtime.head)
        for at, path in zip(unlikely, paths, strict=True):
            texts[at] = replace(texts[at], views={**texts[at].views, View.PURIFIED: path.logits})
    return replace(cases, texts=texts)


def _outcome(defender: Defender, clean: Cases, attacked: Cases) -> Outcome:
    """With a harmful label, any view that raises scores catches more. So systems are compared at equal false alarms."""
    task = defender.task
    logits = [[defender.decide(text).logits for text in cases.texts] for cases in (clean, attacked)]
    if not task.harmful:
        answers = (zip(own, cases.labels, strict=True) for own, cases in zip(logits, (clean, attacked), strict=True))
        return Outcome(*(np.array([tuple(sorted(task.given(a))) == b for a, b in each], bool) for each in answers))
    on_clean, on_attacked = (task.harm(np.reshape(own, (-1, len(defender.labels)))) for own in logits)
    innocent = on_clean[[set(task.harmful).isdisjoint(labels) for labels in clean.labels]]
    cut = np.quantile(innocent, 1 - _FALSE_ALARMS) if len(innocent) else 0.0
    return Outcome(np.zeros(0, bool), on_attacked > cut)
