"""The fields of a Job that the controllers read. Watch them with `Feed(root=BATCH, resource="jobs")`."""

from msgspec.structs import force_setattr

from podberth_scheduler.kube.objects import (
    Container,
    Labels,
    Metadata,
    Object,
    Pod,
    PodSpec,
    Requirements,
    ResourceList,
    Struct,
    Time,
)

BATCH = "/apis/batch/v1"


def jobs_path(namespace: str) -> str:
    return f"{BATCH}/namespaces/{namespace}/jobs"


class FullMetadata(Metadata, frozen=True):
    """Controllers keep their state in annotations, so they read all of them."""

    annotations: Labels | None = None  # type: ignore[assignment]
    finalizers: tuple[str, ...] | None = None


class _Requirements(Requirements, frozen=True):
    limits: ResourceList | None = None

    def __post_init__(self) -> None:
        # The API server copies limits to missing requests in a pod, but not in a template.
        force_setattr(self, "requests", (self.limits or {}) | (self.requests or {}))


class _Container(Container, frozen=True):
    resources: _Requirements | None = None


class TemplateSpec(PodSpec, frozen=True):
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] | None = None


class Template(Pod, frozen=True):
    """It requests what its pods will: a limit with no request, as is usual for GPUs, counts as one."""

    spec: TemplateSpec = TemplateSpec()


class JobSpec(Struct, frozen=True):
    template: Template = Template()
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
