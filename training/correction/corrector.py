"""From a bundle or a classifier and its corrections to a new bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from mc2f.common.arrays import Array
from mc2f.common.errors import UserError
from mc2f.common.progress import progress
from mc2f.models.bundle.manifest import Manifest
from mc2f.models.bundle.storage import Defence, write_bundle
from mc2f.models.bundle.unfitted import Unfitted
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import Classifier, TrainableHead
from mc2f.models.classifier.rows import TextRows
from mc2f.models.defender import Defender
from mc2f.models.manifold.space import Space
from mc2f.models.options import ModelSpec, Precision
from mc2f.models.runtimes import Weights
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.models.verdict import Verdict
from mc2f.training.correction.account import Account, Comparison
from mc2f.training.correction.learner import Lesson, encode, learn, with_head
from mc2f.training.correction.texts import OtherTexts, Truth, read_labels, stand_ins
from mc2f.training.data.corrections import Correction
from mc2f.training.defence.calibration import identities
from mc2f.training.shared_runtime import SharedRuntime

_TEXTS_AT_ONCE = 64
_TEXTS_FOR_A_SPACE = 400
_DIMENSIONS = 32


@dataclass(frozen=True)
class Original:
    """What is corrected: a `defender` under the policy that it is served with, and the parts of its bundle."""

    defender: Defender
    manifest: Manifest
    defence: Defence
    weights: Weights

    @classmethod
    def open(cls, spec: ModelSpec) -> Self:
        """The bundle or the classifier that `spec` describes."""
        defender = Defender.open(spec)
        revision = defender.manifest.classifier.revision if defender.manifest else None
        parts = defender.bundle or Unfitted.open(str(spec.classifier), revision, spec.task, spec.label_map)
        return cls(defender, parts.manifest, parts.defence, parts.weights)


def correct(
    original: Original,
    corrections: Sequence[Correction],
    others: OtherTexts,
    folder: Path,
    *,
    name: str,
    sources: Sequence[str],
    label_map: Mapping[str, str],
) -> Account:
    """Write a bundle that is the `original` with a head that has learnt the `corrections`.

    Args:
        original: The bundle or classifier.
        corrections: One for each text.
        others: Texts whose answers should stay, and texts on which to report what changed.
        folder: Where the new bundle goes.
        name: The new bundle's name.
        sources: The names of the corrections' files, for the manifest.
        label_map: The class that a label in the files stands for.
    """
    if not corrections:
        raise UserError("there are no corrections in these files; label some texts with `mc2f review`")
    old = replace(original.defender, runtime=SharedRuntime(original.defender.runtime))
    taught, validated = read_labels(old, corrections, others.validation, label_map)
    formats = {each.text: each.format for each in others.sample} | {c.text: c.text_format for c in corrections}

    def tokenized(texts: Sequence[str]) -> dict[str, TextRows]:
        return {text: old.tokenize(text, formats.get(text) or None) for text in texts}

    items = tokenized(list(taught.labels))
    before = _classify(old, items)
    wrong = [text for text, verdict in before.items() if not _is_right(old, verdict, taught.labels[text], taught)]
    held, checked = others.split(items, wrong)

    drops_screen = bool(original.manifest.screen) and any(_gains(old, before[t], taught.labels[t]) for t in wrong)
    manifest = _without_screen(original.manifest) if drops_screen else original.manifest
    new = replace(old, bundle=old.bundle and replace(old.bundle, manifest=manifest))
    lessons = [Lesson(items[text], labels) for text, labels in taught.labels.items()]
    head = _learn_in_each_precision(new, original.weights, lessons, list(tokenized(held).values()))
    new = with_head(new, head)

    def compare(texts: Mapping[str, TextRows], truth: Truth) -> Comparison:
        first, second = _classify(old, texts), _classify(new, texts)
        right = [
            (_is_right(old, first[text], labels, truth), _is_right(old, second[text], labels, truth))
            for text in texts
            if (labels := truth.labels.get(text)) is not None
        ]
        return Comparison(list(first.values()), list(second.values()), right)

    account = Account(compare(items, taught), compare(tokenized(checked), validated), len(held), drops_screen)
    _write(replace(original, manifest=manifest), head, list(items), folder, name, sources)
    return account


def _classify(defender: Defender, items: Mapping[str, TextRows]) -> dict[str, Verdict]:
    verdicts, waiting = list[Verdict](), list(items.values())
    with progress("Classifying", len(waiting)) as advance:
        for start in range(0, len(waiting), _TEXTS_AT_ONCE):
            verdicts += defender.resolve(defender.assess(batch := waiting[start : start + _TEXTS_AT_ONCE]))
            advance(len(batch))
    return dict(zip(items, verdicts, strict=True))


def _is_right(defender: Defender, verdict: Verdict, labels: Sequence[int], truth: Truth) -> bool:
    answers = verdict.labels, (verdict.would_be or verdict).labels
    return all(truth.scored.intersection(map(defender.labels.index, given)) == set(labels) for given in answers)


def _gains(defender: Defender, verdict: Verdict, labels: Sequence[int]) -> bool:
    """Whether the right `labels` add one to the `verdict` that a text could miss by leaving early."""
    added = {defender.labels[label] for label in labels} - set(verdict.labels)
    return bool(added & set(defender.harmful) if defender.task.exclusive else added)


def _without_screen(manifest: Manifest) -> Manifest:
    stages = {stage: version for stage, version in manifest.stages.items() if stage != "screen"}
    return manifest.model_copy(update={"screen": None, "stages": stages})


def _learn_in_each_precision(
    defender: Defender, weights: Weights, lessons: Sequence[Lesson], held: Sequence[TextRows]
) -> Head:
    """Rounding may take a row out of its patch, so the `lessons` are also learnt with the `weights` in float32."""
    features = _features(defender, held) if held else encode(defender, lessons[0].item.rows)[:0]
    space = defender.signals.manifold.space if defender.signals else _fitted_space(defender, held)
    head = learn(defender, space, lessons, features)
    if defender.runtime.precision is Precision.FP32:
        return head
    exact = replace(defender, runtime=SharedRuntime(TorchRuntime(weights.load(), defender.runtime.device)))
    head = learn(with_head(exact, head), space, lessons, features)
    return learn(with_head(defender, head), space, lessons, features)


def _features(defender: Defender, items: Sequence[TextRows]) -> Array:
    with progress("Encoding other texts", len(items)) as advance:
        for start in range(0, len(items), _TEXTS_AT_ONCE):  # the runtime remembers them
            encode(defender, [row for item in items[start : start + _TEXTS_AT_ONCE] for row in item.rows])
            advance(min(_TEXTS_AT_ONCE, len(items) - start))
    return encode(defender, [row for item in items for row in item.rows])


def _fitted_space(defender: Defender, held: Sequence[TextRows]) -> Space:
    """For a classifier without a flow. Unwhitened, features are near whenever their scores are, whatever the text."""
    reader = defender.row_maker.reader
    texts = stand_ins(reader.language if reader else "en", max(0, _TEXTS_FOR_A_SPACE - len(held)))
    features = _features(defender, [*held, *map(defender.row_maker.raw, texts)])
    return Space.fit(features, min(_DIMENSIONS, features.shape[1] // 2))


def _write(old: Original, head: Head, texts: Sequence[str], folder: Path, name: str, sources: Sequence[str]) -> None:
    """The new bundle holds the whole classifier only if the old one did, or if its base is a local folder."""
    manifest, bundle, policy = old.manifest, old.defender.bundle, old.defender.policy
    classifier: Classifier = bundle.load_classifier() if bundle else old.weights.load()
    classifier.head = TrainableHead.of(head)
    record = manifest.classifier.model_copy(update={"fingerprint": classifier.fingerprint()})
    training = manifest.training
    training = training and training.model_copy(update={"sources": (*training.sources, *sources)})
    stored = {"name": name, "training": training, "protect": policy.protect, "harmless": policy.harmless}
    defence = replace(old.defence, trained=np.union1d(old.defence.trained, identities(texts)))
    if manifest.packed or not (bundle or record.revision):
        record = record if bundle else record.model_copy(update={"base": manifest.name})
        write_bundle(folder, manifest.model_copy(update=stored | {"classifier": record}), defence, classifier)
        return
    earlier = bundle and bundle.stored_weights()
    patches = {key: value for key, value in classifier.head.state_dict().items() if key.startswith("patches.")}
    changes = (earlier if isinstance(earlier, dict) else {}) | patches
    write_bundle(folder, manifest.model_copy(update=stored | {"classifier": record}), defence, changes)
