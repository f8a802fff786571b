"""The detector beside two that cost nothing: the maximum probability, and the Mahalanobis distance."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.metrics import roc_auc_score, roc_curve

from mc2f.common.arrays import Array
from mc2f.models.classifier.head import POOLED
from mc2f.models.defender import Defender
from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.subject import Subject
from mc2f.training.evaluation.suites import DEFENDED, LIVE, UNDEFENDED

_RATES = (0.001, 0.01, 0.05)
_FOLDS = 4
_FEWEST_TO_FIT = 20
_BINS = 20
_MOST_WINS = 400


def detection_figures(subject: Subject, found: Findings, clean: Sequence[str]) -> Json:
    """The detector on the texts that fool each system of a `subject`, against these `clean` ones."""
    figures = {}
    for system in subject.systems:
        live = found.counted(system, lambda run: run.mode == LIVE).values()
        wins = [
            (place, each.text)
            for outcomes in live
            for place, each in zip(found.sample.places, outcomes, strict=True)
            if each.status == "fooled"
        ]
        figures[system] = detector_figures(subject, clean, Random(0).sample(wins, min(len(wins), _MOST_WINS)))
    return figures


def detector_figures(subject: Subject, clean: Sequence[str], attacked: Sequence[tuple[int, str]]) -> Json | None:
    """How a `subject` tells texts apart. Each of the `attacked` has the place of its original among the `clean`."""
    if not attacked:
        return None
    texts = [*clean, *(text for _, text in attacked)]
    folds = np.array([*range(len(clean)), *(place for place, _ in attacked)]) % _FOLDS
    scores = {
        name: _figures(*np.split(values, [len(clean)])) for name, values in _scores(subject, texts, folds, len(clean))
    }
    return {"clean_texts": len(clean), "attacked_texts": len(attacked), "scores": scores}


def _scores(subject: Subject, texts: list[str], folds: Array, clean: int) -> Iterator[tuple[str, Array]]:
    """A high score is suspicious."""
    replies = subject.systems[DEFENDED].ask(texts)
    # A flag outranks any p-value, since a rule may have raised it.
    yield "mc2f", np.array([reply.flagged - (1 if reply.p_value is None else reply.p_value) for reply in replies])
    plain = subject.systems[UNDEFENDED].ask(texts) if UNDEFENDED in subject.systems else replies
    if all(reply.probs for reply in plain):
        yield "maximum probability", np.array([-abs(reply.margin(int(np.argmax(reply.probs or 0)))) for reply in plain])
    if subject.defender and clean >= _FEWEST_TO_FIT:
        yield "Mahalanobis", _mahalanobis(subject.defender.undefended(), texts, folds, clean)


def _mahalanobis(model: Defender, texts: list[str], folds: Array, clean: int) -> Array:
    """To the nearest predicted class (Lee et al. 2018), fitted on clean texts other than a text's own original."""
    encoded = model.score(list(map(model.tokenize, texts)))
    points = np.nan_to_num([each.features[POOLED][model.task.deciding_row(each.logits)] for each in encoded])
    classes, distances = (
        np.array([model.task.group(model.task.combine(each.logits)) for each in encoded]),
        np.zeros(len(texts)),
    )
    for fold in range(_FOLDS):
        fitted = (folds != fold) & (np.arange(len(texts)) < clean)
        means = {label: points[fitted & (classes == label)].mean(axis=0) for label in set(classes[fitted])}
        centred = points[fitted] - [means[label] for label in classes[fitted]]
        spread, _ = ledoit_wolf(centred, assume_centered=True)
        precision = np.linalg.inv(spread + 1e-9 * np.eye(len(spread)))
        offsets = [points[folds == fold] - mean for mean in means.values()]
        distances[folds == fold] = np.min([(offset @ precision * offset).sum(axis=1) for offset in offsets], axis=0)
    return np.log1p(distances)


def _figures(clean: Array, attacked: Array) -> Json:
    """A detection rate is None where there are too few clean texts to set its threshold."""
    truth, scores = [0] * len(clean) + [1] * len(attacked), np.concatenate([clean, attacked])
    false, true, _ = roc_curve(truth, scores)
    edges = np.histogram_bin_edges(scores, _BINS)
    return {
        "auroc": float(roc_auc_score(truth, scores)),
        "detection_rate": {
            str(rate): float(true[false <= rate].max()) if len(clean) * rate >= 1 else None for rate in _RATES
        },
        "roc": {"false_positives": false.tolist(), "detected": true.tolist()},
        "histogram": {
            "edges": edges.tolist(),
            "clean": (np.histogram(clean, edges)[0] / len(clean)).tolist(),
            "attacked": (np.histogram(attacked, edges)[0] / len(attacked)).tolist(),
        },
    }
