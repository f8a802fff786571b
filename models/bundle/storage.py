"""A bundle: one defence in a folder of JSON and safetensors files."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter

from mc2f.common.errors import BundleError
from mc2f.models.bundle.manifest import DELTAS, MANIFEST, WEIGHT_FILES, Manifest, damaged, write_manifest
from mc2f.models.classifier.moves import Moves
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.task import TASKS
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.detection.detector import Detector, Fusion
from mc2f.models.detection.signals import Signals
from mc2f.models.options import NO_TERMS, Terms
from mc2f.models.reader import Lexicon, Reader
from mc2f.models.runtimes import Weights
from mc2f.models.runtimes.reference import Reference
from mc2f.models.screen.exits import ScreenScores
from mc2f.models.screen.read_outs import Screen

if TYPE_CHECKING:  # a restart on a cached graph reads no weights, and so loads no torch
    from mc2f.models.classifier.deltas import Deltas
    from mc2f.models.classifier.network import Classifier

StoredWeights: TypeAlias = "Classifier | Deltas | None"

BUILTIN = {f"builtin:{name}": Path(__file__).with_name(name) for name in ("sentiment", "abuse")}
SHIPPED = BUILTIN["builtin:sentiment"]

_TOKENIZER = "tokenizer.json"
_LEXICON = "lexicon.json"
_MOVES = "moves.safetensors"
_SIGNALS = "sensors.safetensors"
_CALIBRATION = "calibration.safetensors"
_REFERENCE = "reference.safetensors"
_TERMS = "terms.json"
_SCREEN = "screen.safetensors"
_SCREEN_SCORES = "screen_scores.safetensors"
_DEFENCE_FILES = (_TOKENIZER, _LEXICON, _TERMS, _MOVES, _SIGNALS, _CALIBRATION, _REFERENCE, _SCREEN, _SCREEN_SCORES)
_FILES = (*_DEFENCE_FILES, DELTAS, *WEIGHT_FILES)


def _no_texts() -> NDArray[np.int64]:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Defence:
    """All that a bundle adds to its classifier. `signals` and `detector` are None where nothing was fitted.

    `trained` and `calibrated` are the `identity` hashes of those texts.
    """

    row_maker: RowMaker
    reference: Reference
    signals: Signals | None = None
    detector: Detector | None = None
    trained: NDArray[np.int64] = field(default_factory=_no_texts)
    calibrated: NDArray[np.int64] = field(default_factory=_no_texts)
    screen: Screen | None = None
    screen_scores: ScreenScores | None = None


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    defence: Defence

    @classmethod
    def open(cls, path: str | Path | None = None) -> Self:
        """Check and read the bundle at `path`, or a built-in one. The classifier's weights are left for later."""
        if str(path).startswith("builtin:") and str(path) not in BUILTIN:
            raise BundleError(f"there is no bundle {path}; the built-in ones are {' and '.join(BUILTIN)}")
        folder = SHIPPED if path is None else BUILTIN.get(str(path), Path(path))
        manifest = Manifest.read(folder)
        for name in filter(manifest.checksums.__contains__, _FILES):
            if not (folder / name).is_file():
                raise damaged(folder, f"{name} is missing")
            if _checksum(folder / name) != manifest.checksums[name]:
                raise damaged(folder, f"{name} does not match its checksum")
        return cls(folder, manifest, _read_defence(folder, manifest))

    @property
    def weights(self) -> Weights:
        precision = self.manifest.calibration.precision if self.manifest.calibration else None
        weights = Weights(self.load_classifier, self.manifest.classifier.fingerprint, self.defence.reference, precision)
        return weights.with_moves(self.defence.row_maker.moves)

    def load_classifier(self) -> "Classifier":
        """The classifier, from the bundle or the hub, checked to be the one that the defence was fitted to."""
        from safetensors.torch import load_file

        from mc2f.models.classifier import deltas, pretrained

        record = self.manifest.classifier
        if self.manifest.packed:
            classifier = pretrained.load_weights(self.folder, record.pooling)
        else:
            classifier = pretrained.load_classifier(record.base, record.revision, self.manifest.task).classifier
            changes = load_file(self.folder / DELTAS) if DELTAS in self.manifest.checksums else {}
            deltas.apply_deltas(classifier, changes)
            classifier.head.add_patches(changes)
        if classifier.fingerprint() != record.fingerprint:
            raise BundleError(
                f"the defence in {self.folder} was fitted to another classifier than the weights that it now loads; "
                "restore those weights, or run `mc2f defend` for the new ones"
            )
        classifier.task = TASKS[self.manifest.task]()
        return classifier

    def stored_weights(self) -> StoredWeights:
        """The weights in the form that this bundle holds them in."""
        from safetensors.torch import load_file

        if DELTAS in self.manifest.checksums:
            return load_file(self.folder / DELTAS)
        return self.load_classifier() if self.manifest.packed else None

    def pack(self, folder: Path) -> None:
        """Copy it into `folder` with all its weights. The rest is copied as it is, which keeps the fingerprint."""
        _clear(folder)
        for name in filter(self.manifest.checksums.__contains__, _DEFENCE_FILES):
            shutil.copyfile(self.folder / name, folder / name)
        _write_weights(folder, self.load_classifier())
        write_manifest(folder, json.loads((self.folder / MANIFEST).read_bytes()) | {"checksums": _seal(folder)})


