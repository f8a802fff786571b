"""The one path from a text to its verdict. The command line, the server, re-scoring and evaluation all take it.

`classify` reads from top to bottom:

1. `tokenize`: the reader reads the text, the word mover moves its unlikely words, and it is cut into rows.
2. `begin` and `encode`: the classifier scores the rows, and then passages and the unmoved words if those matter.
3. `detect`: the detector says whether the text looks attacked.
4. `resolve`: the features of flagged texts are purified if that helps this bundle, and each text gets its verdict.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Self

from torch import Tensor

from mc2f.common.arrays import Array
from mc2f.common.errors import EncoderError, UserError
from mc2f.models import decision
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.network import POOLED, Features
from mc2f.models.classifier.rows import Row, RowMaker, TextRows
from mc2f.models.classifier.task import TASKS, Task
from mc2f.models.detection.detector import Detector, Finding, observe
from mc2f.models.detection.rules import by_rules, with_moves
from mc2f.models.detection.signals import Signals
from mc2f.models.encoding import EncoderJob, ScoredText, advance, finish
from mc2f.models.loading import load_model
from mc2f.models.options import ModelSpec, OnFlag, TaskName, Terms
from mc2f.models.policy import Policy
from mc2f.models.purification import purify_texts
from mc2f.models.reader.normalisation import identity
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.unmoved import rows_to_compare
from mc2f.models.verdict import Detection, Verdict

_WARM_UP = "an everyday text with a typo, such as wram, and a d1sguised word, and long enough to be cut into passages"


@dataclass(frozen=True)
class Assessment:
    """A text that has been encoded and judged, but not purified. `needs_solve` says that resolving it will be slow."""

    encoded: ScoredText
    finding: Finding | None
    needs_solve: bool

    @property
    def failed(self) -> bool:
        return not self.encoded.finite

    @property
    def reading(self) -> ScoredText:
        """The name of `encoded` in version 0.1."""
        return self.encoded

    @property
    def features(self) -> Tensor:
        return self.encoded.features[POOLED]

    @property
    def window(self) -> int:
        """The index of the most suspicious window."""
        return self.finding.window if self.finding else 0

    @property
    def detection(self) -> Detection | None:
        return self.finding.detection if self.finding else None


@dataclass(frozen=True, eq=False, repr=False)
class Defender:
    """A classifier with its defence. Make one with `load` or `from_classifier`; threads may share it."""

    name: str
    fingerprint: str
    labels: tuple[str, ...]
    row_maker: RowMaker
    runtime: EncoderRuntime
    bundle: Bundle | None
    policy: Policy
    task_name: TaskName = TaskName.SINGLE_LABEL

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
        thresholds: Mapping[str, float] | None = None,
        terms: str | Path | Terms | None = None,
        language: str | None = None,
    ) -> Self:
        """Load the `bundle` in a folder, or the shipped English sentiment bundle.

        `device`, `runtime` and `precision` say how the encoder runs. Without `defence`, the classifier answers alone.
        `on_flag` is "purify", "abstain" or "observe". `protect` names labels that the defence never takes away, and
        `thresholds` gives a label the probability from which it is given. `terms` is a file of the operator's own
        words, and `language` the code of the reader's lexicon.
        """
        return cls.open(
            ModelSpec(
                bundle=None if bundle is None else Path(bundle),
                device=device,
                runtime=runtime,
                precision=precision,
                defence=defence,
                on_flag=on_flag,
                protect=protect,
                thresholds=thresholds or {},
                terms=_terms(terms),
                language=language,
            )
        )

    @classmethod
    def from_classifier(
        cls,
        source: str | Path,
        *,
        revision: str | None = None,
        task: str | None = None,
        label_map: Mapping[str, str] | None = None,
        device: str = "auto",
        runtime: str = "auto",
        precision: str = "auto",
        defence: bool = False,
        on_flag: str = "purify",
        protect: str | Sequence[str] = (),
        thresholds: Mapping[str, float] | None = None,
        terms: str | Path | Terms | None = None,
        language: str | None = None,
    ) -> Self:
        """Load the Hugging Face sequence classifier `source`, a hub id or a folder, at a `revision`.

        With `defence`, it runs behind the stages that need no fitting: the reader and the passages. `task` overrules
        the config's ("single-label", "multi-label" or "one-logit"), and `label_map` renames labels such as LABEL_0.
        The other arguments are those of `load`.
        """
        return cls.open(
            ModelSpec(
                classifier=str(source),
                revision=revision,
                task=task,
                label_map=label_map or {},
                device=device,
                runtime=runtime,
                precision=precision,
                defence=defence,
                on_flag=on_flag,
                protect=protect,
                thresholds=thresholds or {},
                terms=_terms(terms),
                language=language,
            )
        )

    @classmethod
    def open(cls, spec: ModelSpec) -> Self:
        """Load the bundle or classifier that `spec` describes."""
        model = load_model(spec)
        name, labels, task = model.manifest.name, model.manifest.labels, model.manifest.task
        return cls(name, model.fingerprint, labels, model.row_maker, model.runtime, model.bundle, model.policy, task)

    def classify(self, texts: Iterable[str]) -> list[Verdict]:
        """A verdict for each of the `texts`. Raises `TextError` for one with nothing to read."""
        if isinstance(texts, str):
            raise TypeError("classify takes a list of texts; for one text, call classify([text])")
        return self.resolve(self.assess([self.tokenize(text) for text in texts]))

    def tokenize(self, text: str) -> TextRows:
        """Read a `text`, and cut it into rows."""
        if not self.policy.defence:
            return self.row_maker.raw(text)
        keep_raw = self.policy.on_flag is OnFlag.OBSERVE or bool(self.task.guarded(len(self.labels)))
        return self.row_maker(text, keep_raw=keep_raw)

    def assess(self, items: Sequence[TextRows], features: Features | None = None) -> list[Assessment]:
        """Encode tokenized `items` and judge them. If the `features` of their `all_rows` are known, pass them."""
        encoding = self.begin(items)
        if features:
            advance(self.runtime, {encoding: encoding.take_all()}, features)
        return self.detect(finish(self.runtime, encoding))

    def begin(self, items: Sequence[TextRows]) -> EncoderJob:
        """The rows of tokenized `items`, for a caller who wants them encoded a few at a time."""
        return EncoderJob(items, self._follow_up)

    def encode(self, batch: Mapping[EncoderJob, Sequence[Row]]) -> None:
        """Encode a `batch` of rows that were taken from any number of encodings."""
        advance(self.runtime, batch)

    def detect(self, texts: Sequence[ScoredText]) -> list[Assessment]:
        """Judge how suspicious each of the encoded `texts` is."""
        if not self.policy.defence:
            return [Assessment(text, None, False) for text in texts]
        if not (self.signals and self.detector):
            return [Assessment(text, Finding(by_rules(text.reading), 0), False) for text in texts]
        findings = map(self.detector.judge, observe(texts, self.signals, self.task))
        return [
            Assessment(text, finding, self._purifies(text, finding.detection))
            for text, finding in zip(texts, findings, strict=True)
        ]

    def resolve(self, assessed: Sequence[Assessment]) -> list[Verdict]:
        """Purify those of the `assessed` texts that need it, as one batch, and give all their verdicts."""
        if any(item.failed for item in assessed):
            raise EncoderError("the encoder's output for a text is not finite")
        verdicts = [self._with_words_purified(item.encoded, item.detection) for item in assessed]
        flagged = {
            index: (item.encoded, item.finding)
            for index, item in enumerate(assessed)
            if item.finding and item.needs_solve
        }
        if flagged and self.signals:
            purified = purify_texts(list(flagged.values()), self.signals.manifold, self.runtime.head)
            for index, (moved, detection) in zip(flagged, purified, strict=True):
                before, guarded = self._logits(assessed[index].encoded), self.task.guarded(len(self.labels))
                logits = self.task.raise_labels(self._logits(moved), before[None], guarded)
                earlier = verdicts[index].detection or detection
                label = earlier.label_before_purification if earlier.purified else verdicts[index].label
                found = replace(detection, spans=earlier.spans, more_spans=earlier.more_spans)
                verdicts[index] = self._verdict(moved, logits, replace(found, label_before_purification=label))
        return verdicts

    def _follow_up(self, text: ScoredText) -> dict[Enum, list[Row]]:
        parts = {} if self.policy.on_flag is OnFlag.OBSERVE else decision.parts_to_score(text, self.task)
        rows = rows_to_compare(text, self.task, self.row_maker)
        for part, texts in parts.items():
            items = self.row_maker.windows(texts, text.reading.moved) if texts and text.reading else ()
            # A passage only points, and its first row does for that. The windows read every token.
            rows[part] = [row for item in items for row in item.rows[: 1 if part is decision.Part.PASSAGES else None]]
        return rows

    def _logits(self, text: ScoredText) -> Array:
        return (decision.as_sent if self.policy.on_flag is OnFlag.OBSERVE else decision.decide)(text, self.task)

    def _purifies(self, text: ScoredText, found: Detection) -> bool:
        """The purifier can only raise a likelihood, so a text that was flagged for another reason is left alone."""
        if not self.purifies_features or found.log_likelihood is None or found.threshold is None:
            return False
        unlikely = found.flagged and found.log_likelihood < found.threshold
        return unlikely and set(self.task.protected).isdisjoint(self.task.given(self._logits(text)))

    def _with_words_purified(self, text: ScoredText, detection: Detection | None) -> Verdict:
        """The verdict on a `text`. It shows the moved words if the text is flagged, or if they turned its answer."""
        logits, moves = self._logits(text), self.row_maker.moves
        if not (detection and moves and text.reading and text.reading.moved) or self.policy.on_flag is OnFlag.OBSERVE:
            return self._verdict(text, logits, detection)
        unmoved = decision.without_moves(text, self.task)
        before = self.task.given(logits if unmoved is None else unmoved)
        if detection.flagged or set(before) != set(self.task.given(logits)):
            detection = with_moves(detection, text.reading)
        if detection.flagged and unmoved is not None and self.policy.on_flag is OnFlag.PURIFY:
            detection = replace(
                detection,
                purified=True,
                converged=True,
                geodesic_length=sum(map(moves.length, text.reading.moved)),
                label_before_purification=self.labels[before[0]] if before else None,
            )
        return self._verdict(text, logits, detection)

    def _verdict(self, text: ScoredText, logits: Array, detection: Detection | None) -> Verdict:
        labels = tuple(self.labels[index] for index in self.task.given(logits))
        held = self.policy.on_flag is OnFlag.ABSTAIN and set(self.policy.protect).isdisjoint(labels)
        return Verdict(
            label=labels[0] if labels else None,
            probs=tuple(self.task.probabilities(logits).tolist()),
            abstained=held and detection is not None and detection.flagged,
            windows=text.windows,
            detection=detection,
            labels=labels,
            reading=text.reading.text if text.reading else None,
        )

    def warm_up(self) -> None:
        """Run every stage once, so that one that cannot run on this machine fails now and not on a request."""
        (item,) = assessed = self.assess([self.tokenize(_WARM_UP)])
        self.resolve(assessed)
        if self.signals and self.purifies_features:
            manifold, features = self.signals.manifold, item.features
            manifold.purify(features, manifold.log_density(manifold.space.project(features)) + 1)

    def with_policy(self, policy: Policy) -> Self:
        """The same loaded model under another `policy`."""
        return replace(self, policy=policy.checked(self.labels, self.bundle.manifest.thresholds if self.bundle else {}))

    def undefended(self) -> Self:
        """The classifier alone, with the same thresholds and protected labels."""
        return replace(self, policy=replace(self.policy, defence=False, on_flag=OnFlag.PURIFY))

    def judge(self, reading: ScoredText, detector: Detector) -> Assessment:
        """Judge the `reading` of a assessed text again, with another `detector`."""
        bundle = self.require_bundle()
        other = replace(bundle, defence=replace(bundle.defence, detector=detector))
        return replace(self, bundle=other).detect([reading])[0]

    def require_bundle(self) -> Bundle:
        """The bundle, for work that needs a fitted detector."""
        if self.bundle is None or self.detector is None:
            raise UserError("this classifier has no fitted detector; make a bundle for it with `mc2f defend`")
        return self.bundle

    def trained_on(self, text: str) -> bool:
        """Whether the bundle was trained or calibrated on this `text`."""
        key = identity(text)
        known = (self.bundle.defence.trained, self.bundle.defence.calibrated) if self.bundle else ()
        return any(keys.searchsorted(key, "right") > keys.searchsorted(key) for keys in known)

    @cached_property
    def task(self) -> Task:
        """The head's task, with the policy's protected labels and thresholds."""
        thresholds = {self.labels.index(label): value for label, value in self.policy.thresholds.items()}
        return TASKS[self.task_name](tuple(map(self.labels.index, self.policy.protect)), thresholds)

    @property
    def purifies_features(self) -> bool:
        """Whether an unlikely text's features are moved along a geodesic: only in a bundle where that has helped."""
        stages = self.bundle.manifest.stages if self.bundle else {}
        return "purifier" in stages and self.policy.defence and self.policy.on_flag is OnFlag.PURIFY

    @property
    def signals(self) -> Signals | None:
        return self.bundle.defence.signals if self.bundle else None

    @property
    def detector(self) -> Detector | None:
        return self.bundle.defence.detector if self.bundle else None

    @property
    def fpr(self) -> float | None:
        """The calibrated false-positive rate, or None without a fitted detector."""
        return self.detector.fpr if self.detector else None

    @property
    def window(self) -> int:
        """The most tokens that the encoder reads at once."""
        return self.row_maker.window


def _terms(terms: str | Path | Terms | None) -> Path | Terms | None:
    return Path(terms) if isinstance(terms, str) else terms
