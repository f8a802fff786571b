"""What the server tells Prometheus."""

import collections
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.metrics_core import Metric as Family

from mc2f.models.defender import Defender
from mc2f.models.detection.rules import RULES
from mc2f.models.history import PROBING, WAVE
from mc2f.models.verdict import Action, Verdict

Metric = TypeVar("Metric", Counter, Gauge, Histogram)

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60)
_ROWS = tuple(2**power for power in range(11))
_P_VALUES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_STATUSES = ("200", "429", "500", "503", "504")
_WATCHED_ROUTES = ("/classify", "/v1/moderations", "/v1alpha1/comments:analyze", "/api/v1/text/contents")
_DROP_CAUSES = ("bad_http", "large_headers", "slow_headers", "too_many", "unread_reply")
_LONGEST_CAUSE = 300

# What the public port may show to a caller without the key, and to one from whom scores are withheld.
WITHOUT_KEY = frozenset(
    {"ready", "connections", "dropped_connections", "reloads", "audit_lost_records", "history_failing", "process"}
)
WITHOUT_SCORES = WITHOUT_KEY | {
    *("requests", "request_seconds", "inference_failures", "bundle_info", "model_up", "reload_failing"),
    *("texts", "labels", "actions", "flagged_texts", "abstained_texts"),
}


@dataclass(frozen=True)
class Selection:
    """The metrics of a `registry` that have one of these `names`. "process" stands for all those of the process."""

    registry: CollectorRegistry
    names: Collection[str]

    def collect(self) -> Iterator[Family]:
        for family in self.registry.collect():
            name = family.name.removeprefix("mc2f_")
            if ("process" if name.startswith("process_") else name) in self.names:
                yield family


class Metrics:
    """With `named` models, as a config file gives, each series about a model has the label `model`.

    The cause of a failed reload may quote a path or a cell, so it is given only if the metrics have a `private` port.
    A series that is born at 1 has no rate and would hide the first event, so those that alerts read start at 0.
    """

    def __init__(self, *, named: bool, private: bool = False) -> None:
        self.named, self._private = named, private
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(namespace="mc2f", registry=self.registry)
        counter, gauge, histogram = (
            partial(Counter, namespace="mc2f", registry=self.registry),
            partial(Gauge, namespace="mc2f", registry=self.registry),
            partial(Histogram, namespace="mc2f", registry=self.registry),
        )
        self.ready = gauge("ready", "1 while the server takes requests.")
        self.connections = gauge("connections", "Open connections to the public port.")
        self.dropped = counter("dropped_connections", "Connections that a limit closed.", ["cause"])
        self.reloads = counter("reloads", "Reloads, each counted when all its parts have been tried.", ["result"])
        self.audit_records = counter("audit_records", "Records written to the audit file.")
        self.audit_lost = counter("audit_lost_records", "Records that could not be written to the audit file.")
        self.history_bytes = gauge("history_bytes", "An upper bound on the memory that history holds.")
        self.history_failing = gauge("history_failing", "1 while the server at --history-url is slow or gone.")
        self.history_unshared = counter("history_unshared_texts", "Texts that were judged without the other replicas.")
        for result in ("success", "failure"):
            self.reloads.labels(result)
        for cause in _DROP_CAUSES:
            self.dropped.labels(cause)

        model = ["model"] if named else []
        self.requests = counter("requests", "Requests answered; 499 is a caller who left.", [*model, "route", "status"])
        self.latency = histogram("request_seconds", "Time to a successful reply.", [*model, "route"], buckets=_SECONDS)
        self.stages = histogram("stage_seconds", "Time in each stage.", [*model, "stage"], buckets=_SECONDS)
        self.batch_rows = histogram("batch_rows", "Rows in a batch.", model, buckets=_ROWS)
        self.tokens = counter("encoded_tokens", "Tokens that the encoder has read.", model)
        self.failures = counter("inference_failures", "Requests on which the model failed.", model)
        self.texts = counter("texts", "Texts classified, by their first label; empty for none.", [*model, "label"])
        self.cached = counter("cached_texts", "Those of the texts that the verdict cache answered.", model)
        self.labels = counter("labels", "Labels given; a text may have several or none.", [*model, "label"])
        self.actions = counter("actions", "Texts by their action.", [*model, "action"])
        self.disagreements = counter(
            "disagreements", "Observed texts whose labels, or whose action, enforcing would change.", [*model, "field"]
        )
        self.trials = counter("trial_texts", "Texts that /explain judged with `record: false`.", model)
        self.early = counter("early_texts", "Texts that left the encoder early.", model)
        self.screen_checks = counter(
            "screen_checks", "Screened verdicts judged again at full depth.", [*model, "result"]
        )
        self.screen_stopped = gauge("screen_stopped", "1 once the screen has missed its bound.", model)
        self.flagged = counter("flagged_texts", "Texts flagged, for whatever reasons.", model)
        self.flags = counter("flags", "Flags by reason; a text may have several.", [*model, "reason"])
        self.abstained = counter("abstained_texts", "Texts marked for review.", model)
        self.purified = counter("purifications", "Texts purified.", [*model, "converged"])
        self.changes = counter("label_changes", "Labels that purification changed.", [*model, "before", "after"])
        self.p_values = histogram("p_value", "P-values, which are uniform on clean traffic.", model, buckets=_P_VALUES)
        self.fpr = gauge("calibrated_fpr", "The share of clean texts that is flagged; 0 with no detector.", model)
        self.info = gauge(
            "bundle_info", "What is being served.", [*model, "name", "fingerprint", "runtime", "device", "precision"]
        )
        self.up = gauge("model_up", "1 while the model's worker lives.", model)
        self.queue_tokens = gauge("queue_tokens", "Tokens that wait for the encoder.", model)
        self.queue_capacity = gauge("queue_capacity_tokens", "Tokens that the queue holds.", model)
        self.cache_bytes = gauge("verdict_cache_bytes", "Memory that the verdict cache holds.", model)
        self.rate = gauge("tokens_per_second", "The measured speed of full batches.", model)
        self.reload_failing = gauge(
            "reload_failing", "1 while the last reload of a part has failed.", [*model, "part", "cause"]
        )

    def series(self, metric: Metric, model: str, *labels: str) -> Metric:
        """The series of a `metric` for a `model`, with these other `labels`."""
        values = (model, *labels) if self.named else labels
        return metric.labels(*values) if values else metric

    def reloaded(self, part: str, model: str, cause: str) -> None:
        """Note the `cause` for which a `part` (config, keys or model) could not be reloaded, or "" if it was."""
        self.reload_failing.remove_by_labels({"part": part} | ({"model": model} if self.named else {}))
        shown = cause[:_LONGEST_CAUSE] if self._private or not cause else "see reload_failed in the log"
        self.series(self.reload_failing, model, part, shown).set(bool(cause))

    def forget(self, model: str) -> None:
        """Drop the gauges of a `model` that is no longer served. Its counters stay, and stand still."""
        queue = self.queue_tokens, self.queue_capacity, self.rate
        for gauge in (self.fpr, self.info, self.up, self.cache_bytes, self.reload_failing, self.screen_stopped, *queue):
            gauge.remove_by_labels({"model": model})


