"""From a bundle and its corrections to a new bundle, and an account of what changed."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from mc2f.common.errors import UserError
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.network import POOLED, Classifier
from mc2f.models.defender import Defender
from mc2f.models.options import Precision
from mc2f.models.reader.normalisation import identity
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.models.verdict import Verdict
from mc2f.tables import Dataset
from mc2f.training.correction.learner import learn, with_head
from mc2f.training.data.corrections import Correction
from mc2f.training.data.label_sets import existing_label_classes
from mc2f.training.data.labels import Classes, existing_classes, labels_by_text
from mc2f.training.data.splits import Labelled
from mc2f.training.defence.calibration import identities
from mc2f.training.defence.features import FrozenClassifier
from mc2f.training.defence.thresholds import classify_all
from mc2f.training.shared_runtime import SharedRuntime
from mc2f.training.summary import share

_MOST_TEXTS = 2000  # of those to hold, and of those to check on
_MOST_LISTED = 10
_NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class Comparison:
    """Verdicts on the same texts `before` and `after`, and the labels that are `right` for each, where known."""

    before: list[Verdict]
    after: list[Verdict]
    right: list[frozenset[str] | None]

    def correct(self, verdicts: Sequence[Verdict]) -> list[bool]:
        """Which of these `verdicts` have the right labels."""
        return [frozenset(verdict.labels) == labels for verdict, labels in zip(verdicts, self.right, strict=True)]


@dataclass(frozen=True)
class Corrected:
    """`held` counts the texts whose answers the patches were kept away from. None of them is among the `checks`."""

    corrections: Comparison
    checks: Comparison
    held: int

    def describe(self) -> Iterator[str]:
        """Lines for the terminal."""
        before, after = map(self.corrections.correct, (self.corrections.before, self.corrections.after))
        yield f"corrections that come out right: {sum(after)} of {len(after)} (before: {sum(before)})"
        if wrong := [str(number) for number, right in enumerate(after, 1) if not right]:
            yield (
                f"warning: {len(wrong)} could not be learnt (number {', '.join(wrong[:_MOST_LISTED])} in the order of "
                "review); look for texts that read the same and have other labels"
            )
        if not self.held:
            yield "held: no texts came from --data or an audit file, so a correction reaches only near copies"
        else:
            yield f"held: the answers on {self.held} other texts"
        yield from self._describe_checks()

    def _describe_checks(self) -> Iterator[str]:
        checks, total = self.checks, len(self.checks.before)
        if not total:
            yield "not checked: labels and flags on other texts; give some with --validation"
            return
        changed = sum(set(old.labels) != set(new.labels) for old, new in zip(checks.before, checks.after, strict=True))
        yield f"validation texts whose labels changed: {share(changed, total)}"
        if known := sum(labels is not None for labels in checks.right):
            outcomes = list(zip(checks.correct(checks.before), checks.correct(checks.after), strict=True))
            right = share(sum(new for _, new in outcomes), known)
            yield f"right: {right}; {outcomes.count((False, True))} mended and {outcomes.count((True, False))} broken"
        else:
            yield "not checked: accuracy; give labelled texts with --validation"
        old, new = (
            sum(bool(verdict.detection and verdict.detection.flagged) for verdict in verdicts)
            for verdicts in (checks.before, checks.after)
        )
        yield f"flagged: {share(new, total)}; before: {share(old, total)}"
        if max(changed, abs(new - old)) > max(_NOTABLE_SHARE * total, 2):
            yield "warning: the corrections reach many other texts; run `mc2f calibrate` again, with any --label-rate"


def correct(
    defender: Defender,
    corrections: Sequence[Correction],
    folder: Path,
    *,
    name: str,
    sources: Sequence[str],
    others: Sequence[str] = (),
    validation: Dataset | None = None,
    label_map: Mapping[str, str] | None = None,
) -> Corrected:
    """Write the `defender`'s bundle into `folder`, with a head that has learnt the `corrections`.

    Args:
        defender: The bundle, under the policy that it is served with.
        corrections: One for each text.
        folder: Where the new bundle goes.
        name: The new bundle's name.
        sources: The names of the corrections' files, for the manifest.
        others: Texts whose answers should stay. Without `validation`, half of them serve to check that instead.
        validation: Texts on which to report what changed, with their labels if those are known.
        label_map: The class that a label in the files stands for.
    """
    bundle, signals = defender.require_bundle(), defender.signals
    if not (corrections and signals):
        raise UserError("there are no corrections in these files; label some texts with `mc2f review`")
    classes = _classes(defender, corrections, validation, label_map or {})
    taught = [classes.labelled(each.text, each.labels) for each in corrections]
    held, checked = _hold_and_check(others, validation, classes, {identity(text) for text, _ in taught})

    defender = replace(defender, runtime=SharedRuntime(defender.runtime))
    frozen, manifold = FrozenClassifier(defender.row_maker, defender.runtime, defender.task), signals.manifold
    features = [text.features[POOLED] for text in frozen.encode(held, "Encoding the texts to hold")]
    rows, classifier = torch.cat([manifold.space.mean[None][:0], *features]), bundle.load_classifier()
    head = learn(defender, manifold, taught, rows)
    if defender.runtime.precision is not Precision.FP32:  # rounding may take a row out of its patch
        exact = replace(defender, runtime=SharedRuntime(TorchRuntime(bundle.weights.load(), defender.runtime.device)))
        head = learn(with_head(exact, head), manifold, taught, rows)
        head = learn(with_head(defender, head), manifold, taught, rows)
    classifier.head = head

    def compare(texts: Mapping[str, tuple[int, ...] | None]) -> Comparison:
        before, after = (classify_all(each, list(texts), "Comparing") for each in (defender, with_head(defender, head)))
        right = [None if at is None else frozenset(defender.labels[label] for label in at) for at in texts.values()]
        return Comparison(before, after, right)

    corrected = Corrected(compare(dict(taught)), compare(checked), len(held))
    _write(bundle, classifier, taught, folder, name, sources)
    return corrected


def _classes(
    defender: Defender, corrections: Sequence[Correction], validation: Dataset | None, label_map: Mapping[str, str]
) -> Classes:
    sets = [*(each.labels for each in corrections), *(labels_by_text(validation) if validation else ())]
    names = list(dict.fromkeys(label for labels in sets for label in labels if label))
    if defender.task.exclusive:
        return existing_classes(names, label_map, defender.labels)
    return existing_label_classes([name for name in names if name not in defender.labels], label_map, defender.labels)


def _hold_and_check(
    others: Sequence[str], validation: Dataset | None, classes: Classes, corrected: set[int]
) -> tuple[list[str], dict[str, tuple[int, ...] | None]]:
    """Texts to hold, and others to check on, with their labels where known. No corrected text is among them."""
    taken = set(corrected)

    def sample(texts: Sequence[str]) -> list[str]:
        chosen: list[str] = []
        for text in random.Random(0).sample(texts, len(texts)):
            if len(chosen) < 2 * _MOST_TEXTS and (key := identity(text)) not in taken:
                taken.add(key)
                chosen.append(text)
        return chosen

    if validation is None:
        texts = sample(others)
        return texts[1::2], dict.fromkeys(texts[::2])
    known = {
        text: classes.labelled(text, labels).labels
        for text, labels in zip(validation.texts, labels_by_text(validation), strict=False)
        if all(labels)
    }
    checked = {text: known.get(text) for text in sample(validation.texts)[:_MOST_TEXTS]}
    return sample(others)[:_MOST_TEXTS], checked


def _write(
    old: Bundle, classifier: Classifier, taught: Sequence[Labelled], folder: Path, name: str, sources: Sequence[str]
) -> None:
    manifest = old.manifest
    record, training = manifest.classifier.model_copy(update={"fingerprint": classifier.fingerprint()}), None
    if manifest.training:
        training = manifest.training.model_copy(update={"sources": (*manifest.training.sources, *sources)})
    manifest = manifest.model_copy(update={"name": name, "classifier": record, "training": training})
    trained = np.union1d(old.defence.trained, identities([text for text, _ in taught]))
    write_bundle(folder, manifest, replace(old.defence, trained=trained), classifier)
