"""`podberth dispatch status`, which reads the hub alone."""

from collections import Counter
from dataclasses import replace

from podberth_model.commands import print_columns, printable
from podberth_model.errors import InputError
from podberth_scheduler.dispatch.record import MANAGER, Unreadable, record_of
from podberth_scheduler.kube.api import Api, ApiError, listed
from podberth_scheduler.kube.jobs import BATCH, Job
from podberth_scheduler.kube.objects import Object, Owner
from podberth_scheduler.kube.resources import JOBS, Resource


class _Event(Object, frozen=True):
    involved_object: Owner = Owner()
    last_timestamp: str | None = None
    message: str = ""


def print_status(api: Api, *, namespace: str | None, finished: bool) -> None:
    scope = f"/namespaces/{namespace}" if namespace else ""
    try:
        jobs = [
            job for job in listed(api, replace(JOBS, root=BATCH + scope)) if job.spec.managed_by == MANAGER
        ]
        events = list(listed(api, Resource("events", _Event, f"/api/v1{scope}", "source=podberth-dispatch")))
    except ApiError as error:
        raise InputError(f"cannot read the hub: {error.cause}") from error
    events.sort(key=lambda event: (event.last_timestamp or "", event.metadata.name))
    latest = {event.involved_object.uid: event.message for event in events}
    rows = [
        (f"{job.metadata.namespace}/{job.metadata.name}", *_place(job), latest.get(job.metadata.uid, ""))
        for job in jobs
        if finished or not job.finished
    ]
    if rows:
        print_columns(("JOB", "MEMBER", "STATE", "LAST EVENT"), rows)
    parts = (
        f"{count} {state}" + (f" in {member}" if member else "")
        for (member, state), count in sorted(Counter(map(_place, jobs)).items())
    )
    print(printable(", ".join(parts)) or "No Job is managed by the dispatcher.")


def _place(job: Job) -> tuple[str, str]:
    try:
        record = record_of(job)
    except Unreadable:
        return "", "unreadable"
    if job.finished:
        state = "complete" if job.has_condition("Complete") else "failed"
    elif job.spec.suspend:
        state = "suspended"
    else:
        state = "sent" if record and record.copy else "waiting"
    return record.member if record else "", state