class ModelMetrics:
    """The series of one model."""

    def __init__(self, metrics: Metrics, model: str) -> None:
        self._all, self._model = metrics, model
        self.batch_rows, self.tokens = self._series(metrics.batch_rows), self._series(metrics.tokens)
        self.failures, self._p_values = self._series(metrics.failures), self._series(metrics.p_values)
        for counter in (metrics.flagged, metrics.abstained):
            self._series(counter)
        self.cached, self.trials, self.early = map(self._series, (metrics.cached, metrics.trials, metrics.early))
        self.screen_agreed, self.screen_missed = (
            self._series(metrics.screen_checks, each) for each in ("agreed", "missed")
        )
        for action in Action:
            self._series(metrics.actions, action)
        for field in ("labels", "action"):
            self._series(metrics.disagreements, field)
        for status in _STATUSES:
            for route in _WATCHED_ROUTES:
                self._series(metrics.requests, route, status)

    def stage(self, name: str) -> Histogram:
        return self._series(self._all.stages, name)

    def follow(self, gauge: Gauge, value: Callable[[], float]) -> None:
        self._series(gauge).set_function(value)

    def describe(self, defender: Defender) -> None:
        """Say that `defender` is the version that now answers."""
        metrics, runtime = self._all, defender.runtime
        metrics.info.remove_by_labels({"model": self._model}) if metrics.named else metrics.info.clear()
        backend = runtime.name, runtime.device, runtime.precision
        self._series(metrics.info, defender.name, defender.fingerprint, *backend).set(1)
        self._series(metrics.fpr).set(defender.fpr or 0)
        for label in defender.labels:
            self._series(metrics.texts, label)
            self._series(metrics.labels, label)
        for reason in (*(defender.signals.names if defender.signals else ()), *RULES, PROBING, WAVE):
            self._series(metrics.flags, reason)
        for converged in ("true", "false"):
            self._series(metrics.purified, converged)

    def count(self, verdicts: Sequence[Verdict]) -> None:
        """Count the `verdicts` of a request. Finding a series is slow, so each is raised once."""
        for (metric, *labels), number in collections.Counter(self._events(verdicts)).items():
            self._series(metric, *labels).inc(number)
        for verdict in verdicts:
            if verdict.detection and verdict.detection.p_value is not None:
                self._p_values.observe(verdict.detection.p_value)

    def _events(self, verdicts: Sequence[Verdict]) -> Iterator[tuple[Counter, *tuple[str, ...]]]:
        metrics = self._all
        for verdict in verdicts:
            yield metrics.texts, verdict.label or ""
            for label in verdict.labels:
                yield metrics.labels, label
            if verdict.action:
                yield metrics.actions, verdict.action
            if verdict.would_be and set(verdict.would_be.labels) != set(verdict.labels):
                yield metrics.disagreements, "labels"
            if verdict.would_be and verdict.would_be.action != verdict.action:
                yield metrics.disagreements, "action"
            if not (detection := verdict.detection):
                continue
            if detection.flagged:
                yield (metrics.flagged,)
            if verdict.abstained:
                yield (metrics.abstained,)
            for reason in detection.reasons:
                yield metrics.flags, reason
            if detection.purified:
                yield metrics.purified, str(detection.converged).lower()
                if detection.label_before_purification != verdict.label:
                    yield metrics.changes, detection.label_before_purification or "", verdict.label or ""

    def _series(self, metric: Metric, *labels: str) -> Metric:
        return self._all.series(metric, self._model, *labels)
