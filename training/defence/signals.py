"""Fitting a bundle's SR-CNF and signals to the frozen classifier."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from mc2f.common.checkpoints import Checkpoints
from mc2f.models.detection.signals import SIGNALS, LowLikelihood, Signals, Windows
from mc2f.models.encoding import Encoded
from mc2f.models.text.normalisation import identity
from mc2f.models.text.reader import Reader
from mc2f.training.data.pairs import Attacked
from mc2f.training.data.splits import Example
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.manifold import Embeddings, Method, fit_manifold
from mc2f.training.settings import Preset, Settings

_MOST_FLOW_TEXTS = 10_000
_FOLDS = 4


def fit_signals(
    frozen: FrozenClassifier,
    examples: Sequence[Example],
    attacked: Sequence[Attacked],
    reader_of: Callable[[Sequence[Example]], Reader | None],
    settings: Settings,
    checkpoints: Checkpoints,
    method: Method,
) -> Signals:
    pairs = [(text, fooling) for text, fooling, _ in attacked if fooling]
    manifold = fit_manifold(
        _embed(frozen, examples, pairs, checkpoints),
        frozen.runtime.head,
        steps=settings.flow_steps,
        fpr=settings.fpr,
        seed=settings.seed,
        checkpoints=checkpoints,
        method=method,
    )
    if settings.preset is Preset.PAPER:
        return Signals(manifold, [LowLikelihood()]).to(frozen.runtime.device)
    sides = _clean_and_attacked(frozen, examples, attacked, reader_of)
    fitted = (signal.fit(*sides) for signal in SIGNALS.values())
    return Signals(manifold, [signal for signal in fitted if signal is not None]).to(frozen.runtime.device)


def _embed(
    frozen: FrozenClassifier, examples: Sequence[Example], pairs: Sequence[tuple[str, str]], checkpoints: Checkpoints
) -> Embeddings:
    clean = list(dict.fromkeys([text for text, _ in [*examples[:_MOST_FLOW_TEXTS], *pairs]]))
    texts = clean + [attacked for _, attacked in pairs]
    features = dict(zip(texts, frozen.features(texts, "Embedding", checkpoints), strict=True))
    rows = torch.cat([features[text] for text in clean])
    originals, attacked = (
        torch.cat([rows[:0], *(frozen.deciding(features[pair[side]]) for pair in pairs)]) for side in (0, 1)
    )
    return Embeddings(rows, attacked, frozen.runtime.head(originals))


def _clean_and_attacked(
    frozen: FrozenClassifier,
    examples: Sequence[Example],
    attacked: Sequence[Attacked],
    reader_of: Callable[[Sequence[Example]], Reader | None],
) -> tuple[Windows | None, Windows | None]:
    """The deciding windows of the attacked texts and of their originals, whether or not the attack succeeded.

    Each text is read with a lexicon that has not counted it, as a new text would be.
    """
    pairs = [(text, fooling or last) for text, fooling, last in attacked if identity(fooling or last) != identity(text)]
    if not pairs:
        return None, None
    sides: tuple[list[Encoded], list[Encoded]] = [], []
    for fold in range(min(_FOLDS, len(pairs))):
        held = dict(pairs[fold::_FOLDS])
        reader = reader_of([example for example in examples if example.text not in held])
        unseen = replace(frozen, row_maker=frozen.row_maker.with_reader(reader))
        for side, texts in zip(sides, (list(held), list(held.values())), strict=True):
            for text in unseen.encode(texts, "Fitting the signals"):
                window = [frozen.task.deciding_row(text.logits)]
                features = {name: values[window] for name, values in text.features.items()}
                side.append(replace(text, features=features, logits=text.logits[window]))
    return Windows.of(sides[0], frozen.task), Windows.of(sides[1], frozen.task)
