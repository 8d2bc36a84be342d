"""`podberth queue status` and `release-all`. They need the API server, and no controller."""

import contextlib
import time
from typing import Any, TypeVar

import msgspec

from podberth_scheduler.kube.api import ApiError, ApiServer, Query, pages
from podberth_scheduler.kube.jobs import BATCH
from podberth_scheduler.kube.objects import DECODE_ERRORS
from podberth_scheduler.kube.quantities import QuantityError
from podberth_scheduler.queue import writes
from podberth_scheduler.queue.entries import Seen, entries_of
from podberth_scheduler.queue.layout import Layout, gpus_in
from podberth_scheduler.queue.objects import QUEUE, SCHEDULING, UNFINISHED, Job, Node, Pod, PriorityClass
from podberth_scheduler.queue.reasons import waiting_reasons
from podberth_scheduler.queue.watch import readable
from podberth_scheduler.runtime.writes import CONFLICT, NOT_FOUND, Writer

_Item = TypeVar("_Item", Job, Pod, Node, PriorityClass)
_ATTEMPTS = 5


def _listed(api: ApiServer, path: str, kind: type[_Item], query: Query) -> list[_Item]:
    items = []
    for page in pages(api, path, query):
        for raw in page.items or ():
            with contextlib.suppress(*DECODE_ERRORS, QuantityError):
                item = msgspec.json.decode(raw, type=kind)
                if isinstance(item, PriorityClass) or readable(item):
                    items.append(item)
    return items


def _look(api: ApiServer) -> Seen:
    return Seen(
        _listed(api, "/api/v1/nodes", Node, {}),
        _listed(api, "/api/v1/pods", Pod, UNFINISHED),
        _listed(api, f"{BATCH}/jobs", Job, {"labelSelector": QUEUE}),
        _listed(api, f"{SCHEDULING}/priorityclasses", PriorityClass, {}),
    )


def status_rows(api: ApiServer) -> list[dict[str, Any]]:
    seen, now = _look(api), time.time()
    entries = entries_of(seen)
    reasons = waiting_reasons(Layout(seen, entries), [entry for entry in entries if entry.waiting])
    rows = []
    for entry in entries:
        state = "Placing" if entry.unbound else "Running"
        if not entry.running:
            state = reasons.get(entry.uid) or ("Paused" if entry.held else "NotQueued")
        until = entry.record.released or (now if entry.held else entry.submitted)
        rows.append(
            {
                "name": entry.name,
                "kind": entry.kind,
                "state": state,
                "priority": entry.priority,
                "pods": entry.count,
                "gpus": round(gpus_in(entry.shape.requests) * entry.count),
                "card": entry.record.card if entry.running else "",
                "estimate_seconds": round(entry.estimate.get(entry.record.card, entry.estimate[""])),
                "waited_seconds": round(max(until - entry.submitted, 0)),
            }
        )
    return rows


def release_everything(api: ApiServer) -> tuple[list[str], dict[str, str]]:
    """Return the names of those released, and why any other could not be."""
    writer, released = Writer(api), []
    failed: dict[str, str] = {}
    for _ in range(_ATTEMPTS):
        failed, again = {}, False
        for entry in entries_of(_look(api)):
            try:
                if entry.waiting:
                    writes.release(
                        writer, entry, writes.Steering(), reason="command", now=time.time(), settled=True
                    )
                    released.append(f"{entry.kind} {entry.name}")
                for pod in entry.pods if entry.kind == "Job" else ():
                    if pod.gated:
                        writes.ungate(writer, pod)
            except ApiError as error:
                if error.status != NOT_FOUND:
                    failed[f"{entry.kind} {entry.name}"] = error.said or str(error)
                    again |= error.status == CONFLICT
        if not again:
            break
    return released, failed
