"""The attacker's own model of the task: a logistic regression on character n-grams."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from mc2f.common.arrays import Array

_MOST_TEXTS = 10_000
_MOST_CHARACTERS = 2000


class Surrogate:
    """Learns from `texts` and the `labels` of each which words give a label away. It never sees the target."""

    def __init__(self, texts: Sequence[str], labels: Sequence[Collection[int]]) -> None:
        self._texts = [text[:_MOST_CHARACTERS] for text in texts[:_MOST_TEXTS]]
        self._labels = labels[:_MOST_TEXTS]
        self._vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        self._weights: dict[int, Array] = {}

    def weigh(self, words: Sequence[str], label: int) -> list[float]:
        """How strongly each of the `words` speaks for the `label`."""
        if label not in self._weights:
            self._weights[label] = self._fit(label)
        weights, places, grams = self._weights[label], self._vectorizer.vocabulary_, self._vectorizer.build_analyzer()
        return [float(sum(weights[places[gram]] for gram in grams(word) if gram in places)) for word in words]

    def _fit(self, label: int) -> Array:
        features, has = self._features, [label in labels for labels in self._labels]
        if len(set(has)) < 2:  # with no other text to compare, the rarest words are the best guess
            return np.asarray(self._vectorizer.idf_)
        model = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0).fit(features, has)
        return np.asarray(model.coef_[0] * self._vectorizer.idf_)

    @cached_property
    def _features(self) -> Any:
        return self._vectorizer.fit_transform(self._texts)
