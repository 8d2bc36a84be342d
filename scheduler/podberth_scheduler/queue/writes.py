"""The queue's changes to Jobs and pods. Each is refused if the object changed since it was read."""

import msgspec
from msgspec.structs import replace

from podberth_scheduler.kube.api import CONFLICT, ApiError
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import PREFERRED, QUEUE_RECORD, REQUIRED, Json, Pod
from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.queue.marks import QUEUE, Record
from podberth_scheduler.queue.steering import Steering, node_affinity
from podberth_scheduler.runtime.writes import Writer

FORCED = ("deadline", "unfit", "command")  # The reasons for releasing a job that need not fit.


def _noting(record: Record) -> Json:
    return {"metadata": {"annotations": {QUEUE_RECORD: msgspec.json.encode(record).decode()}}}


def _ungated(pod: Pod) -> Json:
    gates = pod.spec.scheduling_gates or ()
    return {"schedulingGates": [{"name": gate.name} for gate in gates if gate.name != QUEUE]}


def release(writer: Writer, entry: Entry, steering: Steering, *, reason: str, now: float) -> Json:
    item, version = entry.item, entry.item.metadata.resource_version
    # One that need not fit is never suspended again: its pending pods are what makes an autoscaler add nodes.
    record = replace(
        entry.record,
        released=round(now, 3),
        reason=reason,
        card=steering.card,
        settled=reason in FORCED,
        avoids=tuple(node.uid for node in (*steering.barred.nodes, *steering.dearer.nodes)),
    )
    pod_spec: Json = {}
    if steering.barred.expressions or steering.dearer.expressions or record.steered:
        stored = writer.read(item.path)
        if stored is None or stored["metadata"]["resourceVersion"] != version:
            raise ApiError(f"{item.path} has changed", status=CONFLICT)
        spec = stored["spec"].get("template", stored)["spec"]
        present = {REQUIRED: None, PREFERRED: None} | spec.get("affinity", {}).get("nodeAffinity", {})
        own = record.own_of(present)
        wanted = node_affinity(own, steering)
        by_price = wanted[PREFERRED] != own.get(PREFERRED)
        record = replace(record, steered=True, own_affinity=own[REQUIRED], by_price=by_price)
        if wanted != present:
            pod_spec = {"affinity": {"nodeAffinity": wanted}}
            if isinstance(item, Job) and item.status.start_time:
                # Only a Job that has never started may change its affinity.
                cleared = writer.patch_status(item.path, {"startTime": None}, version=version)
                version = cleared["metadata"]["resourceVersion"]
    changes = (
        {"suspend": False, "template": {"spec": pod_spec}}
        if isinstance(item, Job)
        else pod_spec | _ungated(item)
    )
    return writer.patch(item.path, _noting(record) | {"spec": changes}, version=version)


def requeue(writer: Writer, entry: Entry, *, now: float) -> Json:
    record = replace(entry.record, released=0.0, requeues=entry.record.requeues + 1, requeued=round(now, 3))
    changes = _noting(record) | {"spec": {"suspend": True}}
    return writer.patch(entry.item.path, changes, version=entry.item.metadata.resource_version)


def settle(writer: Writer, entry: Entry) -> Json:
    changes = _noting(replace(entry.record, settled=True))
    return writer.patch(entry.item.path, changes, version=entry.item.metadata.resource_version)


def ungate(writer: Writer, pod: Pod) -> Json:
    return writer.patch(pod.path, {"spec": _ungated(pod)}, version=pod.metadata.resource_version)
