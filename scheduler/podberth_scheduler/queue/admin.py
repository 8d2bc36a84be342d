"""`podberth queue status` and `release-all`. They need the API server, and no controller."""

import threading
import time
from pathlib import Path
from typing import Any

from podberth_scheduler.kube.admission import Admission
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError, ApiServer
from podberth_scheduler.kube.informer import fill_once
from podberth_scheduler.queue import writes
from podberth_scheduler.queue.entries import entries_of, room_for
from podberth_scheduler.queue.marks import gated
from podberth_scheduler.queue.reasons import waiting_reasons
from podberth_scheduler.queue.view import QueueView, Snapshot
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.room import gpus_in

_ATTEMPTS = 5


def _look(api: ApiServer) -> Snapshot:
    view = QueueView(threading.Event())
    fill_once(api, view.stores, "the queue")
    return view.snapshot()


def status_rows(kubeconfig: Path | None) -> list[dict[str, Any]]:
    snapshot, now = _look(api := ApiServer(kubeconfig)), time.time()
    entries = entries_of(snapshot, Admission(api))
    reasons = waiting_reasons(room_for(snapshot, entries), [entry for entry in entries if entry.waiting])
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
                "gpus": round(gpus_in(entry.needs.requests) * entry.count),
                "card": entry.record.card if entry.running else "",
                "estimate_seconds": round(entry.estimate.get(entry.record.card, entry.estimate[""])),
                "waited_seconds": round(max(until - entry.submitted, 0)),
            }
        )
    return rows


def release_everything(kubeconfig: Path | None) -> tuple[list[str], dict[str, str]]:
    """Return the names of those released, and why any other could not be."""
    writer, released = Writer(api := ApiServer(kubeconfig)), []
    failed: dict[str, str] = {}
    for _ in range(_ATTEMPTS):
        failed, again = {}, False
        for entry in entries_of(_look(api)):
            try:
                if entry.waiting:
                    writes.release(writer, entry, writes.Steering(), reason="command", now=time.time())
                    released.append(f"{entry.kind} {entry.name}")
                for pod in entry.pods if entry.kind == "Job" else ():
                    if gated(pod):
                        writes.ungate(writer, pod)
            except ApiError as error:
                if error.status != NOT_FOUND:
                    failed[f"{entry.kind} {entry.name}"] = error.cause
                    again |= error.status == CONFLICT
        if not again:
            break
    return released, failed
