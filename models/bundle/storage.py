"""A bundle: one trained defence in a folder of JSON and safetensors files."""

from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
import safetensors.torch
from numpy.typing import NDArray

from mc2f.common.errors import BundleError
from mc2f.models.bundle.manifest import CHANGES, WEIGHT_FILES, Manifest, damaged
from mc2f.models.classifier.deltas import Changes, apply_changes
from mc2f.models.classifier.network import Classifier
from mc2f.models.detection.detector import Detector, Fusion
from mc2f.models.detection.observation import Sensors
from mc2f.models.detection.probe import SUSPECT_WORDING, new_probe
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.runtimes import Weights
from mc2f.models.runtimes.reference import Reference
from mc2f.models.text.reader.lexicon import Lexicon
from mc2f.models.text.rows import RowMaker

SHIPPED = Path(__file__).with_name("sentiment")

_TOKENIZER = "tokenizer.json"
_LEXICON = "lexicon.json"
_SENSORS = "sensors.safetensors"
_CALIBRATION = "calibration.safetensors"
_REFERENCE = "reference.safetensors"
_FILES = (_TOKENIZER, _LEXICON, _SENSORS, _CALIBRATION, _REFERENCE, CHANGES, *WEIGHT_FILES)


@dataclass(frozen=True)
class Defence:
    """All that a bundle adds to its classifier. `trained` and `calibrated` are the `identity` hashes of those texts."""

    row_maker: RowMaker
    sensors: Sensors
    detector: Detector
    reference: Reference
    trained: NDArray[np.int64]
    calibrated: NDArray[np.int64]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    defence: Defence

    @classmethod
    def open(cls, path: str | Path | None = None) -> Self:
        """Check and read a bundle, the shipped one by default. The classifier's weights are left for later."""
        folder = SHIPPED if path is None else Path(path)
        manifest = Manifest.read(folder)
        for name in filter(manifest.checksums.__contains__, _FILES):
            if not (folder / name).is_file():
                raise damaged(folder, f"{name} is missing")
            if _checksum(folder / name) != manifest.checksums[name]:
                raise damaged(folder, f"{name} does not match its checksum")
        signals = manifest.calibration.signals
        probe = new_probe(manifest.manifold.features) if SUSPECT_WORDING in signals else None
        sensors = Sensors(Manifold(manifest.manifold), probe).double().requires_grad_(False)
        sensors.load_state_dict(safetensors.torch.load_file(folder / _SENSORS))
        stored = safetensors.numpy.load_file(folder / _CALIBRATION)
        fusion = Fusion(signals, stored["centres"], stored["spreads"])
        lexicon = Lexicon.load(folder / _LEXICON) if _LEXICON in manifest.checksums else None
        defence = Defence(
            RowMaker((folder / _TOKENIZER).read_text("utf-8"), manifest.classifier.window, lexicon),
            sensors,
            Detector(fusion, manifest.calibration.fpr, stored["scores"], stored["classes"], stored["bands"]),
            Reference.load(folder / _REFERENCE),
            stored["trained"],
            stored["calibrated"],
        )
        return cls(folder, manifest, defence)

    @property
    def weights(self) -> Weights:
        fingerprint, precision = self.manifest.classifier.fingerprint, self.manifest.calibration.precision
        return Weights(self.load_classifier, fingerprint, self.defence.reference, precision)

    def load_classifier(self) -> Classifier:
        """The classifier, from the bundle or the hub, checked to be the one that the defence was fitted to."""
        from mc2f.models.classifier import pretrained

        record, stored = self.manifest.classifier, self.manifest.checksums
        if self.manifest.packed:
            classifier = pretrained.load_weights(self.folder, record.pooling)
        else:
            classifier = pretrained.load_classifier(record.base, record.revision).classifier
            apply_changes(classifier, safetensors.torch.load_file(self.folder / CHANGES) if CHANGES in stored else {})
        if classifier.fingerprint() != record.fingerprint:
            raise BundleError(
                f"the defence in {self.folder} was fitted to another classifier than the weights that it now loads; "
                "restore those weights, or run `mc2f train` for the new ones"
            )
        return classifier

    def stored_weights(self) -> Classifier | Changes | None:
        """The weights in the form that this bundle holds them in."""
        if CHANGES in self.manifest.checksums:
            return safetensors.torch.load_file(self.folder / CHANGES)
        return self.load_classifier() if self.manifest.packed else None


def write_bundle(folder: Path, manifest: Manifest, defence: Defence, weights: Classifier | Changes | None) -> None:
    """Fill a folder, the manifest last. Without a whole classifier, the bundle refers to its base on the hub."""
    for name in _FILES:  # an unfinished run of another kind may have left some
        (folder / name).unlink(missing_ok=True)
    detector = defence.detector
    arrays = {
        "centres": detector.fusion.centres,
        "spreads": detector.fusion.spreads,
        "scores": detector.scores,
        "classes": detector.classes,
        "bands": detector.bands,
        "trained": np.sort(defence.trained),
        "calibrated": np.sort(defence.calibrated),
    }
    # safetensors would write a strided array's buffer as it lies.
    safetensors.numpy.save_file(
        {name: np.ascontiguousarray(each) for name, each in arrays.items()}, folder / _CALIBRATION
    )
    sensors = {name: weight.contiguous() for name, weight in defence.sensors.state_dict().items()}
    safetensors.torch.save_file(sensors, folder / _SENSORS)
    defence.reference.save(folder / _REFERENCE)
    (folder / _TOKENIZER).write_bytes(defence.row_maker.tokenizer_json.encode())
    if defence.row_maker.lexicon:
        defence.row_maker.lexicon.save(folder / _LEXICON)
    if isinstance(weights, Classifier):
        from mc2f.models.classifier import pretrained

        pretrained.save_weights(weights, folder)
    elif weights:
        safetensors.torch.save_file(weights, folder / CHANGES)
    files = [name for name in _FILES if (folder / name).exists()]
    for name in files:
        # safetensors writes for its owner alone, and a server often runs as another user.
        (folder / name).chmod((folder / _TOKENIZER).stat().st_mode)
    manifest.model_copy(update={"checksums": {name: _checksum(folder / name) for name in files}}).write(folder)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
