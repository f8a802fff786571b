"""Made-up rows with their float32 features, against which every runtime checks itself before it serves."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from mc2f.models.classifier.head import FEATURES, Features
from mc2f.models.classifier.rows import Row, RowMaker, pad_arrays

if TYPE_CHECKING:
    from mc2f.models.classifier.network import Classifier

# No text of the user's goes into a bundle. Shuffled words take the place of unusual and attacked texts.
_SENTENCES = (
    "The parcel came on time, and it was just what I wanted.",
    "What a waste of money! I will not be back.",
    "Shares fell 3% on Monday after the bank cut its forecast",
    "call now to claim your prize: http://example.com/win",
    "it 's slow , but the last half hour is worth the wait .",
    "Fine",
)
_SHUFFLES = 4


@dataclass(frozen=True)
class Reference:
    """It also says whether the classifier runs in `int8` by default, which must be known before its weights are."""

    rows: tuple[Row, ...]
    features: Features
    int8: bool = True

    @classmethod
    def make(cls, classifier: "Classifier", row_maker: RowMaker) -> Self:
        words, generator = " ".join(_SENTENCES).split(), random.Random(0)
        texts = [*_SENTENCES, *(" ".join(generator.sample(words, 12)) for _ in range(_SHUFFLES))]
        rows = tuple(row_maker.raw(text).rows[0] for text in texts)
        return cls(rows, classifier.exact_features(rows), classifier.encoder.defaults_to_int8)

    def error(self, features: Features) -> float:
        """The worst feature's mean relative distance from the reference; NaN if any value is."""
        errors = [
            (np.linalg.norm(features[name] - right, axis=1) / np.linalg.norm(right, axis=1)).mean()
            for name, right in self.features.items()
        ]
        return float(np.max(errors))

    def save(self, path: Path) -> None:
        ids, mask = pad_arrays(self.rows)
        save_file({"ids": ids, "lengths": mask.sum(axis=1), "int8": np.array(self.int8), **self.features}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = load_file(path)
        features = {name: stored[name] for name in FEATURES}
        rows = zip(stored["ids"].tolist(), stored["lengths"].tolist(), strict=True)
        return cls(tuple(tuple(ids[:length]) for ids, length in rows), features, bool(stored.get("int8", True)))
