"""Scoring a chunk of texts. Both engines do it with this code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from mc2f.common.errors import TextError
from mc2f.models.classifier.rows import TextRows
from mc2f.models.defender import Defender
from mc2f.models.loading import load_terms
from mc2f.models.options import ModelSpec
from mc2f.models.verdict import Verdict
from mc2f.server.rescore.columns import Score

# Takes chunks of texts, each with the number of its first row, and gives each one's scores, in any order.
Engine = Callable[[Iterable[tuple[int, list[str]]]], Iterator[tuple[int, list[Score]]]]


def score_texts(defender: Defender, texts: Sequence[str], *, readings: bool) -> list[Score]:
    """The `defender`'s score of each of the `texts`, with `readings` if asked. A repeated text is scored once."""
    scores: dict[str, Score] = {}
    items: dict[str, TextRows] = {}
    for text in dict.fromkeys(texts):
        try:
            items[text] = defender.tokenize(text)
        except TextError as error:
            scores[text] = Score(error=str(error))
    assessed = zip(items, defender.assess(list(items.values())), strict=True)
    sound = {text: item for text, item in assessed if not item.failed}
    for text, verdict in zip(sound, defender.resolve(list(sound.values())), strict=True):
        scores[text] = _score(verdict, defender, readings)
    return [scores.get(text) or Score(error="the model's output for this text is not finite") for text in texts]


def local_engine(defender: Defender, *, readings: bool) -> Engine:
    """An engine that calls `score_texts` in this process."""
    return lambda chunks: ((row, score_texts(defender, texts, readings=readings)) for row, texts in chunks)


def self_contained(spec: ModelSpec) -> ModelSpec:
    """`spec` as it can be sent to another machine: with absolute paths, and the terms in place of their file."""
    source = spec.classifier
    return replace(
        spec,
        bundle=spec.bundle and spec.bundle.absolute(),
        classifier=str(Path(source).absolute()) if source and Path(source).is_dir() else source,
        terms=load_terms(spec.terms),
    )


def settings_of(spec: ModelSpec) -> list[tuple[str, object]]:
    """All of `spec` that bears on a score, in a form that is the same in every process.

    Where the model lies is left out, since its fingerprint stands for it.
    """
    terms = load_terms(spec.terms)
    settings = asdict(replace(spec, terms=None)) | {"keep": sorted(terms.keep), "watch": sorted(terms.watch)}
    return [(name, value) for name, value in settings.items() if name not in {"bundle", "classifier", "revision"}]


def _score(verdict: Verdict, defender: Defender, readings: bool) -> Score:
    score = Score(
        labels=verdict.labels,
        confidence=None if verdict.label is None else verdict.probs[defender.labels.index(verdict.label)],
        probs=() if defender.task.exclusive else verdict.probs,
        abstained=verdict.abstained,
        reading=verdict.reading if readings else None,
    )
    if not (found := verdict.detection):
        return score
    return score._replace(flagged=found.flagged, p_value=found.p_value, purified=found.purified, reasons=found.reasons)
