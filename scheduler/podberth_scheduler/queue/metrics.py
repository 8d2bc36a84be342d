"""The queue's Prometheus series."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from podberth_scheduler.queue.reasons import MESSAGES

RELEASE_REASONS = ("fits", "overdue", "preemption", "deadline")
_BUCKETS = (1, 10, 60, 300, 1800, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"podberth_queue_{name}_total", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"podberth_queue_{name}", meaning, labels, registry=registry)

        self.waiting = gauge("waiting", "Jobs and pods that are held, by reason.", "reason")
        self.running = gauge("running", "Released jobs that have not finished.")
        self.oldest = gauge("oldest_wait_seconds", "The age of the oldest job that is held.")
        self.releases = counter("releases", "Releases, by reason.", "reason")
        self.requeues = counter("requeues", "Jobs suspended again because not all their pods were placed.")
        self.refusals = counter("refused_writes", "Changes that the API server refused.")
        self.fallbacks = counter("fallbacks", "Choices made without the network, because it failed.")
        self.waits = Histogram(
            "podberth_queue_wait_seconds", "From creation to release.", buckets=_BUCKETS, registry=registry
        )
        for reason in MESSAGES:
            self.waiting.labels(reason)
        for reason in RELEASE_REASONS:
            self.releases.labels(reason)
