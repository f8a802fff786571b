"""Fitting a bundle's SR-CNF and signals to the frozen classifier."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import say
from mc2f.models.detection.signals import SIGNALS, LowLikelihood, Signals, Windows
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.reader.normalisation import identity
from mc2f.models.views.scorer import ScoredText
from mc2f.training.attacks.pairs import Pair
from mc2f.training.data.splits import Labelled
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.manifold import Embeddings, Method, fit_manifold
from mc2f.training.defence.readers import ReaderMaker
from mc2f.training.settings import Preset, Settings

_MOST_FLOW_TEXTS = 10_000
_MOST_UNPAIRED_TEXTS = 2000
_FOLDS = 4


def fit_manifolds(
    frozen: FrozenClassifier,
    examples: Sequence[Labelled],
    pairs: Sequence[tuple[str, str]],
    methods: Sequence[Method],
    settings: Settings,
    checkpoints: Checkpoints,
) -> dict[float, Manifold]:
    """For the causal weight of each of the `methods`, the SR-CNF of a `frozen` classifier's clean `examples`.

    Each of the `pairs` is a text and its attacked version.
    """
    embeddings, head = _embed(frozen, examples, pairs, checkpoints), frozen.runtime.head
    how = partial(
        fit_manifold, steps=settings.flow_steps, fpr=settings.fpr, seed=settings.seed, checkpoints=checkpoints
    )
    return {method.causal: how(embeddings, head, frozen.task, method=method) for method in methods}


def fit_signals(
    frozen: FrozenClassifier,
    manifold: Manifold,
    examples: Sequence[Labelled],
    pairs: Sequence[Pair],
    make_reader: ReaderMaker,
    settings: Settings,
) -> Signals:
    """The signals of a `frozen` classifier with this `manifold`, from clean `examples` and the `pairs` made of them.

    `make_reader` gives the reader of any part of the examples.
    """
    if settings.preset is Preset.PAPER:
        return Signals(manifold, [LowLikelihood()])
    sides = _clean_and_attacked(frozen, examples, pairs, make_reader)
    fitted = {name: signal.fit(*sides) for name, signal in SIGNALS.items()}
    for name in (name for name, signal in fitted.items() if signal is None):
        say(
            f"There are too few attacked texts for the signal {name!r}, so it is left out; "
            "give more texts that get a label, or --synonyms."
        )
    return Signals(manifold, [signal for signal in fitted.values() if signal is not None])


def _embed(
    frozen: FrozenClassifier, examples: Sequence[Labelled], fooled: Sequence[tuple[str, str]], checkpoints: Checkpoints
) -> Embeddings:
    clean = [text for text, _ in examples[:_MOST_FLOW_TEXTS]]
    texts = list(dict.fromkeys([*clean, *(text for pair in fooled for text in pair)]))
    features = dict(zip(texts, frozen.features(texts, "Embedding", checkpoints), strict=True))
    rows = np.concatenate([features[text] for text in clean])
    originals, attacked = (
        np.concatenate([rows[:0], *(frozen.deciding(features[pair[side]]) for pair in fooled)]) for side in (0, 1)
    )
    return Embeddings(*map(torch.from_numpy, (rows, attacked, frozen.runtime.head(originals))))


def _clean_and_attacked(
    frozen: FrozenClassifier, examples: Sequence[Labelled], pairs: Sequence[Pair], make_reader: ReaderMaker
) -> tuple[Windows | None, Windows | None]:
    """The deciding windows of clean texts and of attacked ones, whether or not the attack succeeded.

    The clean texts are the originals, and those that have no label and so are never attacked. Each text is read with a
    lexicon that has not counted it, as a new text would be.
    """
    pairs = [pair for pair in pairs if identity(pair.attacked) != identity(pair.original)]
    if not pairs:
        return None, None
    clean = list(dict.fromkeys(pair.original for pair in pairs))
    clean += [text for text, labels in examples if not labels][:_MOST_UNPAIRED_TEXTS]
    sides: tuple[list[ScoredText], list[ScoredText]] = [], []
    for fold in range(min(_FOLDS, len(clean))):
        held = dict.fromkeys(clean[fold::_FOLDS])
        unseen = frozen.with_reader(make_reader([example for example in examples if example.text not in held]))
        attacked = [pair.attacked for pair in pairs if pair.original in held]
        for side, texts in zip(sides, (list(held), attacked), strict=True):
            for text in unseen.encode(texts, "Fitting the signals"):
                window = [frozen.task.deciding_row(text.logits)]
                features = {name: values[window] for name, values in text.features.items()}
                side.append(replace(text, features=features, views={**text.views, text.item.main: text.logits[window]}))
    return Windows.of(sides[0], frozen.task), Windows.of(sides[1], frozen.task)
