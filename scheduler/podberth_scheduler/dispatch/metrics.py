"""The dispatcher's Prometheus metrics. No label holds a Job's name."""

from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from podberth_scheduler.dispatch.member import Member


class Metrics:
    def __init__(self, registry: CollectorRegistry, members: Collection[Member]) -> None:
        def counter(name: str, meaning: str) -> Counter:
            made = Counter(f"podberth_dispatch_{name}_total", meaning, ["member"], registry=registry)
            for member in members:
                made.labels(member.name)
            return made

        self.sent = counter("sent", "Jobs sent.")
        self.refused = counter("refused", "Jobs that a member did not take.")
        self.redispatched = counter("redispatched", "Jobs sent elsewhere because this member was cut off.")
        self.deleted = counter("deleted", "Copies deleted.")
        self.errors = Counter("podberth_dispatch_job_errors_total", "Failed attempts.", registry=registry)
        self.waiting = Gauge("podberth_dispatch_waiting_jobs", "Jobs with no member yet.", registry=registry)
        self.waits = Histogram(
            "podberth_dispatch_wait_seconds",
            "Time from seeing a Job to sending it.",
            buckets=(1, 5, 15, 60, 300, 1800, 7200),
            registry=registry,
        )
        up = Gauge("podberth_dispatch_member_up", "1 when it can take Jobs.", ["member"], registry=registry)
        for member in members:
            up.labels(member.name).set_function(lambda member=member: member.problem is None)  # type: ignore[misc]
