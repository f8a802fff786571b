"""`manifest.json`: what a bundle is, how it was made, and the checksums of its files."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mc2f.common.errors import BundleError
from mc2f.models.classifier.head import FEATURES, Pooling
from mc2f.models.detection.signals import SIGNALS
from mc2f.models.manifold.srcnf import Dimensions
from mc2f.models.options import Precision, TaskName
from mc2f.models.policy import Policy
from mc2f.models.reader import READER_VERSION
from mc2f.models.verdict import View

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
WEIGHT_FILES = ("config.json", "model.safetensors", "head.safetensors")
DELTAS = "changes.safetensors"

# The newest version of each stage. Thresholds hold only for the stages that they were calibrated with, so a stage
# that changes gets a new version and the old one keeps working. The exceptions are the reader, stored as "cleaning",
# and the rule over "views": of each there is only the newest. A bundle without "lexicon" has no reader at all.
# "words" is the word mover, and "purifier" the geodesic one.
STAGES = {
    "cleaning": READER_VERSION,
    "lexicon": 2,
    "words": 1,
    "windows": 1,
    "views": 1,
    "screen": 1,
    "flow": 1,
    "detector": 1,
    "purifier": 1,
}
UNFITTED_STAGES = ("cleaning", "lexicon", "windows", "views")
FEATURE_VERSIONS = dict.fromkeys(FEATURES, 1)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class ClassifierRecord(_Record):
    """`base` and `revision` name the model that training began with; `fingerprint` hashes the weights it ended with."""

    base: str
    revision: str | None
    pooling: Pooling
    window: int
    fingerprint: str


class TrainingRecord(_Record):
    recipe: str
    preset: str
    seed: int
    epochs: int
    sources: tuple[str, ...]
    texts: int
    counterparts: int


class CalibrationRecord(_Record):
    """`tokens` and `windows` are the shortest, median and longest among the calibration texts.

    The share `purified` of them lies under the log-likelihood `purify_below`, to which the purifier moves a text.
    Without these two, it moves those under the detector's threshold, as the paper does.
    """

    fpr: float
    signals: tuple[str, ...]
    precision: Precision
    sources: tuple[str, ...]
    texts: int
    tokens: tuple[int, int, int]
    windows: tuple[int, int, int]
    purified: float | None = None
    purify_below: float | None = None


class ScreenRecord(_Record):
    """The screen reads the states after `depths` layers. It knows the `harmful` labels, in up to `most_tokens`."""

    depths: tuple[int, ...]
    harmful: tuple[str, ...]
    most_tokens: int


class Manifest(_Record):
    """A field that an earlier format lacks has the default that describes a bundle of that format.

    `manifold`, `training` and `calibration` are None where nothing was fitted, as in a packed `--classifier`.
    `language` is the reader's first, and `languages` are those of the texts that the defence was fitted to.
    """

    format_version: int = FORMAT_VERSION
    name: str
    fingerprint: str = ""
    labels: tuple[str, ...]
    task: TaskName = TaskName.SINGLE_LABEL
    thresholds: dict[str, float] = {}
    protect: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    penalties: dict[View, tuple[float, ...]] = {}
    language: str = "en"
    languages: tuple[str, ...] = ()
    classifier: ClassifierRecord
    stages: dict[str, int] = STAGES
    features: dict[str, int] = FEATURE_VERSIONS
    manifold: Dimensions | None = None
    training: TrainingRecord | None = None
    calibration: CalibrationRecord | None = None
    screen: ScreenRecord | None = None
    checksums: dict[str, str] = {}

    @property
    def policy(self) -> Policy:
        """The choices that the bundle was fitted with, which apply unless others are given."""
        return Policy(protect=self.protect, harmless=self.harmless, thresholds=self.thresholds)

    @property
    def packed(self) -> bool:
        """Whether the classifier's weights are in the bundle, rather than on the hub."""
        return WEIGHT_FILES[0] in self.checksums

    @property
    def reader_version(self) -> int | None:
        """The version of the reader that the bundle was made with, or None if it uses no reader."""
        return self.stages["cleaning"] if "lexicon" in self.stages else None

    def write(self, folder: Path) -> None:
        """Write it into `folder`, in the newest format and with a new fingerprint."""
        write_manifest(folder, self.model_dump(mode="json") | {"format_version": FORMAT_VERSION})

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / MANIFEST).is_file():
            raise BundleError(
                f"{folder} is not a bundle: it has no {MANIFEST}; name a folder that `mc2f defend` or `mc2f train` "
                "made, or give a Hugging Face model with --classifier"
            )
        try:
            content = json.loads((folder / MANIFEST).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise _too_new(folder, f"format version {content['format_version']}")
            manifest = cls.model_validate(content)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError) as error:
            raise damaged(folder, f"{MANIFEST} cannot be read") from error
        manifest._check_known(folder)
        if manifest.fingerprint != _fingerprint(content):
            raise damaged(folder, f"{MANIFEST} does not match its fingerprint")
        return manifest

    def _check_known(self, folder: Path) -> None:
        known = STAGES | FEATURE_VERSIONS | dict.fromkeys(SIGNALS, 1)
        signals = dict.fromkeys(self.calibration.signals if self.calibration else (), 1)
        for name, version in (self.stages | self.features | signals).items():
            if version > known.get(name, 0):
                raise _too_new(folder, f"version {version} of {name!r}")


def write_manifest(folder: Path, content: dict[str, Any]) -> None:
    """Write a manifest's JSON `content` into `folder`, with the fingerprint of that content."""
    stamped = content | {"fingerprint": _fingerprint(content)}
    (folder / MANIFEST).write_text(json.dumps(stamped, indent=2) + "\n", "utf-8")


def damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(f"the bundle {folder} is damaged: {cause}; copy it again or retrain it")


def _too_new(folder: Path, part: str) -> BundleError:
    return BundleError(f"the bundle {folder} has {part}, which is newer than this mc2f reads; upgrade mc2f")


def _fingerprint(content: dict[str, Any]) -> str:
    """Hash all but the name and the weight files, for which the classifier's fingerprint stands: packing keeps it."""
    weights = (*WEIGHT_FILES, DELTAS)
    checksums = {name: checksum for name, checksum in content.get("checksums", {}).items() if name not in weights}
    hashed = content | {"name": "", "fingerprint": "", "checksums": checksums}
    return sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:12]
