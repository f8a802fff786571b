"""Thresholds from clean texts that the classifier never trained on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from mc2f.common.progress import say
from mc2f.models.bundle.manifest import STAGES, CalibrationRecord
from mc2f.models.bundle.storage import write_bundle
from mc2f.models.defender import Defender
from mc2f.models.detection.detector import Detector, check_calibration_size, observe
from mc2f.models.detection.signals import Signals
from mc2f.models.encoding import Encoded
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
    texts: list[Encoded]


def identities(texts: Sequence[str]) -> NDArray[np.int64]:
    return np.array([identity(text) for text in texts], dtype=np.int64)


def calibrate(
    frozen: FrozenClassifier, texts: Sequence[str], *, signals: Signals, fpr: float, sources: Sequence[str]
) -> Calibration:
    """Fit the detector to distinct texts: all of them, or a sample that is ample for the rate."""
    check_calibration_size(len(texts), fpr)
    most = max(MOST_TEXTS, round(20 / fpr))
    if len(texts) > most:
        say(f"Calibrating on a sample of {most} of the {len(texts)} texts.")
        texts = random.Random(0).sample(texts, most)
    if len(texts) < 20 / fpr:
        say(f"warning: with {len(texts)} calibration texts the rate is rough; {20 / fpr:.0f} or more steady it.")
    encoded = list(frozen.encode(texts, "Calibrating"))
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


def recalibrate(
    defender: Defender, texts: Sequence[str], folder: Path, *, name: str, fpr: float | None, sources: Sequence[str]
) -> list[Verdict]:
    """Write the defender's bundle with new thresholds into `folder`, and give the texts' verdicts under them."""
    bundle = defender.require_bundle()
    old, signals = bundle.manifest.calibration, bundle.defence.signals
    if old is None or signals is None:
        raise RuntimeError("a bundle with a detector has signals and a record of their calibration")
    unique = distinct_texts(texts)
    trained = np.isin(identities(unique), bundle.defence.trained)
    if len(unique) < len(texts) or trained.any():
        say(f"Left out: {len(texts) - len(unique)} repeated texts, and {trained.sum()} that the bundle was trained on.")
    calibration = calibrate(
        FrozenClassifier(defender.row_maker, defender.runtime, defender.task),
        [text for text, seen in zip(unique, trained, strict=True) if not seen],
        signals=signals,
        fpr=old.fpr if fpr is None else fpr,
        sources=sources,
    )
    stages = {name: STAGES[name] for name in bundle.manifest.stages}
    manifest = bundle.manifest.model_copy(update={"name": name, "calibration": calibration.record, "stages": stages})
    defence = replace(bundle.defence, detector=calibration.detector, calibrated=calibration.identities)
    write_bundle(folder, manifest, defence, bundle.stored_weights())
    recalibrated = replace(defender, bundle=replace(bundle, defence=defence))
    return recalibrated.resolve(recalibrated.detect(calibration.texts))


def _spread(values: Sequence[int]) -> tuple[int, int, int]:
    return min(values), median_low(values), max(values)
