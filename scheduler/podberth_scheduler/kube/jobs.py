"""The fields of a Job that the controllers read."""

import re

import msgspec
from msgspec import field

from podberth_scheduler.kube.objects import Json, Object, Pod, Struct, Time
from podberth_scheduler.kube.requests import pod_requests

BATCH = "/apis/batch/v1"


def jobs_path(namespace: str) -> str:
    return f"{BATCH}/namespaces/{namespace}/jobs"


def index_ranges(text: str | None, *, below: int) -> list[range]:
    """Read a list of indexes such as `1,3-5`."""
    found = re.findall(r"(\d{1,10})(?:-(\d{1,10}))?", text or "")
    return list(
        filter(None, (range(int(first), min(int(last or first) + 1, below)) for first, last in found))
    )


class JobSpec(Struct, frozen=True):
    template: Json = field(default_factory=dict)  # Whole, because admission may read any of it.
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: int | None = None


class JobCondition(Struct, frozen=True, omit_defaults=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_probe_time: str | None = None
    last_transition_time: str | None = None


class JobStatus(Struct, frozen=True):
    """The dispatcher mirrors all of it."""

    conditions: tuple[JobCondition, ...] | None = None
    start_time: Time | None = None
    completion_time: Time | None = None
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    ready: int | None = None
    terminating: int | None = None
    completed_indexes: str | None = None
    failed_indexes: str | None = None


class Job(Object, frozen=True):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = JobStatus()

    @property
    def path(self) -> str:
        return f"{jobs_path(self.metadata.namespace)}/{self.metadata.name}"

    @property
    def pod(self) -> Pod:
        """The template. `Admission` tells what the API server makes of it."""
        return msgspec.convert(self.spec.template, Pod)

    @property
    def finished(self) -> bool:
        return self.has_condition("Complete") or self.has_condition("Failed")

    @property
    def decided(self) -> bool:
        """Whether its result is known, though pods may still be ending."""
        return (
            self.finished or self.has_condition("SuccessCriteriaMet") or self.has_condition("FailureTarget")
        )

    @property
    def indexed(self) -> bool:
        return self.spec.completion_mode == "Indexed"

    @property
    def pods_at_once(self) -> int:
        """How many pods it runs together from now on."""
        spec, status = self.spec, self.status
        if self.decided or (spec.completions is None and status.succeeded):  # It makes no more pods.
            return status.active
        if spec.completions is None:
            return spec.parallelism
        done = status.succeeded
        if self.indexed:  # The status may still count indexes that the Job has been shrunk past.
            ended = (status.completed_indexes, status.failed_indexes)
            done = sum(len(each) for text in ended for each in index_ranges(text, below=spec.completions))
        return max(0, min(spec.parallelism, spec.completions - done))

    def has_condition(self, kind: str) -> bool:
        return any(c.type == kind and c.status == "True" for c in self.status.conditions or ())


def readable(job: Job) -> bool:
    """Raise on a template that cannot be read, so that the informer leaves out that one Job."""
    pod_requests(job.pod)
    return True
