"""What the server tells Prometheus."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from mc2f.models.defender import Defender
from mc2f.models.detection.rules import RULES
from mc2f.models.verdict import Verdict

Metric = TypeVar("Metric", Counter, Gauge, Histogram)

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60)
_ROWS = tuple(2**power for power in range(11))
_P_VALUES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_STATUSES = ("200", "429", "500", "503", "504")
_DROP_CAUSES = ("bad_http", "large_headers", "slow_headers", "too_many", "unread_reply")
_LONGEST_CAUSE = 300


class Metrics:
    """With `named` models, as a config file gives, each series about a model has the label `model`.

    A series that is born at 1 has no rate and would hide the first event, so those that alerts read start at 0.
    """

    def __init__(self, *, named: bool) -> None:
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
        for result in ("success", "failure"):
            self.reloads.labels(result)
        for cause in _DROP_CAUSES:
            self.dropped.labels(cause)

        self.named = named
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
        self.series(self.reload_failing, model, part, cause[:_LONGEST_CAUSE]).set(bool(cause))

    def forget(self, model: str) -> None:
        """Drop the gauges of a `model` that is no longer served. Its counters stay, and stand still."""
        queue = self.queue_tokens, self.queue_capacity, self.rate
        for gauge in (self.fpr, self.info, self.up, self.cache_bytes, self.reload_failing, *queue):
            gauge.remove_by_labels({"model": model})


class ModelMetrics:
    """The series of one model."""

    def __init__(self, metrics: Metrics, model: str) -> None:
        self._all, self._model = metrics, model
        self.batch_rows, self.tokens = self._series(metrics.batch_rows), self._series(metrics.tokens)
        self.failures, self._p_values = self._series(metrics.failures), self._series(metrics.p_values)
        self._flagged, self._abstained = self._series(metrics.flagged), self._series(metrics.abstained)
        self.cached = self._series(metrics.cached)
        for status in _STATUSES:
            for route in ("/classify", "/v1/moderations"):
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
        for reason in (*(defender.signals.names if defender.signals else ()), *RULES):
            self._series(metrics.flags, reason)
        for converged in ("true", "false"):
            self._series(metrics.purified, converged)

    def count(self, verdicts: Sequence[Verdict]) -> None:
        metrics = self._all
        for verdict in verdicts:
            self._series(metrics.texts, verdict.label or "").inc()
            for label in verdict.labels:
                self._series(metrics.labels, label).inc()
            if not (detection := verdict.detection):
                continue
            if detection.p_value is not None:
                self._p_values.observe(detection.p_value)
            if detection.flagged:
                self._flagged.inc()
                self._abstained.inc(verdict.abstained)
            for reason in detection.reasons:
                self._series(metrics.flags, reason).inc()
            if detection.purified:
                self._series(metrics.purified, str(detection.converged).lower()).inc()
                if detection.label_before_purification != verdict.label:
                    self._series(metrics.changes, detection.label_before_purification or "", verdict.label or "").inc()

    def _series(self, metric: Metric, *labels: str) -> Metric:
        return self._all.series(metric, self._model, *labels)
