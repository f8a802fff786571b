"""Calibrating the detector on clean texts that the classifier never trained on, and writing the result."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from mc2f.common.progress import say
from mc2f.models.bundle.manifest import STAGES, CalibrationRecord, Manifest
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.deltas import Deltas
from mc2f.models.classifier.network import Classifier
from mc2f.models.defender import Defender
from mc2f.models.detection.detector import Detector, check_calibration_size, observe
from mc2f.models.detection.signals import Signals
from mc2f.models.encoding import ScoredText
from mc2f.models.reader.normalisation import identity
from mc2f.models.verdict import Verdict
from mc2f.training.data.splits import distinct_texts
from mc2f.training.data.traffic import Traffic, ordinary
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.thresholds import thresholds_for
from mc2f.training.shared_runtime import SharedRuntime

MOST_TEXTS = 20_000


@dataclass(frozen=True)
class Calibration:
    detector: Detector
    record: CalibrationRecord
    identities: NDArray[np.int64]
    texts: list[ScoredText]


@dataclass(frozen=True)
class Calibrated:
    """A written bundle's `manifest`, and its `verdicts` on the calibration texts, without their passages."""

    manifest: Manifest
    verdicts: list[Verdict]


def identities(texts: Sequence[str]) -> NDArray[np.int64]:
    return np.array([identity(text) for text in texts], dtype=np.int64)


def ample_sample(texts: list[str], fpr: float, rates: Mapping[str, float]) -> list[str]:
    """All the `texts`, or a sample of them that is ample for `fpr` and for the labels' `rates`."""
    check_calibration_size(len(texts), fpr)
    most = max(MOST_TEXTS, round(20 / min([fpr, *rates.values()])))
    if len(texts) <= most:
        return texts
    say(f"Calibrating on a sample of {most} of the {len(texts)} texts.")
    return random.Random(0).sample(texts, most)


def calibrate(
    frozen: FrozenClassifier, texts: Sequence[str], *, signals: Signals, fpr: float, sources: Sequence[str]
) -> Calibration:
    """Fit the detector, so that these `signals` flag a share `fpr` of the distinct `texts` from those `sources`."""
    if len(texts) < 20 / fpr:
        say(f"warning: with {len(texts)} calibration texts the rate is rough; {20 / fpr:.0f} or more steady it.")
    encoded = list(frozen.encode(texts, "Calibrating", compare=True))
    if (disguised := sum(bool(text.reading and text.reading.disguised) for text in encoded)) > fpr * len(texts):
        say(f"warning: {disguised} of these texts look disguised, and use up all the flags; remove any attacks.")
    record = CalibrationRecord(
        fpr=fpr,
        signals=signals.names,
        precision=frozen.runtime.precision,
        sources=tuple(sources),
        texts=len(texts),
        tokens=_spread([frozen.row_maker(text).tokens for text in texts]),
        windows=_spread([text.windows for text in encoded]),
    )
    detector = Detector.fit(observe(encoded, signals, frozen.task), signals.names, fpr)
    return Calibration(detector, record, identities(texts), encoded)


def finish_bundle(
    defender: Defender,
    calibration: Calibration,
    rates: Mapping[str, float],
    texts: Sequence[str],
    weights: Classifier | Deltas | None,
) -> Calibrated:
    """Write the `defender`'s bundle into its folder, with a new `calibration` and these `weights`.

    It stores the defender's thresholds, and those that give each label of `rates` to that share of the `texts`.
    """
    if (bundle := defender.bundle) is None:
        raise RuntimeError("only a bundle can be calibrated")
    defence = replace(bundle.defence, detector=calibration.detector, calibrated=calibration.identities)
    defender = replace(defender, bundle=replace(bundle, defence=defence))
    thresholds = thresholds_for(rates, defender, texts)
    manifest = bundle.manifest.model_copy(update={"calibration": calibration.record, "thresholds": thresholds})
    write_bundle(bundle.folder, manifest, defence, weights)
    defender = replace(defender, policy=replace(defender.policy, thresholds=thresholds))
    return Calibrated(Manifest.read(bundle.folder), defender.resolve(defender.detect(calibration.texts)))


def recalibrate(
    defender: Defender, traffic: Traffic, folder: Path, *, name: str, fpr: float | None, rates: Mapping[str, float]
) -> Calibrated:
    """Write the `defender`'s bundle into `folder` under a new `name`, calibrated on this `traffic`.

    The detector flags a share `fpr` of it, or the same as before. `rates` gives labels their shares.
    """
    bundle, reader = defender.require_bundle(), defender.row_maker.reader
    old, signals = bundle.manifest.calibration, bundle.defence.signals
    if old is None or signals is None:
        raise RuntimeError("a bundle with a detector has signals and a record of their calibration")
    fpr = old.fpr if fpr is None else fpr
    unique = distinct_texts(traffic.texts)
    trained = np.isin(identities(unique), bundle.defence.trained)
    if (repeats := len(traffic.texts) - len(unique)) or trained.any():
        say(f"Left out: {repeats} repeated texts, and {trained.sum()} that the bundle was trained on.")
    texts = [text for text, seen in zip(unique, trained, strict=True) if not seen]
    if traffic.from_audit and reader:
        texts = ordinary(texts, reader, fpr=fpr, most=len(texts))
    texts = ample_sample(texts, fpr, rates)
    stages = {stage: STAGES[stage] for stage in bundle.manifest.stages}
    language = reader.language if reader else bundle.manifest.language
    manifest = bundle.manifest.model_copy(update={"name": name, "stages": stages, "language": language})
    copy = Bundle(folder, manifest, replace(bundle.defence, row_maker=defender.row_maker))
    defender = replace(defender, bundle=copy, runtime=SharedRuntime(defender.runtime))
    frozen = FrozenClassifier(defender.row_maker, defender.runtime, defender.task)
    calibration = calibrate(frozen, texts, signals=signals, fpr=fpr, sources=traffic.sources)
    return finish_bundle(defender, calibration, rates, texts, bundle.stored_weights())


def _spread(values: Sequence[int]) -> tuple[int, int, int]:
    return min(values), median_low(values), max(values)