def _read_defence(folder: Path, manifest: Manifest) -> Defence:
    lexicon = Lexicon.load(folder / _LEXICON) if _LEXICON in manifest.checksums else None
    moves = Moves.load(folder / _MOVES) if _MOVES in manifest.checksums else None
    terms = (
        TypeAdapter(Terms).validate_json((folder / _TERMS).read_bytes()) if _TERMS in manifest.checksums else NO_TERMS
    )
    reader = Reader(lexicon, language=manifest.language, terms=terms) if manifest.reader_version else None
    tokenizer = Tokenizer.open((folder / _TOKENIZER).read_text("utf-8"))
    trained = bool(manifest.training and manifest.training.epochs)
    row_maker = RowMaker(tokenizer, manifest.classifier.window, reader, trained, moves)
    reference = Reference.load(folder / _REFERENCE)
    if not (manifest.calibration and manifest.manifold):
        return Defence(row_maker, reference)
    names, stored = manifest.calibration.signals, safetensors.numpy.load_file(folder / _CALIBRATION)
    weights = safetensors.numpy.load_file(folder / _SIGNALS)
    if manifest.format_version == 1:  # it had another name for the only signal with weights
        weights = {key.replace("probe.", "suspect_wording."): weight for key, weight in weights.items()}
    fusion = Fusion(names, stored["centres"], stored["spreads"])
    detector = Detector(fusion, manifest.calibration.fpr, stored["scores"], stored["classes"], stored["bands"])
    signals = Signals.restore(manifest.manifold, names, weights)
    defence = Defence(row_maker, reference, signals, detector, stored["trained"], stored["calibrated"])
    if manifest.screen is None:
        return defence
    screen = Screen(manifest.screen.depths, safetensors.numpy.load_file(folder / _SCREEN))
    return replace(
        defence, screen=screen, screen_scores=ScreenScores(**safetensors.numpy.load_file(folder / _SCREEN_SCORES))
    )


def write_bundle(folder: Path, manifest: Manifest, defence: Defence, weights: StoredWeights) -> None:
    """Write the `defence`, the `weights` and, last, the `manifest` into `folder`.

    Unless the weights are a whole classifier, the bundle refers to its base model on the hub.
    """
    _clear(folder)
    (folder / _TOKENIZER).write_bytes(defence.row_maker.tokenizer.json.encode())
    defence.reference.save(folder / _REFERENCE)
    if defence.row_maker.reader and defence.row_maker.reader.lexicon:
        defence.row_maker.reader.lexicon.save(folder / _LEXICON)
    if defence.row_maker.reader and (terms := defence.row_maker.reader.terms) != NO_TERMS:
        (folder / _TERMS).write_text(json.dumps({action: sorted(words) for action, words in vars(terms).items()}))
    if defence.row_maker.moves:
        defence.row_maker.moves.save(folder / _MOVES)
    if defence.signals and (detector := defence.detector):
        arrays = {
            "centres": detector.fusion.centres,
            "spreads": detector.fusion.spreads,
            "scores": detector.scores,
            "classes": detector.classes,
            "bands": detector.bands,
            "trained": np.sort(defence.trained),
            "calibrated": np.sort(defence.calibrated),
        }
        _save(folder / _CALIBRATION, arrays)
        _save(folder / _SIGNALS, defence.signals.weights)
    if manifest.screen and defence.screen and defence.screen_scores:
        _save(folder / _SCREEN, defence.screen.weights)
        _save(folder / _SCREEN_SCORES, vars(defence.screen_scores))
    _write_weights(folder, weights)
    manifest.model_copy(update={"checksums": _seal(folder)}).write(folder)


def _save(path: Path, arrays: Mapping[str, Any]) -> None:
    # safetensors would write a strided array's buffer as it lies.
    safetensors.numpy.save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)


def _clear(folder: Path) -> None:
    for name in _FILES:  # an unfinished run of another kind may have left some
        (folder / name).unlink(missing_ok=True)


def _write_weights(folder: Path, weights: StoredWeights) -> None:
    if not weights:
        return
    if isinstance(weights, dict):
        from safetensors.torch import save_file

        save_file(weights, folder / DELTAS)
    else:
        from mc2f.models.classifier import pretrained

        pretrained.save_weights(weights, folder)


def _seal(folder: Path) -> dict[str, str]:
    """Make the bundle's files equally readable, and give their checksums."""
    files = [name for name in _FILES if (folder / name).exists()]
    for name in files:
        # safetensors writes for its owner alone, and a server often runs as another user.
        (folder / name).chmod((folder / _TOKENIZER).stat().st_mode)
    return {name: _checksum(folder / name) for name in files}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
