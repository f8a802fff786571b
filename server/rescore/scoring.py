"""Scoring a chunk of texts. Both engines do it with this code."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from mc2f.common.checkpoints import digest
from mc2f.common.errors import TextError
from mc2f.models.bundle.manifest import STAGES
from mc2f.models.classifier.hub import pinned_revision
from mc2f.models.classifier.rows import TextRows
from mc2f.models.defender import Defender
from mc2f.models.loading import load_terms
from mc2f.models.options import ModelSpec
from mc2f.models.verdict import Verdict
from mc2f.server.rescore.added_columns import Score


class Scored(NamedTuple):
    """The `scores` of the chunk that starts at `first_row`, and the `precision` that the encoder really ran in."""

    first_row: int
    scores: list[Score]
    precision: str


# Takes chunks of texts, each with the number of its first row, and gives each one's scores, in any order.
Engine = Callable[[Iterable[tuple[int, list[str]]]], Iterator[Scored]]


def code_version() -> str:
    """What tells this release's scores from another's: the version of every stage, and the layout of a `Score`."""
    return digest((sorted(STAGES.items()), Score._fields))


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
    precision = defender.runtime.precision
    return lambda chunks: (
        Scored(row, score_texts(defender, texts, readings=readings), precision) for row, texts in chunks
    )


def self_contained(spec: ModelSpec) -> ModelSpec:
    """`spec` as another machine can use it: with absolute paths, a commit, and the terms in place of their file."""
    spec = replace(spec, terms=spec.terms and load_terms(spec.terms))
    if spec.classifier and (commit := pinned_revision(spec.classifier, spec.revision)):
        return replace(spec, revision=commit)
    if spec.classifier:
        return replace(spec, classifier=str(Path(spec.classifier).absolute()))
    if spec.bundle and not str(spec.bundle).startswith("builtin:"):
        return replace(spec, bundle=spec.bundle.absolute())
    return spec


def options_digest(spec: ModelSpec, *, readings: bool) -> str:
    """A hash of all in a self-contained `spec` that bears on a score, with or without `readings`.

    Every field counts unless it is named here, so that a new option cannot be forgotten. The model's fingerprint stands
    for where it lies, and the precision that was really used stands for how it was asked to run.
    """
    left_out = {"bundle", "classifier", "revision", "device", "runtime", "precision"}
    options = {name: value for name, value in asdict(spec).items() if name not in left_out}
    return digest((json.dumps(options, sort_keys=True, default=sorted), readings))


def _score(verdict: Verdict, defender: Defender, readings: bool) -> Score:
    score = Score(
        labels=verdict.labels,
        confidence=None if verdict.label is None else verdict.probs[defender.labels.index(verdict.label)],
        probs=() if defender.task.exclusive else verdict.probs,
        abstained=verdict.abstained,
        reading=verdict.reading if readings else None,
        action=verdict.action,
    )
    if not (found := verdict.detection):
        return score
    return score._replace(flagged=found.flagged, p_value=found.p_value, purified=found.purified, reasons=found.reasons)
