"""The worker's probes and Prometheus metrics, as listed in docs/operations.md."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from broadstreet.areas.counters import suppress_counters
from broadstreet.schema.partitions import InputPartition
from broadstreet_models.event_time.watermark import UNSET

_STAGES = ("ingest", "score")
_LIVENESS_TIMEOUT_FACTOR = 6
_MIN_LIVENESS_TIMEOUT_S = 120  # every wait for a server times out sooner
_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)


class Health(Collector):
    """The worker writes the attributes, and the HTTP server reads them, on one event loop."""

    def __init__(self, stall_timeout_s: float) -> None:
        self.not_ready_reason: str | None = "starting"
        self.clock = UNSET
        self.lag: dict[InputPartition, int] = {}
        self.restart_count = self.ready_count = 0
        self._counts: dict[str, int] = {}
        self._post_count: int | None = None
        self._stall_timeout_s = stall_timeout_s
        self._last_post_at = time.monotonic()
        self._progress_times = dict.fromkeys(_STAGES, time.monotonic())
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.latency = Histogram(
            "broadstreet_latency_seconds",
            "From a batch's arrival in Kafka until it has been scored.",
            buckets=_BUCKETS_S,
            registry=self._registry,
        )

    def set_ready(self) -> None:
        """Record that a session has loaded. Stalls are measured from now."""
        self.not_ready_reason = None
        self.ready_count += 1
        self._progress_times = dict.fromkeys(_STAGES, time.monotonic())

    def record_progress(self, stage: str) -> None:
        self._progress_times[stage] = time.monotonic()

    def update_counters(self, counts: dict[str, int], published_sums: dict[str, int]) -> None:
        if counts.get("posts") != self._post_count:
            self._last_post_at = time.monotonic()
        self._post_count = counts.get("posts")
        self._counts = suppress_counters(counts, published_sums, self._counts)

    def check_liveness(self) -> str | None:
        """Return why the process should be restarted, or None. Waiting is never a reason."""
        if self.not_ready_reason:
            return None
        return self._find_stall(
            max(_LIVENESS_TIMEOUT_FACTOR * self._stall_timeout_s, _MIN_LIVENESS_TIMEOUT_S)
        )

    def check_readiness(self) -> str | None:
        """Return why the worker is not processing its partitions, or None."""
        return self.not_ready_reason or self._find_stall(self._stall_timeout_s)

    def render_metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        silent_s = time.monotonic() - self._last_post_at
        yield _create_gauge("ready", "1 while /readyz passes.", self.check_readiness() is None)
        yield _create_gauge(
            "feed_silent_seconds", "Since any worker last accepted a post.", silent_s
        )
        if self.clock != UNSET:
            yield _create_gauge("clock_seconds", "The stream clock, as Unix time.", self.clock)
        yield CounterMetricFamily(
            "broadstreet_restarts", "Sessions restarted after an error.", self.restart_count
        )

        labels = ["topic", "partition"]
        lag = GaugeMetricFamily("broadstreet_lag_records", "Not yet stored.", labels=labels)
        for (topic, index), record_count in sorted(self.lag.items()):
            lag.add_metric([topic, str(index)], record_count)
        records = CounterMetricFamily("broadstreet_records", "By all workers.", labels=["kind"])
        rejects = CounterMetricFamily("broadstreet_rejects", "By all workers.", labels=["reason"])
        for name, count in self._counts.items():
            family = rejects if name.startswith("reject:") else records
            family.add_metric([name.removeprefix("reject:")], count)
        yield from (lag, records, rejects)

    def _find_stall(self, timeout_s: float) -> str | None:
        stage = min(self._progress_times, key=self._progress_times.__getitem__)
        stalled_s = time.monotonic() - self._progress_times[stage]
        if stalled_s <= timeout_s:
            return None
        return f"{stage} has made no progress for {stalled_s:.0f} s"


def _create_gauge(name: str, description: str, value: float) -> Metric:
    return GaugeMetricFamily(f"broadstreet_{name}", description, value)
