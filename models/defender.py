"""The one path from a text to its verdict. The command line, the server, re-scoring and evaluation all take it.

`classify` reads from top to bottom:

1. `tokenize`: the reader reads the text, the word mover moves its unlikely words, and each version is cut into rows.
2. `begin` and `encode`: the screen lets a plainly harmless text leave early, and the classifier scores another's views.
3. `detect`: the detector says whether the text looks attacked.
4. `resolve`: the purifier gives an unlikely text one more view, and the rule turns the views into a verdict.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Self

from mc2f.common.arrays import Array
from mc2f.common.errors import EncoderError, UserError
from mc2f.models.bundle.manifest import Manifest
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.rows import RowMaker, TextRows
from mc2f.models.classifier.task import TASKS, Task
from mc2f.models.detection.detector import Detector, measure
from mc2f.models.detection.rules import is_foreign, with_moves, with_rules
from mc2f.models.detection.signals import Signals
from mc2f.models.encoder_job import EncoderJob, Pass, advance, finish, look_up
from mc2f.models.loading import load_model
from mc2f.models.options import ModelSpec, OnFlag, TaskName, Terms, TextFormat, choice
from mc2f.models.policy import Policy
from mc2f.models.reader.normalisation import identity
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.screen.exits import MISS_BOUND, Exits
from mc2f.models.screen.read_outs import Screen
from mc2f.models.verdict import Action, Detection, Enforced, Verdict, View
from mc2f.models.views.purified import purify_texts
from mc2f.models.views.rule import DEFAULT_PENALTIES, Decision, Penalties, decide
from mc2f.models.views.scorer import ScoredText, Scorer

Job = EncoderJob[ScoredText]

_TEXTS_AT_ONCE = 512  # bounds the memory that paused rows take
_WARM_UP = "an everyday text with a typo, such as wram, a name like Kilmerr, and long enough to be cut into passages"
_INNOCENT = ("The meeting has been moved to Tuesday afternoon.", "Thanks, that makes sense.", "It may rain later.")
_UNSCORED = Detection(False, (), None, None, None)


@dataclass(frozen=True)
class Assessment:
    """A `scored` text with its `detection`. If it is to be purified, `goal` is the log-likelihood to move it to."""

    scored: ScoredText
    detection: Detection | None
    goal: float | None = None

    @property
    def needs_solve(self) -> bool:
        return self.goal is not None

    @property
    def failed(self) -> bool:
        return not self.scored.finite

    @property
    def features(self) -> Array:
        """What the head read of each window. Only a text that went to full depth has any."""
        features: Array = self.scored.features[POOLED]
        return features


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
    manifest: Manifest | None = None  # as it was loaded, also for a classifier without a bundle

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
        harmless: str | Sequence[str] = (),
        thresholds: Mapping[str, float] | None = None,
        terms: str | Path | Terms | None = None,
        language: str | None = None,
    ) -> Self:
        """Load the `bundle` in a folder, "builtin:abuse", or by default "builtin:sentiment".

        `device`, `runtime` and `precision` say how the encoder runs. Without `defence`, the classifier answers alone.
        `on_flag` is "purify", "abstain" or "observe". `protect` names harmful labels, which the defence never takes
        away, and `harmless` those that only describe a text. `thresholds` gives a label the probability from which it
        applies. `terms` is a file of the operator's own words, and `language` the reader's default language.
        """
        spec = ModelSpec(
            bundle=None if bundle is None else Path(bundle),
            device=device,
            runtime=runtime,
            precision=precision,
            defence=defence,
            on_flag=on_flag,
            protect=protect,
            harmless=harmless,
            thresholds=thresholds or {},
            terms=Path(terms) if isinstance(terms, str) else terms,
            language=language,
        )
        return cls.open(spec)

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
        defence: bool | None = None,
        on_flag: str | None = None,
        protect: str | Sequence[str] = (),
        harmless: str | Sequence[str] = (),
        thresholds: Mapping[str, float] | None = None,
        terms: str | Path | Terms | None = None,
        language: str | None = None,
    ) -> Self:
        """Load the Hugging Face sequence classifier `source`, a hub id or a folder, at a `revision`.

        With `defence`, it runs behind the stages that need no fitting. That is also the default once `on_flag`,
        `protect`, `terms` or `language` is given. `task` overrules the config's ("single-label", "multi-label" or
        "one-logit"), and `label_map` renames labels such as LABEL_0. The other arguments are those of `load`.
        """
        spec = ModelSpec(
            classifier=str(source),
            revision=revision,
            task=task,
            label_map=label_map or {},
            device=device,
            runtime=runtime,
            precision=precision,
            defence=any((on_flag, protect, terms, language)) if defence is None else defence,
            on_flag=on_flag or OnFlag.PURIFY,
            protect=protect,
            harmless=harmless,
            thresholds=thresholds or {},
            terms=Path(terms) if isinstance(terms, str) else terms,
            language=language,
        )
        return cls.open(spec)

    @classmethod
    def open(cls, spec: ModelSpec) -> Self:
        """Load the bundle or classifier that `spec` describes."""
        model = load_model(spec)
        manifest = model.manifest
        parts = model.row_maker, model.runtime, model.bundle, model.policy
        return cls(manifest.name, model.fingerprint, manifest.labels, *parts, manifest.task, manifest)

    def classify(self, texts: Iterable[str], text_format: str | None = None, full_depth: bool = False) -> list[Verdict]:
        """A verdict for each of the `texts`. Raises `TextError` for one with nothing to read.

        `text_format` is "text", "html" or "markdown". With `full_depth`, no verdict is given early.
        """
        if isinstance(texts, str):
            raise TypeError("classify takes a list of texts; for one text, call classify([text])")
        verdicts, items = list[Verdict](), (self.tokenize(text, text_format, full_depth) for text in texts)
        while batch := list(islice(items, _TEXTS_AT_ONCE)):
            verdicts += self.resolve(self.assess(batch))
        return verdicts

    def tokenize(self, text: str, text_format: str | None = None, full_depth: bool = False) -> TextRows:
        """Read a `text`, and cut it into rows. `text_format` and `full_depth` are as for `classify`."""
        return self.tokenizer_step(text, text_format, full_depth)

    @cached_property
    def tokenizer_step(self) -> Callable[[str, str | None, bool], TextRows]:
        """`tokenize` as a function that can be sent to another process."""
        return partial(_tokenize, self.row_maker, self.policy, self._languages)

    def begin(self, *groups: Sequence[TextRows]) -> list[Job]:
        """A job for each of the `groups` of tokenized texts, for a caller who has their rows encoded a few at a time.

        What needs no encoder is done at once, which may be all of a job.
        """
        jobs = [EncoderJob(map(self.scorer.steps, items), self.layers) for items in groups]
        look_up(self.screen, jobs)
        return jobs

    def encode(self, batch: Mapping[Job, Sequence[Pass]]) -> None:
        """Make a `batch` of passes that were taken from any number of jobs."""
        advance(self.runtime, self.screen, batch)

    def score(self, items: Sequence[TextRows]) -> list[ScoredText]:
        """`begin` and `encode` for tokenized `items`, to the end."""
        return finish(self.runtime, self.screen, *self.begin(items))

    def assess(self, items: Sequence[TextRows]) -> list[Assessment]:
        """`score` and `detect` for tokenized `items`."""
        return self.detect(self.score(items))

    def detect(self, texts: Sequence[ScoredText]) -> list[Assessment]:
        """Judge how suspicious each of the scored `texts` is."""
        if not self.policy.defence:
            return [Assessment(text, None) for text in texts]
        signals, detector, assessments = self.signals, self.detector, []
        measured = iter(measure([text for text in texts if not text.early], signals, self.task) if signals else ())
        for text in texts:
            if early := text.early:
                found = Detection(False, (), early.p_value, early.log_likelihood, early.threshold)
            else:
                found = detector.judge(next(measured)) if detector else _UNSCORED
            found = with_rules(found, text.reading, self._languages)
            assessments.append(Assessment(text, found, self._goal(text, found)))
        return assessments

    def resolve(self, assessed: Sequence[Assessment]) -> list[Verdict]:
        """Purify those of the `assessed` texts that need it, as one batch, and give all their verdicts."""
        if any(item.failed for item in assessed):
            raise EncoderError("the encoder's output for a text is not finite")
        return [self._verdict(item.scored, item.detection) for item in self.purify(assessed)]

    def purify(self, assessed: Sequence[Assessment]) -> list[Assessment]:
        """The `assessed` texts. Each that needed a solve has its purified view, and says so in its detection."""
        done = list(assessed)
        goals = {index: item.goal for index, item in enumerate(assessed) if item.goal is not None}
        if not (goals and self.signals):
            return done
        texts = [assessed[index].scored for index in goals]
        paths = purify_texts(texts, list(goals.values()), self.signals.manifold, self.runtime.head)
        for index, text, path in zip(goals, texts, paths, strict=True):
            before = self._labels(self.decide(text).logits)
            found = replace(
                assessed[index].detection or _UNSCORED,
                purified=True,
                converged=path.converged,
                geodesic_length=path.length,
                label_before_purification=before[0] if before else None,
            )
            done[index] = Assessment(replace(text, views={**text.views, View.PURIFIED: path.logits}), found)
        return done

    def decide(self, text: ScoredText) -> Decision:
        """What the rule makes of the views of a scored `text`."""
        if len(text.views) == 1:
            ((view, rows),) = text.views.items()
            return Decision(self.task.combine(rows), view)
        views = {view: self.task.combine(rows) for view, rows in text.views.items()}
        return decide(views, self.task, self.penalties, text.words)

    def _goal(self, text: ScoredText, found: Detection) -> float | None:
        """The log-likelihood to which a `text` with this detection is to be moved, if it is to be moved."""
        if not self.purifies_features or text.early or found.log_likelihood is None:
            return None
        if found.flagged and self.policy.on_flag is OnFlag.ABSTAIN:
            return None
        calibration = self.require_bundle().manifest.calibration
        goal = calibration.purify_below if calibration and calibration.purify_below is not None else found.threshold
        return goal if goal is not None and found.log_likelihood < goal else None

    def _verdict(self, text: ScoredText, detection: Detection | None) -> Verdict:
        decision, would_be, observes = self.decide(text), None, self.policy.on_flag is OnFlag.OBSERVE
        if detection and text.reading and View.WORDS_MOVED in text.views and self._shows_moves(text, detection):
            detection = with_moves(detection, text.reading)
        labels, flagged = self._labels(decision.logits), bool(detection and detection.flagged)
        abstained = flagged and self.policy.on_flag is OnFlag.ABSTAIN and set(self.harmful).isdisjoint(labels)
        for_review = bool(text.reading and (text.reading.watched or text.reading.cut_short))
        action = self._action(labels, held=abstained or for_review)
        if detection and observes:
            would_be = Enforced(labels, self._probs(decision.logits), action)
            decision = Decision(self.task.combine(text.views[View.AS_SENT]), View.AS_SENT)
            labels = self._labels(decision.logits)
            action = self._action(labels, held=False)
        return Verdict(
            label=labels[0] if labels else None,
            probs=self._probs(decision.logits),
            abstained=abstained,
            windows=text.windows,
            detection=detection,
            labels=labels,
            reading=text.reading.text if text.reading else None,
            action=action,
            would_be=would_be,
            view=decision.view,
            depth=text.early.depth if text.early else self.layers,
            language=text.reading.language if text.reading else None,
        )

    def _shows_moves(self, text: ScoredText, detection: Detection) -> bool:
        """The moved words of a `text` are shown if it is flagged, or if they are known to have turned its answer."""
        if detection.flagged or (unmoved := text.views.get(text.item.as_read)) is None:
            return detection.flagged
        decision = self.decide(text)
        turned = set(self.task.given(decision.logits)) != set(self.task.given(self.task.combine(unmoved)))
        return turned and decision.view is View.WORDS_MOVED

    def _labels(self, logits: Array) -> tuple[str, ...]:
        return tuple(self.labels[index] for index in self.task.given(logits))

    def _probs(self, logits: Array) -> tuple[float, ...]:
        return tuple(self.task.probabilities(logits).tolist())

    def _action(self, labels: Sequence[str], *, held: bool) -> Action | None:
        if not self.harmful:
            return None
        return Action.BLOCK if any(label in self.harmful for label in labels) else Action.HOLD if held else Action.ALLOW

    def warm_up(self) -> None:
        """Run every stage once, so that one that cannot run on this machine fails now and not on a request."""
        *_, item = assessed = self.assess([self.tokenize(_WARM_UP), self.tokenize(f"{_WARM_UP} d1sguised")])
        self.resolve(assessed)
        if self.signals and self.purifies_features:
            manifold, features = self.signals.manifold, self.runtime.encode(item.scored.item.rows)[POOLED]
            manifold.purify(features, manifold.log_likelihood(features) + 1)

    def with_policy(self, policy: Policy) -> Self:
        """The same loaded model under another `policy`."""
        return replace(self, policy=policy.checked(self.labels, self.bundle.manifest.policy if self.bundle else None))

    def undefended(self) -> Self:
        """The classifier alone, with the same thresholds and harmful labels."""
        return replace(self, policy=replace(self.policy, defence=False, on_flag=OnFlag.PURIFY))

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

    def expected_tokens(self, item: TextRows) -> int:
        """About what a tokenized `item` costs the encoder if it does not leave early."""
        return self.scorer.expected_tokens(item)

    @cached_property
    def harmful(self) -> tuple[str, ...]:
        """The labels that block a text. There are none if neither the policy nor their names tell."""
        return self.policy.harmful(self.labels, exclusive=TASKS[self.task_name].exclusive)

    @cached_property
    def task(self) -> Task:
        """The head's task, with the policy's harmful labels and thresholds."""
        thresholds = {self.labels.index(label): value for label, value in self.policy.thresholds.items()}
        return TASKS[self.task_name](tuple(map(self.labels.index, self.harmful)), thresholds)

    @cached_property
    def scorer(self) -> Scorer:
        scorer = Scorer(self.row_maker, self.task, self.layers, as_sent=self.policy.on_flag is OnFlag.OBSERVE)
        if not (self.harmful and self.policy.defence):
            return scorer
        features = self.runtime.encode([self.row_maker.raw(text).rows[0] for text in _INNOCENT])[POOLED]
        return replace(
            scorer,
            penalties=self.penalties,
            innocent=self.task.log_odds(self.runtime.head(features)).min(axis=0),
            depths=self.screen.depths if self.screen else (),
            exits=self.exits,
        )

    @cached_property
    def screen(self) -> Screen | None:
        """The bundle's screen if it knows all of the harmful labels, with the stages that the runtime can stop for."""
        if not (self.bundle and (record := self.bundle.manifest.screen) and (screen := self.bundle.defence.screen)):
            return None
        depths = tuple(depth for depth in record.depths if depth in (0, self.runtime.stop))
        return replace(screen, depths=depths) if set(self.harmful) <= set(record.harmful) else None

    @cached_property
    def exits(self) -> Exits | None:
        """None if no text leaves early. In shadow none does, since its labels are those of the whole classifier."""
        if self.policy.full_depth or not self.policy.defence or self.policy.on_flag is OnFlag.OBSERVE:
            return None
        if not (self.screen and self.bundle and self.fpr):
            return None
        record, scores, depths = self.bundle.manifest.screen, self.bundle.defence.screen_scores, self.screen.depths
        return Exits.place(depths, scores, self.task, self.fpr, record.most_tokens) if record and scores else None

    @property
    def miss_bound(self) -> float | None:
        """The share of the full-depth defence's catches that early verdicts may lose, or None if there are none."""
        return MISS_BOUND if self.exits else None

    @property
    def penalties(self) -> Penalties:
        return {**DEFAULT_PENALTIES, **self.bundle.manifest.penalties} if self.bundle else DEFAULT_PENALTIES

    @property
    def purifies_features(self) -> bool:
        """Whether an unlikely text's features are moved along a geodesic."""
        return bool(self.bundle and "purifier" in self.bundle.manifest.stages and self.policy.defence)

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
    def layers(self) -> int:
        """The encoder's, which is the depth of a verdict that is not early."""
        return self.runtime.layers

    @property
    def window(self) -> int:
        """The most tokens that the encoder reads at once."""
        return self.row_maker.window

    @property
    def _languages(self) -> tuple[str, ...]:
        return self.bundle.manifest.languages if self.bundle else ()


def _tokenize(
    row_maker: RowMaker, policy: Policy, languages: Sequence[str], text: str, text_format: str | None, full_depth: bool
) -> TextRows:
    """A text in another language than the traffic's goes to full depth, since the screen has never met its words."""
    chosen = choice(TextFormat, text_format) if text_format else policy.text_format
    if not policy.defence:
        return row_maker.raw(text)
    item = row_maker(text, chosen, full_depth=full_depth)
    return replace(item, full_depth=True) if is_foreign(item.reading, languages) else item
