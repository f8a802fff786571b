"""The detector: named signals fused into one score, and that score's conformal p-value among clean texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mc2f.common.errors import UserError
from mc2f.models.detection.observation import Array, Reading
from mc2f.models.detection.probe import SUSPECT_WORDING
from mc2f.models.manifold.srcnf import HIGH_RESIDUAL, LOW_LIKELIHOOD
from mc2f.models.text.reader.cleaner import OBFUSCATION, UNUSUAL
from mc2f.models.verdict import Detection

_FLAG_SHARES = {LOW_LIKELIHOOD: 2, HIGH_RESIDUAL: 1, SUSPECT_WORDING: 9}


def texts_needed(fpr: float) -> int:
    """The fewest calibration texts with which any p-value reaches `fpr`."""
    if not 0 < fpr < 1:
        raise UserError(f"the false-positive rate is {fpr:g}; give a fraction between 0 and 1, such as 0.05 for 5%")
    return math.ceil(1 / fpr) - 1


def check_calibration_size(texts: int, fpr: float) -> None:
    if texts < texts_needed(fpr):
        raise UserError(
            f"a false-positive rate of {fpr:g} needs at least {texts_needed(fpr)} distinct calibration texts, "
            f"and there are {texts}; give more texts or raise --fpr"
        )


def length_band(windows: int) -> int:
    """0 for one window, then 1 for two, 2 for up to four, 3 for up to eight, and so on."""
    return (windows - 1).bit_length()


@dataclass(frozen=True)
class Fusion:
    """Puts signals on one scale, on which the score is their maximum.

    Each passes 0 on its own share of the flags, and -1 on its share of about half of all texts. So a weak signal
    decides no more of the middling p-values than of the small ones.
    """

    signals: tuple[str, ...]
    centres: Array
    spreads: Array

    @classmethod
    def fit(cls, readings: Sequence[Reading], signals: tuple[str, ...], fpr: float) -> Self:
        shares = np.array([_FLAG_SHARES[name] for name in signals])
        rates = np.array([fpr, (1 + fpr) / 2])
        centres, lows = np.transpose(
            [
                np.nanquantile([reading.signals[name].max() for reading in readings], 1 - rates * share)
                for name, share in zip(signals, shares / shares.sum(), strict=True)
            ]
        )
        return cls(signals, centres, np.maximum(centres - lows, 1e-6))

    def scaled(self, reading: Reading) -> Array:
        """(windows, signals). A signal that is not finite is as suspicious as can be."""
        values = np.stack([reading.signals[name] for name in self.signals], axis=1)
        return np.where(np.isfinite(values), (values - self.centres) / self.spreads, np.inf)

    def unscaled(self, name: str, score: float) -> float:
        index = self.signals.index(name)
        return float(self.centres[index] + score * self.spreads[index])


@dataclass(frozen=True)
class Finding:
    """A text's detection, with the index of its most suspicious window."""

    detection: Detection
    window: int


@dataclass(frozen=True)
class Detector:
    """`scores` are those of the clean calibration texts, sorted, each with its predicted class and length band."""

    fusion: Fusion
    fpr: float
    scores: Array
    classes: NDArray[np.int64]
    bands: NDArray[np.int64]
    _groups: dict[tuple[int, int], tuple[Array, float]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def fit(cls, readings: Sequence[Reading], signals: tuple[str, ...], fpr: float) -> Self:
        check_calibration_size(len(readings), fpr)
        fusion = Fusion.fit(readings, signals, fpr)
        scores = np.array([fusion.scaled(reading).max() for reading in readings])
        # A rule's flags count toward the rate, so those texts rank above all others.
        scores[[_disguised(reading) for reading in readings]] = scores.max()
        classes = np.array([reading.predicted for reading in readings], dtype=np.int64)
        bands = np.array([length_band(reading.windows) for reading in readings], dtype=np.int64)
        order = scores.argsort()
        return cls(fusion, fpr, scores[order], classes[order], bands[order])

    def judge(self, reading: Reading) -> Finding:
        peers, cut = self._group(reading.predicted, length_band(reading.windows))
        scaled = self.fusion.scaled(reading)
        window = int(scaled.max(axis=1).argmax())
        score = float(scaled[window].max())
        log_likelihood = -float(reading.signals[LOW_LIKELIHOOD][window])
        reasons = [name for name, value in zip(self.fusion.signals, scaled[window], strict=True) if value > cut]
        reasons += [OBFUSCATION] * _disguised(reading)
        spans = reading.cleaned.spans if reading.cleaned else ()
        detection = Detection(
            flagged=bool(reasons),
            reasons=tuple(reasons),
            p_value=(1 + len(peers) - int(peers.searchsorted(score))) / (len(peers) + 1),
            log_likelihood=log_likelihood if math.isfinite(log_likelihood) else None,
            threshold=-self.fusion.unscaled(LOW_LIKELIHOOD, cut),
            spans=tuple(span for span in spans if reasons or span.kind != UNUSUAL),
        )
        return Finding(detection, window)

    def _group(self, predicted: int, band: int) -> tuple[Array, float]:
        """The scores that a text is compared with, and the cut above which its p-value is at most the rate."""
        if (predicted, band) not in self._groups:
            peers = self._peers(predicted, band)
            flagging_ranks = np.count_nonzero(np.arange(1, len(peers) + 1) / (len(peers) + 1) <= self.fpr)
            self._groups[predicted, band] = peers, float(peers[-flagging_ranks])
        return self._groups[predicted, band]

    def _peers(self, predicted: int, band: int) -> Array:
        """The same class and band if enough texts share them; else that band, a shorter one, or all the texts."""
        for nearest in range(band, -1, -1):
            in_band = self.bands == nearest
            for members in (in_band & (self.classes == predicted), in_band):
                if np.count_nonzero(members) >= 2 / self.fpr:
                    return self.scores.compress(members)
        return self.scores


def _disguised(reading: Reading) -> bool:
    return reading.cleaned is not None and reading.cleaned.disguised
