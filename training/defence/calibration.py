"""Calibrating a defence on ordinary texts that the classifier never trained on, and writing the bundle."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mc2f.common.progress import say
from mc2f.models.bundle.manifest import STAGES, CalibrationRecord, Manifest, ScreenRecord
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.deltas import Deltas
from mc2f.models.classifier.network import Classifier
from mc2f.models.defender import Defender
from mc2f.models.detection.detector import Detector, check_calibration_size, measure
from mc2f.models.options import OnFlag, TextFormat
from mc2f.models.reader.normalisation import identity
from mc2f.models.verdict import Verdict
from mc2f.models.views.scorer import ScoredText
from mc2f.training.data.splits import Labelled, distinct_texts
from mc2f.training.data.traffic import Traffic, ordinary
from mc2f.training.defence.features import score_all
from mc2f.training.defence.penalties import LEAST_PENALTIES, fit_penalties, joined_texts, unblocked
from mc2f.training.defence.purifier_trial import likelihood_goal
from mc2f.training.defence.rewritten import Rewriter
from mc2f.training.defence.screen.measuring import measure_screen
from mc2f.training.defence.thresholds import thresholds_for
from mc2f.training.lexicon.thesaurus import thesauri_with
from mc2f.training.shared_runtime import SharedRuntime

MOST_TEXTS = 20_000
_MOST_REWRITTEN, _TEXTS_TO_SUMMARISE = 1000, 1000
_LEAST_LANGUAGE_SHARE = 0.01


@dataclass(frozen=True)
class Calibrated:
    """A written bundle's `manifest`, and its `verdicts` on some of the calibration texts."""

    manifest: Manifest
    verdicts: list[Verdict]


@dataclass(frozen=True)
class Goals:
    """The shares of ordinary texts that are to be flagged (`fpr`), given each label (`rates`), and `purified`."""

    fpr: float
    rates: Mapping[str, float]
    purified: float | None = None


def identities(texts: Sequence[str]) -> NDArray[np.int64]:
    return np.array([identity(text) for text in texts], dtype=np.int64)


def calibration_texts(defender: Defender, texts: Sequence[str], fpr: float, rates: Mapping[str, float]) -> list[str]:
    """The `texts` that the `defender`'s reader finds ordinary, or a sample that is ample for `fpr` and the `rates`."""
    most = max(MOST_TEXTS, round(20 / min([fpr, *rates.values()])))
    if len(texts) > most:
        say(f"Calibrating on a sample of {most} of the {len(texts)} texts.")
        texts = Random(0).sample(texts, most)
    reader = defender.row_maker.reader
    kept = ordinary(texts, reader, defender.policy.text_format, fpr=fpr, most=most) if reader else list(texts)
    check_calibration_size(len(kept), fpr)
    if len(kept) < 20 / fpr:
        say(f"With {len(kept)} calibration texts the rate is rough; {20 / fpr:.0f} or more steady it.")
    return kept


def changed(defender: Defender, manifest: Mapping[str, Any] = {}, **defence: Any) -> Defender:
    """The `defender` with these fields of its bundle's `manifest` and `defence` changed."""
    if (bundle := defender.bundle) is None:
        raise RuntimeError("only a bundle can be calibrated")
    parts = bundle.manifest.model_copy(update=manifest), replace(bundle.defence, **defence)
    return replace(defender, bundle=Bundle(bundle.folder, *parts))


def enforcing(defender: Defender) -> Defender:
    """The `defender` with its whole defence on, for every text."""
    return replace(defender, policy=replace(defender.policy, defence=True, on_flag=OnFlag.PURIFY, full_depth=True))


def calibrate(defender: Defender, texts: Sequence[str], goals: Goals, sources: Sequence[str]) -> Defender:
    """The `defender` with its detector, purifier, penalties and screen set for the `goals`.

    The distinct ordinary `texts` are from those `sources`.
    """
    policy, defender = defender.policy, changed(enforcing(defender), {"penalties": LEAST_PENALTIES})
    if (signals := defender.signals) is None or defender.bundle is None:
        raise RuntimeError("only a bundle with signals can be calibrated")
    scored = list(score_all(defender, texts, "Calibrating"))
    record = CalibrationRecord(
        fpr=goals.fpr,
        signals=signals.names,
        precision=defender.runtime.precision,
        sources=tuple(sources),
        texts=len(texts),
        tokens=_spread([text.item.tokens for text in scored]),
        windows=_spread([text.windows for text in scored]),
        purified=goals.purified,
        purify_below=goals.purified and likelihood_goal(signals.manifold, scored, goals.purified),
    )
    fields = {"calibration": record, "languages": defender.bundle.manifest.languages or _languages(scored)}
    detector = Detector.fit(measure(scored, signals, defender.task), signals.names, goals.fpr)
    defender = changed(defender, fields, detector=detector, calibrated=identities(texts))
    if not defender.harmful:
        return replace(changed(defender, {"penalties": {}, "screen": None}), policy=policy)

    scored = _with_purified(defender, scored)
    joined = joined_texts(unblocked(scored, defender.task), Random(0))
    longer = _with_purified(defender, list(score_all(defender, joined, "Calibrating longer texts", TextFormat.TEXT)))
    defender = changed(defender, {"penalties": fit_penalties([*scored, *longer], defender.task)})
    return replace(_with_screen_scores(defender, texts, scored), policy=policy)


