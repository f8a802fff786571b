"""The model that a user would try first: a linear one on character n-grams. A bundle should do better."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from mc2f.training.data.splits import Labelled

_MOST_TEXTS = 20_000
_MOST_CHARACTERS = 1000
_MOST_GRAMS = 200_000


def ngram_answers(training: Sequence[Labelled], texts: Sequence[str], *, exclusive: bool) -> list[tuple[int, ...]]:
    """The labels of the `texts`, learnt from `training`. If they are `exclusive`, each text gets exactly one."""
    training = training[-_MOST_TEXTS:]
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, max_features=_MOST_GRAMS)
    known = grams.fit_transform(text[:_MOST_CHARACTERS] for text, _ in training)
    asked = grams.transform(text[:_MOST_CHARACTERS] for text in texts)
    labels = sorted({label for _, own in training for label in own})
    scores = np.ones((len(texts), len(labels)))
    for column, label in enumerate(labels):
        if not all(has := [label in own for _, own in training]):
            scores[:, column] = LinearSVC(random_state=0).fit(known, has).decision_function(asked)
    if exclusive:
        return [(labels[column],) for column in scores.argmax(axis=1)]
    return [tuple(labels[column] for column in np.flatnonzero(row > 0)) for row in scores]
