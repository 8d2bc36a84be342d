"""The queue's changes to Jobs and pods. Each is refused if the object changed since it was read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podberth_scheduler.kube.api import CONFLICT, ApiError
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import QUEUE_RECORD, REQUIRED, Json, Pod
from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.queue.marks import QUEUE, Record
from podberth_scheduler.runtime.writes import Writer


class Steering(NamedTuple):
    card: str = ""
    labels: Mapping[str, str | None] = {}  # that its nodes must have; None for one that they must lack
    avoid: Sequence[str] = ()  # nodes kept for another job


def _narrowed(required: Json | None, steering: Steering) -> Json | None:
    """Terms are alternatives, so each one gets the added conditions."""
    added: dict[str, list[Json]] = {
        "matchExpressions": [
            {"key": key, "operator": "DoesNotExist"}
            if value is None
            else {"key": key, "operator": "In", "values": [value]}
            for key, value in steering.labels.items()
        ],
        "matchFields": [
            {"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in steering.avoid
        ],
    }
    if not any(added.values()):
        return required
    terms = (required or {}).get("nodeSelectorTerms") or [{}]
    return {
        "nodeSelectorTerms": [
            term | {kind: [*(term.get(kind) or ()), *more] for kind, more in added.items() if more}
            for term in terms
        ]
    }


def _noting(record: Record) -> Json:
    return {"metadata": {"annotations": {QUEUE_RECORD: msgspec.json.encode(record).decode()}}}


def _ungated(pod: Pod) -> Json:
    gates = pod.spec.scheduling_gates or ()
    return {"schedulingGates": [{"name": gate.name} for gate in gates if gate.name != QUEUE]}


def release(writer: Writer, entry: Entry, steering: Steering, *, reason: str, now: float) -> Json:
    item, version = entry.item, entry.item.metadata.resource_version
    # One that need not fit is never suspended again: its pending pods are what makes an autoscaler add nodes.
    settled = reason in ("deadline", "command")
    record = replace(entry.record, released=round(now, 3), reason=reason, card=steering.card, settled=settled)
    pod_spec: Json = {}
    if steering.labels or steering.avoid or record.steered:
        stored = writer.read(item.path)
        if stored is None or stored["metadata"]["resourceVersion"] != version:
            raise ApiError(f"{item.path} has changed", status=CONFLICT)
        spec = stored["spec"].get("template", stored)["spec"]
        present = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
        own = record.own_affinity if record.steered else present
        record = replace(record, steered=True, own_affinity=own)
        if (wanted := _narrowed(own, steering)) != present:
            pod_spec = {"affinity": {"nodeAffinity": {REQUIRED: wanted}}}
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
