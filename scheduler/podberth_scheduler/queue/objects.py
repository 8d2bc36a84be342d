"""The fields that the queue reads beyond those of the extender, and the record that it keeps on an object."""

from typing import Any, Literal

import msgspec

from podberth_scheduler.kube import jobs
from podberth_scheduler.kube import objects as kube
from podberth_scheduler.kube.objects import DECODE_ERRORS, Struct

QUEUE = "podberth.io/queue"  # a Job's label, and a pod's scheduling gate
GROUP, DURATION, RECORD = "podberth.io/group", "podberth.io/duration", "podberth.io/queue-record"
SCHEDULING = "/apis/scheduling.k8s.io/v1"
UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


class Gate(Struct, frozen=True):
    name: str = ""


class PodSpec(jobs.TemplateSpec, frozen=True):
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduling_gates: tuple[Gate, ...] | None = None


class Annotations(kube.Annotations, frozen=True):
    duration: str | None = msgspec.field(default=None, name=DURATION)
    record: str | None = msgspec.field(default=None, name=RECORD)


class Metadata(kube.Metadata, frozen=True):
    annotations: Annotations | None = None


class Pod(jobs.Template, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.metadata.namespace}/pods/{self.metadata.name}"

    @property
    def gated(self) -> bool:
        return Gate(QUEUE) in (self.spec.scheduling_gates or ())

    def annotation(self, key: str) -> str:
        notes = self.metadata.annotations or Annotations()
        return {DURATION: notes.duration, RECORD: notes.record}[key] or ""


class JobSpec(jobs.JobSpec, frozen=True):
    template: Pod = Pod()


class Job(jobs.Job, frozen=True):
    spec: JobSpec = JobSpec()


class NodeSpec(kube.NodeSpec, frozen=True):
    unschedulable: bool = False


class Node(kube.Node, frozen=True):
    spec: NodeSpec = NodeSpec()


class PriorityClass(kube.Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Record(Struct, frozen=True, omit_defaults=True):
    """All that must survive a restart. It is written by the same call that releases or suspends."""

    version: Literal[1]
    uid: str  # a copy of a manifest carries the annotation too, and is a new job
    released: float = 0.0  # a Unix time; 0 while it waits
    reason: str = ""
    card: str = ""
    settled: bool = False  # it is never suspended again
    requeues: int = 0
    requeued: float = 0.0
    steered: bool = False
    own_affinity: dict[str, Any] | None = None  # the required node affinity before it was steered


def record_of(item: Job | Pod) -> Record:
    try:
        record = msgspec.json.decode(item.annotation(RECORD), type=Record)
        msgspec.convert(record.own_affinity or {}, kube.NodeTerms)
        if record.uid == item.metadata.uid:
            return record
    except DECODE_ERRORS:
        pass
    return Record(1, item.metadata.uid)


def is_queued_job(job: Job) -> bool:
    ours = job.spec.managed_by in ("", "kubernetes.io/job-controller")
    return ours and QUEUE in (job.metadata.labels or {}) and not _belongs_to_kueue(job)


def is_queued_pod(pod: Pod) -> bool:
    return (pod.gated or bool(pod.annotation(RECORD))) and not _belongs_to_kueue(pod)


def _belongs_to_kueue(item: Job | Pod) -> bool:
    gates = [gate.name for gate in item.spec.scheduling_gates or ()] if isinstance(item, Pod) else []
    return any(name.startswith("kueue.x-k8s.io/") for name in (*(item.metadata.labels or {}), *gates))
