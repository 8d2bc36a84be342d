"""The dispatcher's Prometheus series."""

from collections.abc import Collection

from podberth_scheduler.runtime.metrics import Metrics


class DispatchMetrics:
    def __init__(self, metrics: Metrics, members: Collection[str]) -> None:
        counter, buckets = metrics.counter, (1, 5, 15, 60, 300, 1800, 7200)
        self.sent = counter("sent", "Jobs sent.", member=members)
        self.refused = counter("refused", "Jobs that a member did not take.", member=members)
        self.redispatched = counter(
            "redispatched", "Jobs sent elsewhere when it was cut off.", member=members
        )
        self.deleted = counter("deleted", "Copies deleted.", member=members)
        self.errors = counter("job_errors", "Failed attempts.")
        self.waiting = metrics.gauge("waiting_jobs", "Jobs with no member yet.")
        self.waits = metrics.histogram("wait_seconds", "How long a Job waited to be sent.", buckets)
        self.up = metrics.gauge("member_up", "1 when the member can take Jobs.", member=members)
