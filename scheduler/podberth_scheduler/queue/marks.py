"""The labels and gates that put a Job or a pod in the queue, and the record that the queue keeps on it."""

from contextlib import suppress
from typing import Any, Literal

import msgspec

from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import (
    DECODE_ERRORS,
    PREFERRED,
    REQUIRED,
    Gate,
    Json,
    NodeTerms,
    Pod,
    Struct,
)

QUEUE = "podberth.io/queue"  # a Job's label, and a pod's scheduling gate
GROUP = "podberth.io/group"
NODE_LABEL = "podberth.io/avoided"  # Its value is the node's UID.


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
    by_price: bool = False  # its preferred node affinity is the queue's
    avoids: tuple[str, ...] = ()  # the nodes that need `NODE_LABEL` for it

    def own_of(self, node_affinity: Json) -> Json:
        """Return the node affinity as it was before the last release."""
        if not self.steered:
            return node_affinity
        return node_affinity | {REQUIRED: self.own_affinity} | ({PREFERRED: None} if self.by_price else {})


def record_of(item: Job | Pod) -> Record:
    if text := item.annotations.queue_record:
        with suppress(*DECODE_ERRORS):
            record = msgspec.json.decode(text, type=Record)
            msgspec.convert(record.own_affinity or {}, NodeTerms)
            if record.uid == item.metadata.uid:
                return record
    return Record(1, item.metadata.uid)


def gated(pod: Pod) -> bool:
    return Gate(QUEUE) in (pod.spec.scheduling_gates or ())


def is_queued_job(job: Job) -> bool:
    ours = job.spec.managed_by in ("", "kubernetes.io/job-controller")
    return ours and QUEUE in (job.metadata.labels or {}) and not _belongs_to_kueue(job)


def is_queued_pod(pod: Pod) -> bool:
    return (gated(pod) or bool(pod.annotations.queue_record)) and not _belongs_to_kueue(pod)


def _belongs_to_kueue(item: Job | Pod) -> bool:
    gates = [gate.name for gate in item.spec.scheduling_gates or ()] if isinstance(item, Pod) else []
    return any(name.startswith("kueue.x-k8s.io/") for name in (*(item.metadata.labels or {}), *gates))
