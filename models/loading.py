"""From a `ModelSpec` to the parts of a `Defender`."""

from dataclasses import dataclass
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.bundle.manifest import Manifest
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.task import TASKS
from mc2f.models.options import NO_TERMS, Device, ModelSpec, Precision, Runtime, Terms, choice
from mc2f.models.policy import Policy
from mc2f.models.reader import READER_VERSION, Reader
from mc2f.models.runtimes import Backend, EncoderRuntime, open_runtime
from mc2f.tables import read_terms


@dataclass(frozen=True)
class Model:
    """`bundle` is None for a classifier that was loaded as it is."""

    manifest: Manifest
    fingerprint: str
    row_maker: RowMaker
    runtime: EncoderRuntime
    bundle: Bundle | None
    policy: Policy


def load_model(spec: ModelSpec) -> Model:
    """Load what `spec` describes. Mistakes in it are found before the slow part, which is opening the runtime."""
    backend = Backend(choice(Device, spec.device), choice(Runtime, spec.runtime), choice(Precision, spec.precision))
    policy, terms = Policy.of(spec), None if spec.terms is None else load_terms(spec.terms)
    if spec.classifier:
        from mc2f.models.bundle.unfitted import Unfitted  # it brings in the hub's client

        bundle, model = None, Unfitted.open(spec.classifier, spec.revision, spec.task, spec.label_map)
        manifest, defence, weights = model.manifest, model.defence, model.weights
    else:
        bundle = Bundle.open(spec.bundle)
        manifest, defence, weights = bundle.manifest, bundle.defence, bundle.weights
    policy = policy.checked(manifest.labels, manifest.policy)
    _say_harmful(manifest, policy)
    row_maker = _with_choices(defence.row_maker, spec.language, terms)
    if spec.defence and manifest.calibration and manifest.reader_version not in {None, READER_VERSION}:
        say(
            f"note: {manifest.name} was calibrated with version {manifest.reader_version} of the reader, and this is "
            f"version {READER_VERSION}; run `mc2f calibrate` to make its false-positive rate exact again."
        )
    if manifest.classifier.pooling == "model":
        say(f"note: {manifest.name} is of a family that runs on the generic path, which is slower and has no int8.")
    runtime = open_runtime(weights, backend)
    return Model(manifest, manifest.fingerprint, row_maker, runtime, bundle, policy)


def load_terms(terms: Path | Terms | None) -> Terms:
    """The operator's `terms`, read from their file if that is what was given."""
    return Terms(*read_terms(terms)) if isinstance(terms, Path) else terms or NO_TERMS


def _say_harmful(manifest: Manifest, policy: Policy) -> None:
    """Tell the operator of harmful labels that were worked out from their names."""
    harmful = policy.harmful(manifest.labels, exclusive=TASKS[manifest.task].exclusive)
    if set(harmful) - set(policy.protect):
        say(f"The harmful labels of {manifest.name} are {', '.join(harmful)}; --protect and --harmless change that.")


def _with_choices(row_maker: RowMaker, language: str | None, terms: Terms | None) -> RowMaker:
    """The bundle's `row_maker`, with the `language` and the `terms` that were given in place of its own."""
    if not language and terms is None:
        return row_maker
    if (reader := row_maker.reader) is None:
        raise UserError("this bundle was made with --preset paper and has no reader; drop --terms and --language")
    terms = reader.terms if terms is None else terms
    return row_maker.with_reader(Reader(reader.lexicon, language=language or reader.language, terms=terms))
