"""Thresholds from clean texts that the classifier never trained on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from mc2f.common.progress import say
from mc2f.models.bundle.manifest import CalibrationRecord
from mc2f.models.bundle.storage import write_bundle
from mc2f.models.defender import Defender
from mc2f.models.detection.detector import Detector, check_calibration_size
from mc2f.models.detection.observation import Reading
from mc2f.models.text.normalisation import identity
from mc2f.models.verdict import Verdict
from mc2f.training.data.splits import distinct_texts
from mc2f.training.defence.features import FrozenClassifier

MOST_TEXTS = 20_000


@dataclass(frozen=True)
class Calibration:
    detector: Detector
    record: CalibrationRecord
    identities: NDArray[np.int64]
    readings: list[Reading]


def identities(texts: Sequence[str]) -> NDArray[np.int64]:
    return np.array([identity(text) for text in texts], dtype=np.int64)


def calibrate(
    reader: FrozenClassifier, texts: Sequence[str], *, signals: tuple[str, ...], fpr: float, sources: Sequence[str]
) -> Calibration:
    """Fit the detector to distinct texts: all of them, or a sample that is ample for the rate."""
    check_calibration_size(len(texts), fpr)
    most = max(MOST_TEXTS, round(20 / fpr))
    if len(texts) > most:
        say(f"Calibrating on a sample of {most} of the {len(texts)} texts.")
        texts = random.Random(0).sample(texts, most)
    if len(texts) < 20 / fpr:
        say(f"warning: with {len(texts)} calibration texts the rate is rough; {20 / fpr:.0f} or more steady it.")
    readings = list(reader.read(texts, "Calibrating"))
    record = CalibrationRecord(
        fpr=fpr,
        signals=signals,
        precision=reader.runtime.precision,
        sources=tuple(sources),
        texts=len(texts),
        tokens=_spread([reader.row_maker(text).tokens for text in texts]),
        windows=_spread([reading.windows for reading in readings]),
    )
    return Calibration(Detector.fit(readings, signals, fpr), record, identities(texts), readings)


def recalibrate(
    defender: Defender, texts: Sequence[str], folder: Path, *, name: str, fpr: float | None, sources: Sequence[str]
) -> list[Verdict]:
    """Write the defender's bundle with new thresholds into `folder`, and give the texts' verdicts under them."""
    bundle = defender.require_bundle()
    old = bundle.manifest.calibration
    unique = distinct_texts(texts)
    trained = np.isin(identities(unique), bundle.defence.trained)
    if len(unique) < len(texts) or trained.any():
        say(f"Left out: {len(texts) - len(unique)} repeated texts, and {trained.sum()} that the bundle was trained on.")
    calibration = calibrate(
        FrozenClassifier(defender.row_maker, defender.runtime, bundle.defence.sensors),
        [text for text, seen in zip(unique, trained, strict=True) if not seen],
        signals=old.signals,
        fpr=old.fpr if fpr is None else fpr,
        sources=sources,
    )
    manifest = bundle.manifest.model_copy(update={"name": name, "calibration": calibration.record})
    defence = replace(bundle.defence, detector=calibration.detector, calibrated=calibration.identities)
    write_bundle(folder, manifest, defence, bundle.stored_weights())
    return defender.resolve([defender.judge(reading, calibration.detector) for reading in calibration.readings])


def _spread(values: Sequence[int]) -> tuple[int, int, int]:
    return min(values), median_low(values), max(values)
