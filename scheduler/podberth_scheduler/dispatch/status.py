"""`podberth dispatch status`, which reads the hub alone."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from rich.console import Console
from rich.table import Column, Table

from podberth_model.errors import InputError
from podberth_scheduler.dispatch.jobs import Job, Unreadable
from podberth_scheduler.kube.api import Api, ApiError, Query, pages
from podberth_scheduler.kube.jobs import BATCH
from podberth_scheduler.kube.objects import Object, Owner

T = TypeVar("T")


class _Event(Object, frozen=True):
    involved_object: Owner = Owner()
    last_timestamp: str | None = None
    message: str = ""


def print_status(api: Api, *, namespace: str | None, finished: bool) -> None:
    scope = f"/namespaces/{namespace}" if namespace else ""
    try:
        jobs = [job for job in _listed(api, f"{BATCH}{scope}/jobs", {}, Job) if job.managed]
        events = list(
            _listed(api, f"/api/v1{scope}/events", {"fieldSelector": "source=podberth-dispatch"}, _Event)
        )
    except ApiError as error:
        raise InputError(f"cannot read the hub: {error.said or error}") from error
    events.sort(key=lambda event: (event.last_timestamp or "", event.metadata.name))
    latest = {event.involved_object.uid: event.message for event in events}
    headings = ("JOB", "MEMBER", "STATE", "LAST EVENT")
    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    counts: Counter[tuple[str, str]] = Counter()
    for job in jobs:
        member, state = _place(job)
        counts[member, state] += 1
        if finished or not job.finished:
            said = "".join(filter(str.isprintable, latest.get(job.metadata.uid, "")))
            table.add_row(f"{job.metadata.namespace}/{job.metadata.name}", member, state, said)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 2000
    if table.rows:
        console.print(table)
    parts = (
        f"{count} {state}" + (f" in {member}" if member else "")
        for (member, state), count in sorted(counts.items())
    )
    console.print(", ".join(parts) or "No Job is managed by the dispatcher.")


def _place(job: Job) -> tuple[str, str]:
    try:
        record = job.record()
    except Unreadable:
        return "", "unreadable"
    if job.finished:
        state = "complete" if job.has_condition("Complete") else "failed"
    elif job.spec.suspend:
        state = "suspended"
    else:
        state = "sent" if record and record.copy else "waiting"
    return "".join(filter(str.isprintable, record.member)) if record else "", state


def _listed(api: Api, path: str, query: Query, kind: type[T]) -> Iterator[T]:
    for page in pages(api, path, query):
        for raw in page.items or ():
            yield msgspec.json.decode(raw, type=kind)
