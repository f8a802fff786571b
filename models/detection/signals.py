"""Signals that a text was attacked. To add one, write a `Signal` here and list it in `SIGNALS`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import ClassVar, Self

import numpy as np

from mc2f.common.arrays import Array, Named, Values, library_of, prefixed, within
from mc2f.models.classifier.head import FEATURES, MIDDLE, POOLED, Features
from mc2f.models.classifier.task import Task
from mc2f.models.manifold.srcnf import Dimensions, Manifold
from mc2f.models.views.scorer import ScoredText, is_compared

FEWEST_ATTACKS = 20
_SUMMARY_PENALTY = 1e-3  # against 1 on each of the many features of the middle layer


@dataclass(frozen=True)
class Windows:
    """For each window: its `features`, the classifier's `confidence`, and `evidence` about its text.

    That is the text's reaction to the word mover, and then the reader's evidence.
    """

    features: Features
    confidence: Values
    evidence: Values

    @classmethod
    def of(cls, texts: Sequence[ScoredText], task: Task) -> Self:
        """All the windows of the encoded `texts`, in order."""
        features = {name: np.concatenate([text.features[name] for text in texts]) for name in FEATURES}
        logits = np.concatenate([text.logits for text in texts])
        by_text = [(*_reaction(text, task), *text.reading.evidence) if text.reading else () for text in texts]
        evidence = [own for text, own in zip(texts, by_text, strict=True) for _ in range(text.windows)]
        return cls(features, task.confidence(logits), np.array(evidence, float))

    def __len__(self) -> int:
        return len(self.confidence)


def _reaction(text: ScoredText, task: Task) -> tuple[float, float]:
    """How much surer the moves made the answer for a `text`, and how far they shifted it, in log-odds.

    Both are 0 for a text that is not compared with its words unmoved.
    """
    if not is_compared(text, task):
        return 0.0, 0.0
    logits = np.stack([task.combine(text.logits), task.combine(text.views[text.item.as_read])])
    moved, unmoved = task.confidence(logits).tolist()
    before, after = task.margin(logits, logits[0].argmax().repeat(2)).tolist()
    return moved - unmoved, abs(after - before)


@dataclass(frozen=True, eq=False)
class Signal:
    """One sign that a text was attacked. Its `weights` are stored in the bundle.

    `name` is the reason that a text gets when this signal flags it. `share` weighs the signal's part of the false
    positives against the other signals'.
    """

    name: ClassVar[str]
    share: ClassVar[int]
    weights: Named = field(default_factory=dict)

    @classmethod
    def fit(cls, clean: Windows | None, attacked: Windows | None) -> Self | None:
        """The signal fitted to windows of `clean` and `attacked` texts, or None if they are too few for it."""
        return cls()

    def score(self, windows: Windows, manifold: Manifold) -> Values:
        """A score for each of the `windows`. Higher is more suspicious."""
        raise NotImplementedError


class LowLikelihood(Signal):
    """The flow's negative log-density: the MC²F paper's own signal."""

    name = "low_likelihood"
    share = 2

    def score(self, windows: Windows, manifold: Manifold) -> Values:
        return -manifold.log_likelihood(windows.features[POOLED])


class HighResidual(Signal):
    """The distance from the flow's subspace, so that nothing can hide in the directions that the flow does not see."""

    name = "high_residual"
    share = 1

    def score(self, windows: Windows, manifold: Manifold) -> Values:
        return manifold.space.residual(windows.features[POOLED])


class SuspectWording(Signal):
    """A logistic regression that tells attacked texts from clean ones.

    It reads the evidence about a text's words, the classifier's confidence, and a middle layer of the encoder.
    """

    name = "suspect_wording"
    share = 9

    @classmethod
    def fit(cls, clean: Windows | None, attacked: Windows | None) -> Self | None:
        if clean is None or attacked is None or len(attacked) < FEWEST_ATTACKS:
            return None
        from sklearn.linear_model import LogisticRegression  # serving has no use for it

        inputs = np.concatenate([_inputs(clean), _inputs(attacked)])
        centre, spread = inputs.mean(axis=0), inputs.std(axis=0, ddof=1).clip(min=1e-3)
        # Stretching an input lightens the ridge penalty on its weight.
        spread[: -clean.features[MIDDLE].shape[1]] *= _SUMMARY_PENALTY**0.5
        model = LogisticRegression(C=1 / len(inputs), class_weight="balanced", solver="newton-cholesky")
        model.fit((inputs - centre) / spread, np.arange(len(inputs)) >= len(clean))
        weight = model.coef_ / spread
        return cls({"weight": weight, "bias": model.intercept_ - weight @ centre})

    def score(self, windows: Windows, manifold: Manifold) -> Values:
        # A probe of format 1 lacks the first inputs, which are the reaction to the word mover.
        (weight,) = self.weights["weight"]
        return _inputs(windows)[:, -len(weight) :] @ weight + self.weights["bias"]


def _inputs(windows: Windows) -> Values:
    confidence, library = windows.confidence[:, None], library_of(windows.confidence)
    return library.concatenate([windows.evidence, confidence, library.exp(-confidence), windows.features[MIDDLE]], 1)


SIGNALS: dict[str, type[Signal]] = {signal.name: signal for signal in (LowLikelihood, HighResidual, SuspectWording)}


@dataclass(frozen=True, eq=False)
class Signals:
    """A bundle's `fitted` signals, with the `manifold` that some of them read."""

    manifold: Manifold
    fitted: Sequence[Signal]

    @classmethod
    def restore(cls, dimensions: Dimensions, names: Sequence[str], weights: Named) -> Self:
        """The signals with these `names` and a manifold of these `dimensions`, from their `weights`."""
        manifold = Manifold(dimensions, within(weights, "manifold"))
        return cls(manifold, [SIGNALS[name](within(weights, name)) for name in names])

    @property
    def weights(self) -> Named:
        weights = prefixed(self.manifold.weights, "manifold")
        for signal in self.fitted:
            weights |= prefixed(signal.weights, signal.name)
        return weights

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(signal.name for signal in self.fitted)

    def __call__(self, windows: Windows) -> dict[str, Values]:
        return {signal.name: signal.score(windows, self.manifold) for signal in self.fitted}

    @np.errstate(all="ignore")
    def measure(self, texts: Sequence[ScoredText], task: Task) -> list[dict[str, Array]]:
        """For each of the encoded `texts`, each signal's score of its windows."""
        if not texts:
            return []
        scores = self(Windows.of(texts, task))
        ends = pairwise(accumulate((text.windows for text in texts), initial=0))
        return [{name: values[first:last] for name, values in scores.items()} for first, last in ends]
