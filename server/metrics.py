"""What the server tells Prometheus."""

from collections.abc import Callable, Sequence
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from mc2f.models.defender import Defender
from mc2f.models.detection.rules import RULES
from mc2f.models.verdict import Verdict
from mc2f.server.queue import RequestQueue

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60)
_P_VALUES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_STATUSES = ("200", "429", "500", "503", "504")


class Metrics:
    def __init__(self, queue: RequestQueue, is_ready: Callable[[], bool]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(namespace="mc2f", registry=self.registry)
        counter, gauge, histogram = (
            partial(Counter, namespace="mc2f", registry=self.registry),
            partial(Gauge, namespace="mc2f", registry=self.registry),
            partial(Histogram, namespace="mc2f", registry=self.registry),
        )
        self.requests = counter("requests", "Requests answered; 499 is a caller who left.", ["route", "status"])
        self.latency = histogram("request_seconds", "Time to a successful reply.", ["route"], buckets=_SECONDS)
        self._stages = histogram("stage_seconds", "Time in each stage.", ["stage"], buckets=_SECONDS)
        self.batch_rows = histogram("batch_rows", "Rows in a batch.", buckets=[2**power for power in range(11)])
        self.tokens = counter("encoded_tokens", "Tokens that the encoder has read.")
        self.failures = counter("inference_failures", "Requests on which the model failed.")
        self._texts = counter("texts", "Texts classified, by their first label; empty for none.", ["label"])
        self._labels = counter("labels", "Labels given; a text may have several or none.", ["label"])
        self._flagged = counter("flagged_texts", "Texts flagged, for whatever reasons.")
        self._flags = counter("flags", "Flags by reason; a text may have several.", ["reason"])
        self._abstained = counter("abstained_texts", "Texts marked for review.")
        self._purified = counter("purifications", "Texts purified.", ["converged"])
        self._changes = counter("label_changes", "Labels that purification changed.", ["before", "after"])
        self._p_values = histogram("p_value", "P-values, which are uniform on clean traffic.", buckets=_P_VALUES)
        self._fpr = gauge(
            "calibrated_fpr", "The share of clean texts that the bundle is set to flag; 0 with no detector."
        )
        self._info = gauge(
            "bundle_info", "What is being served.", ["name", "fingerprint", "runtime", "device", "precision"]
        )
        gauge("ready", "1 while the server takes requests.").set_function(is_ready)
        gauge("queue_tokens", "Tokens that wait for the encoder.").set_function(lambda: queue.tokens)
        gauge("queue_capacity_tokens", "Tokens that the queue holds.").set_function(lambda: queue.capacity)
        gauge("tokens_per_second", "The measured speed of full batches.").set_function(lambda: queue.rate)
        for status in _STATUSES:  # a series that is born at 1 has no rate, and would hide the first error
            self.requests.labels("/classify", status)

    def stage(self, name: str) -> Histogram:
        return self._stages.labels(name)

    def describe(self, defender: Defender) -> None:
        runtime = defender.runtime
        self._info.labels(defender.name, defender.fingerprint, runtime.name, runtime.device, runtime.precision).set(1)
        self._fpr.set(defender.fpr or 0)
        for label in defender.labels:
            self._texts.labels(label)
            self._labels.labels(label)
        for reason in (*(defender.signals.names if defender.signals else ()), *RULES):
            self._flags.labels(reason)
        for converged in ("true", "false"):
            self._purified.labels(converged)

    def count(self, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            self._texts.labels(verdict.label or "").inc()
            for label in verdict.labels:
                self._labels.labels(label).inc()
            if not (detection := verdict.detection):
                continue
            if detection.p_value is not None:
                self._p_values.observe(detection.p_value)
            if detection.flagged:
                self._flagged.inc()
                self._abstained.inc(verdict.abstained)
            for reason in detection.reasons:
                self._flags.labels(reason).inc()
            if detection.purified:
                self._purified.labels(str(detection.converged).lower()).inc()
                if detection.label_before_purification != verdict.label:
                    self._changes.labels(detection.label_before_purification or "", verdict.label or "").inc()
