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


class _Status(Struct, frozen=True):
    current_revision: str = ""
    update_revision: str = ""


class _Workload(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Revision(Object, frozen=True):
    data: _Workload = _Workload()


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
    old_needs = {
        (each.metadata.namespace, each.metadata.name): list(_needs(each.data.spec.template, None, scheduler))
        for each in listed(api, Resource("controllerrevisions", _Revision, _APPS))
    }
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
                    why = f"has {' and '.join(needs)}, which a roll-back would bring back: delete it"
                    yield Dependent(_named(kind, item), why)
            elif needs:
                yield Dependent(_named(kind, item), f"its template has {' and '.join(needs)}: remove that")
            elif item.status.current_revision != item.status.update_revision and (
                needs := old_needs.get((item.metadata.namespace, item.status.current_revision), [])
            ):
                why = (
                    f"its older revision has {' and '.join(needs)}: lower its partition, and let it roll out"
                )
                yield Dependent(_named(kind, item), why)
    for job in listed(api, JOBS):
        if not job.finished and (needs := list(_needs(job.pod, job, scheduler))):
            advice = "let it finish, or create it again without that"
            yield Dependent(_named("Job", job), f"has {' and '.join(needs)}, which cannot change: {advice}")
    for pod in listed(api, UNPLACED_PODS):
        if pod.spec.scheduler_name == scheduler:
            yield Dependent(_named("Pod", pod), "has no node yet: let it be placed, or delete it")
    yield from _operators(api, scheduler)


def _operators(api: Api, scheduler: str) -> Iterator[Dependent]:
    """A custom resource's template cannot be read, but its pods show what it says."""
    found = {
        f"{pod.controller.kind} {pod.metadata.namespace}/{pod.controller.name}"
        for pod in listed(api, Resource("pods", Pod, fields=f"spec.schedulerName={scheduler}"))
        if pod.controller and pod.controller.kind not in (*_WORKLOADS, "Job")
        if not pod.finished and pod.annotations.adopted is None
    }
    why = f"its pods have schedulerName: {scheduler}: remove that from it, and let it replace them"
    return (Dependent(name, why) for name in sorted(found))
