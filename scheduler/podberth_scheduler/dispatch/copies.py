"""What passes between a hub Job and its copy in a member."""

from datetime import UTC, datetime

from msgspec.structs import replace

from podberth_scheduler.kube.jobs import Job, JobCondition, JobStatus
from podberth_scheduler.kube.objects import Json, Labels
from podberth_scheduler.runtime.writes import timestamp

HUB_LABEL = "podberth.io/hub"  # The hub's identity, because hubs may share a member.
JOB_LABEL = "podberth.io/hub-job"  # The hub Job's UID, on the copy and its pods.

_GENERATED = ("controller-uid", "batch.kubernetes.io/controller-uid")
# A queue in the member would start the copy before the hub has recorded it.
_KEPT_BACK = ("podberth.io/", "kueue.x-k8s.io/", "kubectl.kubernetes.io/", *_GENERATED)
_PASSED_ON = ("suspend", "parallelism", "completions", "activeDeadlineSeconds")


def copy_of(stored: Json, hub: str) -> Json:
    """The copy is made suspended. It starts only when the hub has recorded its UID."""
    meta = stored["metadata"]
    marks = {JOB_LABEL: meta["uid"]}
    # With a TTL, the copy could vanish before its result has reached the hub.
    spec = {
        key: value
        for key, value in stored["spec"].items()
        if key not in ("managedBy", "ttlSecondsAfterFinished")
    }
    pod_meta = spec["template"].get("metadata") or {}
    pod_labels = pod_meta.get("labels") or {}
    if not spec.get("manualSelector"):
        spec.pop("selector", None)
        pod_labels = _without(pod_labels, _GENERATED)
    template = spec["template"] | {"metadata": pod_meta | {"labels": pod_labels | marks}}
    return {
        "metadata": {
            "name": meta["name"],
            "labels": _without(meta.get("labels"), _KEPT_BACK) | marks | {HUB_LABEL: hub},
            "annotations": _without(meta.get("annotations"), _KEPT_BACK),
        },
        "spec": spec | {"suspend": True, "template": template},
    }


def original_of(copy: Job, hub: str) -> str | None:
    """The UID of the hub Job, if this hub made the copy."""
    labels = copy.metadata.labels or {}
    return labels.get(JOB_LABEL) if labels.get(HUB_LABEL) == hub else None


def spec_changes(job: Job, copy: Job) -> Json:
    wanted, present = (
        (spec.suspend, spec.parallelism, spec.completions, spec.active_deadline_seconds)
        for spec in (job.spec, copy.spec)
    )
    return {key: new for key, new, old in zip(_PASSED_ON, wanted, present, strict=True) if new != old}


def mirrored(job: Job, copy: Job) -> JobStatus:
    """The copy's status, within the API server's rules: the start stays, and counts never fall."""
    own, status = job.status, copy.status
    start = own.start_time or status.start_time
    # Every copy begins suspended, which is no news to the Job's owner.
    conditions = tuple(c for c in status.conditions or () if c.type != "Suspended" or job.spec.suspend)
    return replace(
        status,
        conditions=conditions or None,
        start_time=start,
        completion_time=status.completion_time
        and max(status.completion_time, start or status.completion_time),
        succeeded=max(status.succeeded, own.succeeded),
        failed=max(status.failed, own.failed),
    )


def ended(job: Job, message: str) -> JobStatus:
    """The last status of a Job whose copy is gone. It has failed, unless it was known to succeed."""
    succeeded, now = job.has_condition("SuccessCriteriaMet"), datetime.now(UTC).replace(microsecond=0)
    kinds = ["Complete"] if succeeded else ["FailureTarget", "Failed"]
    added = tuple(
        JobCondition(kind, "True", "CopyLost", message, last_transition_time=timestamp())
        for kind in kinds
        if not job.has_condition(kind)
    )
    start = job.status.start_time or now
    return replace(
        job.status,
        conditions=(job.status.conditions or ()) + added,
        start_time=start,
        completion_time=max(now, start) if succeeded else None,
        active=0,
        ready=0,
        terminating=0,
    )


def _without(labels: Labels | None, prefixes: tuple[str, ...]) -> Labels:
    return {key: value for key, value in (labels or {}).items() if not key.startswith(prefixes)}
