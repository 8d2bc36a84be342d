"""`podberth queue status` and `release-all`. They need the API server, and no controller."""

import threading
import time
from dataclasses import replace
from typing import Any

from podberth_model.cluster.price_file import read_prices
from podberth_model.queue.chooser import open_chooser
from podberth_scheduler.kube.admission import Admission
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError, ApiServer
from podberth_scheduler.kube.informer import fill_once
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.resources import PODS, Resource
from podberth_scheduler.queue import writes
from podberth_scheduler.queue.entries import entries_of, room_for, worst_wait
from podberth_scheduler.queue.marks import NODE_LABEL, gated
from podberth_scheduler.queue.node_labels import NodeLabels
from podberth_scheduler.queue.planner import Planner
from podberth_scheduler.queue.reasons import explained, is_ready, waiting_reasons
from podberth_scheduler.queue.settings import Settings
from podberth_scheduler.queue.steering import Steering
from podberth_scheduler.queue.view import QueueView, Snapshot
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.room import gpus_in

UNPLACED_PODS = replace(PODS, fields=f"{PODS.fields},spec.nodeName=")
_ATTEMPTS = 5
_DRY_RUN_SECONDS = 2.0
_NOT_WAITING = {
    "Placing": "It is released, and some of its pods have no node yet.",
    "Paused": "It was suspended after its release, and is its owner's to resume.",
    "NotQueued": "It is not suspended, so it runs outside the queue.",
}


def _look(api: ApiServer, pods: Resource[Pod] = PODS) -> Snapshot:
    view = QueueView(threading.Event())
    stores = {pods if resource == PODS else resource: store for resource, store in view.stores.items()}
    fill_once(api, stores, "the queue")
    return view.snapshot()


def status_rows(settings: Settings) -> list[dict[str, Any]]:
    limits = settings.limits()
    prices = read_prices(settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True)
    snapshot, now = _look(api := ApiServer(settings.kubeconfig)), time.time()
    entries = entries_of(snapshot, Admission(api, refresh_seconds=_DRY_RUN_SECONDS))
    room, waiting = room_for(snapshot, entries), [entry for entry in entries if entry.waiting]
    reasons, starts = waiting_reasons(room, waiting), {}
    if ready := [entry for entry in waiting if is_ready(entry, reasons[entry.uid])]:
        running, worst = [entry for entry in entries if entry.running], worst_wait(snapshot, entries)
        planner = Planner(
            room, ready, running, now=now, ageing=limits.ageing, worst_wait=worst, prices=prices
        )
        starts = planner.forecast(open_chooser(settings.model))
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
                "starts_in_seconds": round(starts[entry.uid] - now) if entry.uid in starts else None,
                "why": explained(entry, state) if entry.uid in reasons else _NOT_WAITING.get(state, ""),
            }
        )
    return rows


def release_everything(api: ApiServer) -> tuple[list[str], dict[str, str]]:
    """Return the names of those released, and why any other could not be."""
    writer, released = Writer(api), []
    failed: dict[str, str] = {}
    for _ in range(_ATTEMPTS):
        failed, again = {}, False
        for entry in entries_of(snapshot := _look(api, UNPLACED_PODS)):  # A gated pod has no node.
            try:
                if entry.waiting:
                    writes.release(writer, entry, Steering(), reason="command", now=time.time())
                    released.append(f"{entry.kind} {entry.name}")
                if entry.kind == "Job":
                    for pod in filter(gated, entry.pods):
                        writes.ungate(writer, pod)
            except ApiError as error:
                if error.status != NOT_FOUND:
                    failed[f"{entry.kind} {entry.name}"] = error.cause
                    again |= error.status == CONFLICT
        if not again:
            break
    try:
        NodeLabels(writer).keep_only((), snapshot.nodes)
    except ApiError as error:
        failed[f"the nodes labelled {NODE_LABEL}"] = error.cause
    return released, failed
