"""The workloads and pods that would wait for ever without Podberth."""

from collections.abc import Iterator
from typing import NamedTuple

from podberth_scheduler.dispatch.record import MANAGER
from podberth_scheduler.kube.api import Api, listed
from podberth_scheduler.kube.jobs import BATCH, Job
from podberth_scheduler.kube.objects import Object, Pod, Struct
from podberth_scheduler.kube.resources import JOBS, Resource
from podberth_scheduler.queue.admin import UNPLACED_PODS
from podberth_scheduler.queue.marks import gated, is_queued_job


class _Spec(Struct, frozen=True):
    template: Pod = Pod()
    job_template: Job | None = None
    replicas: int = 1


class _Workload(Object, frozen=True):
    spec: _Spec = _Spec()


_APPS = "/apis/apps/v1"
_WORKLOADS = {
    kind: Resource(f"{kind.lower()}s", _Workload, root)
    for kind, root in {
        "Deployment": _APPS,
        "ReplicaSet": _APPS,
        "StatefulSet": _APPS,
        "DaemonSet": _APPS,
        "ReplicationController": "/api/v1",
        "CronJob": BATCH,
    }.items()
}


class Dependent(NamedTuple):
    name: str
    why: str


def _named(kind: str, item: Object) -> str:
    return f"{kind} {item.metadata.namespace}/{item.metadata.name}"


def _needs(pod: Pod, job: Job | None, scheduler: str) -> Iterator[str]:
    if pod.spec.scheduler_name == scheduler:
        yield f"schedulerName: {scheduler}"
    if gated(pod):
        yield "the queue's scheduling gate"
    if job and job.spec.managed_by == MANAGER:
        yield f"managedBy: {MANAGER}"


def dependents(api: Api, scheduler: str) -> Iterator[Dependent]:
    """A pod that has a node needs no scheduler any more, so an adopted pod may go on running."""
    for kind, resource in _WORKLOADS.items():
        for item in listed(api, resource):
            job = item.spec.job_template
            needs = list(_needs(job.pod if job else item.spec.template, job, scheduler))
            if job and job.spec.suspend and is_queued_job(job):
                needs.append("the queue's label and suspend: true")
            if kind == "ReplicaSet" and item.metadata.owner_references:
                if needs and item.spec.replicas:  # An older revision still makes pods during a roll-out.
                    yield Dependent(_named(kind, item), "still has replicas: let its roll-out finish")
            elif needs:
                yield Dependent(_named(kind, item), f"its template has {' and '.join(needs)}: remove that")
    for job in listed(api, JOBS):
        if not job.finished and (needs := list(_needs(job.pod, job, scheduler))):
            advice = "let it finish, or create it again without that"
            yield Dependent(_named("Job", job), f"has {' and '.join(needs)}, which cannot change: {advice}")
    for pod in listed(api, UNPLACED_PODS):
        if pod.spec.scheduler_name == scheduler:
            yield Dependent(_named("Pod", pod), "has no node yet: let it be placed, or delete it")
