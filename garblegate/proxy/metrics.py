"""Prometheus metrics. Every label comes from the settings or from a fixed set, never from a request."""

from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from garblegate.backends.backend import Backend
from garblegate.exchange.outcome import RESULTS, Outcome
from garblegate.transports.jobs import JobPool

SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
OF_A_BACKEND: list[tuple[type[GaugeMetricFamily | CounterMetricFamily], str, str, Callable[[Backend], float]]] = [
    (GaugeMetricFamily, "backend_up", "Whether it answers.", lambda backend: backend.condition.state == "up"),
    (GaugeMetricFamily, "models_out_of_rotation", "Models that it is not trusted with.", Backend.count_out),
    (GaugeMetricFamily, "models_drifted", "Models whose probabilities have moved.", Backend.count_drifted),
    (CounterMetricFamily, "drifts", "Times that a model was found to have drifted.", lambda backend: backend.drifts),
]


class _BackendMetrics(Collector):
    """These are read off the back ends when they are asked for."""

    def __init__(self, backends: Sequence[Backend]) -> None:
        self.backends = backends

    def collect(self) -> Iterator[Metric]:
        for kind, name, about, read in OF_A_BACKEND:
            family = kind(f"garblegate_{name}", about, labels=["backend"])
            for backend in self.backends:
                family.add_metric([backend.name], read(backend))
            yield family


class Metrics:
    def __init__(self, backends: Sequence[Backend], jobs: JobPool) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"garblegate_{name}", about, labels, registry=registry)

        def histogram(name: str, about: str) -> Histogram:
            return Histogram(f"garblegate_{name}", about, buckets=SECONDS, registry=registry)

        requests = counter("requests", "Guarded requests, by what became of them.", "outcome")
        self._requests = {result: requests.labels(result) for result in RESULTS}
        self._cuts = counter("cuts", "Garbage found, and cut unless only observing.", "detector", "backend", "mode")
        self._healings = counter("healings", "Tries at healing, and what became of the request.", "action", "outcome")
        self._warnings = counter("warnings", "Defects and blemishes in answers that were served.", "code", "backend")
        self._retries = counter("defect_retries", "Answers that were given up for a defect.", "code", "backend")
        self._rewound = counter("rewound_characters", "Characters that healing threw away.")
        self._wasted = counter("wasted_tokens", "Tokens generated and thrown away.")
        self._plugin_errors = counter("plugin_errors", "Exceptions raised by plugins.", "plugin")
        self._hold = histogram("hold_seconds", "The longest that any text of a stream was held.")
        self._first_token = histogram("first_token_delay_seconds", "From the first token received to the first shown.")
        jobs.on_skip = counter("reference_skips", "Scoring jobs skipped because the model was behind or absent.").inc
        backlog = Gauge("garblegate_reference_backlog", "Scoring jobs running or waiting.", registry=registry)
        backlog.set_function(lambda: jobs.backlog)
        self._backends = _BackendMetrics(backends)
        registry.register(self._backends)

    def follow(self, backends: Sequence[Backend]) -> None:
        self._backends.backends = backends

    def record(self, outcome: Outcome) -> None:
        self._requests[outcome.result].inc()
        if outcome.wasted_tokens:
            self._wasted.inc(outcome.wasted_tokens)
        for attempt in outcome.attempts:
            if attempt.verdict:
                self._cuts.labels(attempt.verdict.detector, attempt.backend, outcome.mode).inc()
            elif attempt.defect:
                self._retries.labels(attempt.defect.code, attempt.backend).inc()
        for flaw in outcome.warnings:
            self._warnings.labels(flaw.code, outcome.attempts[-1].backend).inc()
        for healing in outcome.healings:
            self._healings.labels(healing.action, outcome.result).inc()
            self._rewound.inc(healing.rewound)
        for plugin in outcome.plugin_errors:
            self._plugin_errors.labels(plugin).inc()
        if outcome.first_token_delay is not None:
            self._first_token.observe(outcome.first_token_delay)
            self._hold.observe(outcome.longest_hold)

    def render(self) -> bytes:
        return generate_latest(self._registry)
