"""A bundle: one trained defence in a folder of JSON and safetensors files."""

from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
import safetensors.torch
from numpy.typing import NDArray

from mc2f.models.classifier import Classifier
from mc2f.models.detector import Detector, Fusion
from mc2f.models.errors import BundleError
from mc2f.models.manifest import WEIGHT_FILES, Manifest, damaged
from mc2f.models.manifold import Manifold
from mc2f.models.rows import RowMaker

SHIPPED = Path(__file__).with_name("sentiment")

_TOKENIZER = "tokenizer.json"
_MANIFOLD = "manifold.safetensors"
_CALIBRATION = "calibration.safetensors"
_DEFENCE_FILES = (_TOKENIZER, _MANIFOLD, _CALIBRATION)


@dataclass(frozen=True)
class Defence:
    """All that a bundle adds to its classifier. `trained` and `calibrated` are the `identity` hashes of those texts."""

    row_maker: RowMaker
    manifold: Manifold
    detector: Detector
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
        for name in _files(manifest.packed):
            if not (folder / name).is_file():
                raise damaged(folder, f"{name} is missing")
            if _checksum(folder / name) != manifest.checksums.get(name):
                raise damaged(folder, f"{name} does not match its checksum")
        manifold = Manifold(manifest.manifold)
        manifold.load_state_dict(safetensors.torch.load_file(folder / _MANIFOLD))
        stored = safetensors.numpy.load_file(folder / _CALIBRATION)
        fusion = Fusion(manifest.calibration.signals, stored["centres"], stored["spreads"])
        defence = Defence(
            RowMaker((folder / _TOKENIZER).read_text("utf-8"), manifest.classifier.window),
            manifold.double().requires_grad_(False),
            Detector(fusion, manifest.calibration.fpr, stored["scores"], stored["classes"], stored["bands"]),
            stored["trained"],
            stored["calibrated"],
        )
        return cls(folder, manifest, defence)

    def load_classifier(self) -> Classifier:
        """The classifier, from the bundle or the hub, checked to be the one that the defence was fitted to."""
        from mc2f.models import pretrained

        record = self.manifest.classifier
        if self.manifest.packed:
            classifier = pretrained.load_weights(self.folder, record.pooling)
        else:
            classifier = pretrained.load_classifier(record.base, record.revision).classifier
        if classifier.fingerprint() != record.fingerprint:
            raise BundleError(
                f"the defence in {self.folder} was fitted to another classifier than the weights that it now loads; "
                "restore those weights, or run `mc2f train` for the new ones"
            )
        return classifier


def write_bundle(folder: Path, manifest: Manifest, defence: Defence, classifier: Classifier | None) -> None:
    """Fill a folder, the manifest last. Without a classifier, the bundle refers to its base model on the hub."""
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
    safetensors.numpy.save_file(arrays, folder / _CALIBRATION)
    weights = {name: weight.float().contiguous() for name, weight in defence.manifold.state_dict().items()}
    safetensors.torch.save_file(weights, folder / _MANIFOLD)
    (folder / _TOKENIZER).write_bytes(defence.row_maker.tokenizer_json.encode())
    if classifier is not None:
        from mc2f.models import pretrained

        pretrained.save_weights(classifier, folder)
    files = _files(packed=classifier is not None)
    for name in files:
        # safetensors writes for its owner alone, and a server often runs as another user.
        (folder / name).chmod((folder / _TOKENIZER).stat().st_mode)
    manifest.model_copy(update={"checksums": {name: _checksum(folder / name) for name in files}}).write(folder)


def _files(packed: bool) -> tuple[str, ...]:
    return _DEFENCE_FILES + WEIGHT_FILES if packed else _DEFENCE_FILES


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
