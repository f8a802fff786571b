"""The detector: named signals fused into one score, and that score's conformal p-value among clean texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mc2f.common.arrays import Array
from mc2f.common.errors import UserError
from mc2f.models.classifier.task import Task
from mc2f.models.detection.signals import SIGNALS, LowLikelihood, Signals
from mc2f.models.reader import Reading
from mc2f.models.verdict import Detection
from mc2f.models.views.scorer import ScoredText


@dataclass(frozen=True)
class SignalScores:
    """What the detector knows of a text: each signal's score of its windows, its calibration group, and its reading."""

    signals: dict[str, Array]
    group: int
    reading: Reading | None

    @property
    def windows(self) -> int:
        return len(self.signals[LowLikelihood.name])

    @property
    def band(self) -> int:
        """The text's length: 0 for one window, 1 for two, 2 for up to four, 3 for up to eight, and so on."""
        return (self.windows - 1).bit_length()


def measure(texts: Sequence[ScoredText], signals: Signals, task: Task) -> list[SignalScores]:
    """Measure the `signals` of scored `texts`, for a head with this `task`."""
    plain = type(task)()  # the calibration must hold whatever the operator protects
    return [
        SignalScores(scores, plain.group(plain.combine(text.logits)), text.reading)
        for text, scores in zip(texts, signals.measure(texts, plain), strict=True)
    ]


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


@dataclass(frozen=True)
class Fusion:
    """Puts the signals on one scale. A text's score is the largest of them.

    Each signal has a share of the false positives. It is scaled to exceed 0 on that share of the flagged clean texts,
    and -1 on that share of half of all clean texts. So its share holds for middling p-values as well as small ones.
    """

    signals: tuple[str, ...]
    centres: Array
    spreads: Array

    @classmethod
    def fit(cls, texts: Sequence[SignalScores], signals: tuple[str, ...], fpr: float) -> Self:
        shares = np.array([SIGNALS[name].share for name in signals])
        rates = np.array([fpr, (1 + fpr) / 2])
        centres, lows = np.transpose(
            [
                np.nanquantile([text.signals[name].max() for text in texts], 1 - rates * share)
                for name, share in zip(signals, shares / shares.sum(), strict=True)
            ]
        )
        return cls(signals, centres, np.maximum(centres - lows, 1e-6))

    def scaled(self, text: SignalScores) -> Array:
        """(windows, signals). A signal that is not finite is as suspicious as can be."""
        values = np.stack([text.signals[name] for name in self.signals], axis=1)
        return np.where(np.isfinite(values), (values - self.centres) / self.spreads, np.inf)

    def unscaled(self, name: str, score: float) -> float:
        index = self.signals.index(name)
        return float(self.centres[index] + score * self.spreads[index])


@dataclass(frozen=True)
class Detector:
    """`scores` are those of the clean calibration texts, sorted, each with its predicted class and length band."""

    fusion: Fusion
    fpr: float
    scores: Array
    classes: NDArray[np.int64]
    bands: NDArray[np.int64]
    _groups: dict[tuple[int, int], tuple[Array, int]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def fit(cls, texts: Sequence[SignalScores], signals: tuple[str, ...], fpr: float) -> Self:
        check_calibration_size(len(texts), fpr)
        fusion = Fusion.fit(texts, signals, fpr)
        scores = np.array([fusion.scaled(text).max() for text in texts])
        # A rule's flags count toward the rate, so those texts rank above all others.
        scores[[bool(text.reading and text.reading.disguised) for text in texts]] = scores.max()
        classes = np.array([text.group for text in texts], dtype=np.int64)
        bands = np.array([text.band for text in texts], dtype=np.int64)
        order = scores.argsort()
        return cls(fusion, fpr, scores[order], classes[order], bands[order])

    def judge(self, text: SignalScores) -> Detection:
        """What the signals say of a `text`, by its most suspicious window."""
        if (key := (text.group, text.band)) not in self._groups:
            self._groups[key] = self._peers(*key)
        peers, band = self._groups[key]
        # Each further window is one more chance to look suspicious, so a text with more needs a rarer score.
        chances = 1.0 if band == text.band else text.windows / (2**band // 2 + 1)
        rate = self.fpr if chances == 1 else 1 - (1 - self.fpr) ** (1 / chances)
        flagging_ranks = math.floor(rate * (len(peers) + 1) + 1e-9)
        cut = float(peers[-flagging_ranks] if flagging_ranks else _beyond(peers, rate))
        scaled = self.fusion.scaled(text)
        window = int(scaled.max(axis=1).argmax())
        score = float(scaled[window].max())
        p_value = (1 + len(peers) - int(peers.searchsorted(score))) / (len(peers) + 1)
        reasons = tuple(name for name, value in zip(self.fusion.signals, scaled[window], strict=True) if value > cut)
        if chances != 1:
            p_value = 1 - (1 - (min(p_value, rate) if reasons else p_value)) ** chances
            p_value = min(p_value, self.fpr) if reasons else p_value  # rounding must not part the two
        log_likelihood = -float(text.signals[LowLikelihood.name][window])
        return Detection(
            flagged=bool(reasons),
            reasons=reasons,
            p_value=p_value,
            log_likelihood=log_likelihood if math.isfinite(log_likelihood) else None,
            threshold=-self.fusion.unscaled(LowLikelihood.name, cut),
        )

    def _peers(self, predicted: int, band: int) -> tuple[Array, int]:
        """The scores that a text is compared with, and their band.

        They share its class and band if enough texts do; else only that band, or a shorter one, or nothing.
        """
        for nearest in range(band, -1, -1):
            in_band = self.bands == nearest
            for members in (in_band & (self.classes == predicted), in_band):
                if np.count_nonzero(members) >= 2 / self.fpr:
                    return self.scores.compress(members), nearest
        return self.scores, min(band, int(self.bands.max()))


def _beyond(peers: Array, rate: float) -> float:
    """The score that a share `rate` of clean texts exceeds, if no one of the sorted `peers` is that rare.

    The scores' tail is taken to be exponential, with the spread of their highest tenth.
    """
    tail = peers[-max(len(peers) // 10, 2) :]
    return float(peers[-1] + (tail[1:] - tail[0]).mean() * math.log(1 / (rate * (len(peers) + 1))))
