"""The fields of a Job that the controllers read. Watch them with `Feed(root=BATCH, resource="jobs")`."""

from podberth_scheduler.kube.objects import Labels, Metadata, Object, Pod, Struct, Time

BATCH = "/apis/batch/v1"


def jobs_path(namespace: str) -> str:
    return f"{BATCH}/namespaces/{namespace}/jobs"


class FullMetadata(Metadata, frozen=True):
    """Controllers keep their state in annotations, so they read all of them."""

    annotations: Labels | None = None  # type: ignore[assignment]
    finalizers: tuple[str, ...] | None = None


class JobSpec(Struct, frozen=True):
    template: Pod = Pod()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: int | None = None


class JobCondition(Struct, frozen=True):
    type: str = ""
    status: str = ""


class JobStatus(Struct, frozen=True):
    conditions: tuple[JobCondition, ...] | None = None
    start_time: Time | None = None
    completion_time: Time | None = None
    active: int = 0
    succeeded: int = 0
    failed: int = 0


class Job(Object, frozen=True):
    metadata: FullMetadata = FullMetadata()
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def path(self) -> str:
        return f"{jobs_path(self.metadata.namespace)}/{self.metadata.name}"

    @property
    def finished(self) -> bool:
        return self.has_condition("Complete") or self.has_condition("Failed")

    @property
    def pods_at_once(self) -> int:
        """How many pods it runs together from now on."""
        spec = self.spec
        if spec.completions is None:
            return spec.parallelism
        return max(0, min(spec.parallelism, spec.completions - self.status.succeeded))

    def has_condition(self, kind: str) -> bool:
        return any(c.type == kind and c.status == "True" for c in self.status.conditions or ())

    def annotation(self, key: str) -> str:
        return (self.metadata.annotations or {}).get(key, "")
