"""The queue's Prometheus series."""

from podberth_scheduler.queue.reasons import MESSAGES
from podberth_scheduler.runtime.metrics import Metrics

RELEASE_REASONS = ("fits", "overdue", "preemption", "deadline", "unfit", "trial")
_BUCKETS = (1, 10, 60, 300, 1800, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400)


class QueueMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self.waiting = metrics.gauge("waiting", "Jobs and pods that are held, by reason.", reason=MESSAGES)
        self.running = metrics.gauge("running", "Released jobs that have not finished.")
        self.oldest = metrics.gauge("oldest_wait_seconds", "The age of the oldest job that is held.")
        self.releases = metrics.counter("releases", "Releases, by reason.", reason=RELEASE_REASONS)
        self.requeues = metrics.counter("requeues", "Jobs suspended again, because a pod found no node.")
        self.refusals = metrics.counter("refused_writes", "Changes that the API server refused.")
        self.fallbacks = metrics.counter("fallbacks", "Choices made without the network, because it failed.")
        self.waits = metrics.histogram("wait_seconds", "Time from creation to release.", _BUCKETS)
