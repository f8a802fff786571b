"""Fitting a bundle's sensors to the frozen classifier: the SR-CNF, and the probe of the wording."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from mc2f.models.detection.observation import Sensors, deciding_window
from mc2f.models.detection.probe import probe_inputs
from mc2f.models.text.normalisation import identity
from mc2f.models.text.reader.lexicon import Lexicon
from mc2f.training.checkpoints import Checkpoints
from mc2f.training.data.pairs import Attacked
from mc2f.training.data.splits import Example
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.manifold import Embeddings, Method, fit_manifold
from mc2f.training.defence.probe import FEWEST_ATTACKS, fit_probe
from mc2f.training.settings import Settings

_MOST_FLOW_TEXTS = 10_000
_FOLDS = 4


def fit_sensors(
    reader: FrozenClassifier,
    examples: Sequence[Example],
    attacked: Sequence[Attacked],
    lexicon_of: Callable[[Sequence[Example]], Lexicon | None],
    settings: Settings,
    checkpoints: Checkpoints,
    method: Method,
) -> Sensors:
    pairs = [(text, fooling) for text, fooling, _ in attacked if fooling]
    manifold = fit_manifold(
        _embed(reader, examples, pairs, checkpoints),
        reader.runtime.head,
        steps=settings.flow_steps,
        fpr=settings.fpr,
        seed=settings.seed,
        checkpoints=checkpoints,
        method=method,
    )
    probe = _probe(reader, examples, attacked, lexicon_of) if reader.row_maker.lexicon else None
    return Sensors(manifold, probe).to(reader.runtime.device)


def _embed(
    reader: FrozenClassifier, examples: Sequence[Example], pairs: Sequence[tuple[str, str]], checkpoints: Checkpoints
) -> Embeddings:
    clean = list(dict.fromkeys([text for text, _ in [*examples[:_MOST_FLOW_TEXTS], *pairs]]))
    texts = clean + [attacked for _, attacked in pairs]
    features = dict(zip(texts, reader.features(texts, "Embedding", checkpoints), strict=True))
    rows = torch.cat([features[text] for text in clean])
    originals, attacked = (
        torch.cat([rows[:0], *(reader.deciding(features[pair[side]]) for pair in pairs)]) for side in (0, 1)
    )
    return Embeddings(rows, attacked, reader.runtime.head(originals))


def _probe(
    reader: FrozenClassifier,
    examples: Sequence[Example],
    attacked: Sequence[Attacked],
    lexicon_of: Callable[[Sequence[Example]], Lexicon | None],
) -> nn.Linear | None:
    """An attack that fails is an attack too. Like a new text, each is read with a lexicon that has not counted it."""
    pairs = [(text, fooling or last) for text, fooling, last in attacked if identity(fooling or last) != identity(text)]
    if len(pairs) < FEWEST_ATTACKS:
        return None
    sides: tuple[list[Tensor], list[Tensor]] = [], []
    for fold in range(_FOLDS):
        held = dict(pairs[fold::_FOLDS])
        lexicon = lexicon_of([example for example in examples if example.text not in held])
        unseen = replace(reader, row_maker=reader.row_maker.with_lexicon(lexicon))
        for side, texts in zip(sides, (list(held), list(held.values())), strict=True):
            for reading in unseen.read(texts, "Fitting the probe"):
                window, middle = [deciding_window(reading.logits)], reading.middle
                evidence = middle.new_tensor([reading.cleaned.evidence if reading.cleaned else ()])
                side.extend(probe_inputs(middle[window], middle.new_tensor(reading.logits[window]), evidence))
    return fit_probe(*sides)
