"""The one inference path: the command line, the server, re-scoring and evaluation all call it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from mc2f.common.errors import EncoderError, UserError
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.network import Features
from mc2f.models.detection.detector import Detector, Finding
from mc2f.models.detection.observation import Array, Reading, deciding_logits, read
from mc2f.models.options import Device, OnFlag, Precision, Runtime
from mc2f.models.runtimes import Backend, EncoderRuntime, Weights, open_runtime
from mc2f.models.text.normalisation import identity
from mc2f.models.text.rows import RowMaker, Tokenized
from mc2f.models.verdict import Detection, Verdict

Choice = TypeVar("Choice", bound=StrEnum)


@dataclass(frozen=True)
class Policy:
    """Whether the defence is on, what it does to a flagged text, and the labels that it never takes away."""

    defence: bool = True
    on_flag: OnFlag = OnFlag.PURIFY
    protect: tuple[str, ...] = ()


@dataclass(frozen=True)
class Screened:
    """A text that has been encoded and judged, but not purified. `needs_solve` says that resolving it will be slow."""

    reading: Reading
    finding: Finding | None
    needs_solve: bool

    @property
    def failed(self) -> bool:
        return not self.reading.finite

    @property
    def features(self) -> Tensor:
        return self.reading.features

    @property
    def window(self) -> int:
        return self.finding.window if self.finding else 0

    @property
    def detection(self) -> Detection | None:
        return self.finding.detection if self.finding else None


@dataclass(frozen=True, eq=False, repr=False)
class Defender:
    """A classifier with its defence. Make one with `Defender.load`; threads may share it."""

    name: str
    fingerprint: str
    labels: tuple[str, ...]
    row_maker: RowMaker
    runtime: EncoderRuntime
    bundle: Bundle | None
    policy: Policy

    @classmethod
    def load(
        cls,
        bundle: str | Path | None = None,
        *,
        device: str = "auto",
        runtime: str = "auto",
        precision: str = "auto",
        defence: bool = True,
        on_flag: str = "purify",
        protect: str | Sequence[str] = (),
    ) -> Self:
        """Load a bundle's folder, or the shipped English sentiment bundle. The options are those of `mc2f serve`."""
        backend = _backend(device, runtime, precision)
        opened = Bundle.open(bundle)
        manifest = opened.manifest
        policy = Policy(defence, _choice(OnFlag, on_flag), class_names(protect, manifest.labels))
        encoder = open_runtime(opened.weights, backend)
        opened.defence.sensors.to(encoder.device)
        return cls(
            manifest.name, manifest.fingerprint, manifest.labels, opened.defence.row_maker, encoder, opened, policy
        )

    @classmethod
    def from_classifier(
        cls,
        source: str | Path,
        *,
        device: str = "auto",
        runtime: str = "auto",
        precision: str = "auto",
        protect: str | Sequence[str] = (),
    ) -> Self:
        """A Hugging Face sequence classifier, by hub id or folder, with no defence."""
        from mc2f.models.classifier.pretrained import load_classifier

        backend = _backend(device, runtime, precision)
        model = load_classifier(str(source))
        policy = Policy(defence=False, protect=class_names(protect, model.labels))
        weights = Weights.of(model.classifier, model.row_maker)
        encoder = open_runtime(weights, backend)
        return cls(Path(source).name, weights.fingerprint[:12], model.labels, model.row_maker, encoder, None, policy)

    def with_policy(self, policy: Policy) -> Self:
        """The same loaded model under another policy."""
        if policy.defence:
            self.require_bundle()
        protect = class_names(policy.protect, self.labels)
        return replace(self, policy=Policy(policy.defence, _choice(OnFlag, policy.on_flag), protect))

    def require_bundle(self) -> Bundle:
        if self.bundle is None:
            raise UserError("this classifier has no defence; make a bundle for it with `mc2f train --classifier`")
        return self.bundle

    @property
    def fpr(self) -> float | None:
        """The calibrated false-positive rate, or None for a classifier without a bundle."""
        return self.bundle.manifest.calibration.fpr if self.bundle else None

    @property
    def window(self) -> int:
        """The most tokens that the encoder reads at once."""
        return self.row_maker.window

    def trained_on(self, text: str) -> bool:
        """Whether the bundle was trained or calibrated on this text."""
        key = identity(text)
        known = (self.bundle.defence.trained, self.bundle.defence.calibrated) if self.bundle else ()
        return any(keys.searchsorted(key, "right") > keys.searchsorted(key) for keys in known)

    def classify(self, texts: Iterable[str]) -> list[Verdict]:
        """A verdict for each text. Raises `TextError` for a text with nothing to read."""
        if isinstance(texts, str):
            raise TypeError("classify takes a list of texts; for one text, call classify([text])")
        return self.resolve(self.screen([self.tokenize(text) for text in texts]))

    def tokenize(self, text: str) -> Tokenized:
        if not self.policy.defence:
            return self.row_maker.raw(text)
        return self.row_maker(text, keep_raw=bool(self.policy.protect) or self.policy.on_flag is OnFlag.OBSERVE)

    def screen(self, items: Sequence[Tokenized], features: Features | None = None) -> list[Screened]:
        """The first half of `classify`: encode the texts, unless that is done, and judge how suspicious each is."""
        if not (self.bundle and self.policy.defence):
            return [Screened(reading, None, False) for reading in read(items, self.runtime, None, features)]
        defence = self.bundle.defence
        readings = read(items, self.runtime, defence.sensors, features)
        return [self.judge(reading, defence.detector) for reading in readings]

    def resolve(self, screened: Sequence[Screened]) -> list[Verdict]:
        """The second half of `classify`: purify the flagged texts as one batch, and give the verdicts."""
        if any(item.failed for item in screened):
            raise EncoderError("the encoder's output for a text is not finite")
        verdicts = [self._verdict(self._logits(item.reading), item.detection) for item in screened]
        flagged = {
            index: (item, item.finding.detection)
            for index, item in enumerate(screened)
            if item.finding and item.needs_solve
        }
        for index, verdict in zip(flagged, self._purify(list(flagged.values())), strict=True):
            verdicts[index] = verdict
        return verdicts

    def judge(self, reading: Reading, detector: Detector) -> Screened:
        finding = detector.judge(reading)
        return Screened(reading, finding, self._purifies(reading, finding.detection))

    def _logits(self, reading: Reading) -> Array:
        """Cleaning changes no label that is only being observed, and takes no protected label away."""
        if self.policy.on_flag is OnFlag.OBSERVE or (
            self._protected(reading.raw_logits) > self._protected(reading.logits)
        ):
            return reading.raw_logits
        return reading.logits

    def _protected(self, logits: Array) -> bool:
        return bool(self.policy.protect) and self._verdict(logits, None).label in self.policy.protect

    def _purifies(self, reading: Reading, detection: Detection) -> bool:
        """Only a low likelihood can be moved: the residual lies outside the purifier's subspace."""
        return (
            self.policy.on_flag is OnFlag.PURIFY
            and detection.flagged
            and detection.log_likelihood is not None
            and detection.log_likelihood < detection.threshold
            and not self._protected(self._logits(reading))
        )

    @torch.no_grad()
    def _purify(self, flagged: Sequence[tuple[Screened, Detection]]) -> list[Verdict]:
        if not (flagged and self.bundle):
            return []
        features = torch.cat([item.features for item, _ in flagged])
        thresholds = [detection.threshold for item, detection in flagged for _ in range(item.reading.windows)]
        purified = self.bundle.defence.sensors.manifold.purify(features, features.new_tensor(thresholds))
        logits = self.runtime.head(purified.features).cpu().numpy()
        converged, lengths = purified.converged.tolist(), purified.length.tolist()
        verdicts, first = [], 0
        for item, detection in flagged:
            outcome = replace(
                detection,
                purified=True,
                converged=converged[first + item.window],
                geodesic_length=lengths[first + item.window],
                label_before_purification=self._verdict(item.reading.logits, None).label,
            )
            verdicts.append(self._verdict(logits[first : first + item.reading.windows], outcome))
            first += item.reading.windows
        return verdicts

    def _verdict(self, logits: Array, detection: Detection | None) -> Verdict:
        deciding = deciding_logits(logits, [self.labels.index(name) for name in self.policy.protect])
        label = self.labels[deciding.argmax()]
        odds = np.exp(deciding - deciding.max())
        flagged = detection is not None and detection.flagged
        abstained = flagged and self.policy.on_flag is OnFlag.ABSTAIN and label not in self.policy.protect
        return Verdict(label, tuple((odds / odds.sum()).tolist()), abstained, len(logits), detection)


def _backend(device: str, runtime: str, precision: str) -> Backend:
    return Backend(_choice(Device, device), _choice(Runtime, runtime), _choice(Precision, precision))


def _choice(kind: type[Choice], value: str) -> Choice:
    try:
        return kind(value)
    except ValueError:
        raise UserError(f"{value!r} is not an option here; choose one of {', '.join(kind)}") from None


def class_names(names: str | Sequence[str], labels: tuple[str, ...]) -> tuple[str, ...]:
    """The classes that a user named, in any letter case."""
    spellings = {label.casefold(): label for label in labels}
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name.casefold() not in spellings:
            raise UserError(f"there is no class {name!r}; the classes are {', '.join(labels)}")
    return tuple(name if name in labels else spellings[name.casefold()] for name in names)
