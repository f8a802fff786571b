"""One run of `train` or `defend`: what every step may need to know, and where it keeps its work."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.errors import UserError
from mc2f.common.kinds import BUNDLE
from mc2f.common.outputs import staged_folder
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.loading import load_terms
from mc2f.models.options import NO_TERMS, Device, ModelSpec, Precision, Runtime, Terms, choice
from mc2f.models.policy import Policy
from mc2f.models.reader import READER_VERSION, Reader
from mc2f.models.runtimes import Backend, resolve_backend
from mc2f.training.settings import Preset, Settings

_STATE_VERSION = 4, READER_VERSION  # raise the number if a saved state comes to mean something else


@dataclass(frozen=True)
class Run:
    """Makes the bundle `out` with these `settings`. `serving` says how that bundle will be run.

    `label_rates` gives a label the share of ordinary texts that may get it, and `synonyms` adds to mc2f's own.
    `export_pairs` is a file for the pairs that the recipe trains on.
    """

    settings: Settings
    out: Path
    serving: ModelSpec = field(default_factory=ModelSpec)
    label_rates: Mapping[str, float] = field(default_factory=dict)
    synonyms: Mapping[str, Sequence[str]] | None = None
    overwrite: bool = False
    export_pairs: Path | None = None

    @property
    def backend(self) -> Backend:
        """Where the bundle is calibrated, since it will be served there."""
        spec = self.serving
        return Backend(choice(Device, spec.device), choice(Runtime, spec.runtime), choice(Precision, spec.precision))

    @property
    def training_device(self) -> str:
        """Where gradients are taken. A GPU does that work even if the bundle will be served in int8, on a CPU."""
        resolve_backend(self.backend)  # it refuses a backend that this machine lacks
        return resolve_backend(replace(self.backend, runtime=Runtime.TORCH, precision=Precision.AUTO)).device

    @property
    def language(self) -> str:
        return self.serving.language or "en"

    @cached_property
    def terms(self) -> Terms:
        return load_terms(self.serving.terms)

    @cached_property
    def general_reader(self) -> Reader | None:
        """The reader without a lexicon of the bundle's own, or None if the bundle is to have no reader."""
        if self.settings.preset is not Preset.PAPER:
            return Reader(language=self.language, terms=self.terms)
        if self.serving.language or self.terms != NO_TERMS:
            raise UserError("--preset paper makes a bundle without a reader; drop --terms and --language")
        return None

    def policy(self, labels: tuple[str, ...]) -> Policy:
        """The policy of `serving`, for a head with these `labels`."""
        return Policy.of(self.serving).checked(labels)

    def checkpoints(self, folder: Path, model: Pretrained, data: object) -> Checkpoints:
        """The saved states in the work `folder`, if they are those of this run on this `model` and `data`."""
        terms = sorted(self.terms.keep), sorted(self.terms.watch)
        protect = self.serving.protect, self.serving.harmless
        settings = self.settings, self.language, terms, protect, resolve_backend(self.backend)
        job = digest((settings, data, self.synonyms, model.classifier.fingerprint(), model.classifier.task.name))
        return Checkpoints(folder, job, version=_STATE_VERSION, discard_other=self.overwrite)


@contextmanager
def staged_copy(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield the work folder of a bundle `out` that is made from another, and so saves no states.

    An unfinished run that lies there is removed only with `overwrite`.
    """
    with staged_folder(out, BUNDLE, overwrite=overwrite) as folder:
        Checkpoints(folder, "a copy", version=_STATE_VERSION, discard_other=overwrite)
        yield folder