def _with_purified(defender: Defender, texts: Sequence[ScoredText]) -> list[ScoredText]:
    return [item.scored for item in defender.purify(defender.detect(texts))]


def _with_screen_scores(defender: Defender, texts: Sequence[str], scored: Sequence[ScoredText]) -> Defender:
    """The `defender` with its screen measured on the `scored` ordinary `texts`, and on their catches rewritten."""
    if (screen := defender.screen) is None:
        return changed(defender, {"screen": None})
    verdicts = (defender.task.given(defender.decide(text).logits) for text in scored)
    rewriter = Rewriter.of(list(map(Labelled, texts, verdicts)), defender.task, thesauri_with(None)).unseen()
    versions = [each.text for each in rewriter.rewrite(_MOST_REWRITTEN, Random(0))]
    rewritten = _with_purified(defender, list(score_all(defender, versions, "Calibrating rewritten texts")))
    most_tokens = max(len(text.item.rows[0]) for text in (*scored, *rewritten))
    record = ScreenRecord(depths=screen.depths, harmful=defender.harmful, most_tokens=most_tokens)
    return changed(defender, {"screen": record}, screen_scores=measure_screen(defender, screen, scored, rewritten))


def finish_bundle(
    defender: Defender, rates: Mapping[str, float], texts: Sequence[str], weights: Classifier | Deltas | None
) -> Manifest:
    """Write the calibrated `defender`'s bundle into its folder, with these `weights`.

    It stores the defender's policy, and the thresholds that give each label of `rates` to that share of the `texts`.
    """
    policy = defender.policy
    thresholds = thresholds_for(rates, defender, texts)
    fields = {"thresholds": thresholds, "protect": policy.protect, "harmless": policy.harmless}
    bundle = changed(defender, fields).require_bundle()
    stages = {name: version for name, version in bundle.manifest.stages.items() if name != "screen"}
    stages |= {"views": STAGES["views"]} | ({"screen": STAGES["screen"]} if bundle.manifest.screen else {})
    write_bundle(bundle.folder, bundle.manifest.model_copy(update={"stages": stages}), bundle.defence, weights)
    return Manifest.read(bundle.folder)


def summarised(defender: Defender, manifest: Manifest, texts: Sequence[str]) -> Calibrated:
    """The `defender`'s written `manifest`, with its verdicts on a sample of the calibration `texts`."""
    texts = texts[:_TEXTS_TO_SUMMARISE]
    defender = replace(defender, policy=replace(defender.policy, thresholds=manifest.thresholds))
    return Calibrated(manifest, defender.resolve(defender.detect(list(score_all(defender, texts, "Checking")))))


def recalibrate(
    defender: Defender, traffic: Traffic, folder: Path, *, name: str, fpr: float | None, rates: Mapping[str, float]
) -> Calibrated:
    """Write the `defender`'s bundle into `folder` under a new `name`, calibrated on this `traffic`.

    The detector flags a share `fpr` of it, or the same as before. `rates` gives labels their shares.
    """
    bundle, reader = defender.require_bundle(), defender.row_maker.reader
    if (old := bundle.manifest.calibration) is None:
        raise RuntimeError("a bundle with a detector has a record of its calibration")
    goals = Goals(old.fpr if fpr is None else fpr, rates, old.purified)
    unique = distinct_texts(traffic.texts)
    trained = np.isin(identities(unique), bundle.defence.trained)
    if (repeats := len(traffic.texts) - len(unique)) or trained.any():
        say(f"Left out: {repeats} repeated texts, and {trained.sum()} that the bundle was trained on.")
    unseen = [text for text, seen in zip(unique, trained, strict=True) if not seen]
    texts = calibration_texts(defender, unseen, goals.fpr, rates)
    stages = {stage: STAGES[stage] for stage in bundle.manifest.stages}
    fields = {"name": name, "stages": stages, "language": reader.language if reader else bundle.manifest.language}
    copy = replace(defender, bundle=replace(bundle, folder=folder), runtime=SharedRuntime(defender.runtime))
    defender = calibrate(changed(copy, fields, row_maker=defender.row_maker), texts, goals, traffic.sources)
    return summarised(defender, finish_bundle(defender, rates, texts, bundle.stored_weights()), texts)


def _languages(texts: Sequence[ScoredText]) -> tuple[str, ...]:
    counts = Counter(text.reading.language for text in texts if text.reading and text.reading.language)
    return tuple(name for name, count in counts.most_common() if count >= _LEAST_LANGUAGE_SHARE * counts.total())


def _spread(values: Sequence[int]) -> tuple[int, int, int]:
    return min(values), median_low(values), max(values)
