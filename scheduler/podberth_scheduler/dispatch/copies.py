"""What passes between a hub Job and its copy in a member."""

from datetime import UTC, datetime

from msgspec.structs import replace

from podberth_scheduler.kube.jobs import Job, JobCondition, JobStatus, index_ranges
from podberth_scheduler.kube.objects import PASSED_ON, Json, Labels
from podberth_scheduler.runtime.writes import timestamp

HUB_LABEL = "podberth.io/hub"  # The hub's identity, because hubs may share a member.
JOB_LABEL = "podberth.io/hub-job"  # The hub Job's UID, on the copy and its pods.

_GENERATED = ("controller-uid", "batch.kubernetes.io/controller-uid")
# A queue in the member would start the copy before the hub has recorded it.
_KEPT_BACK = ("podberth.io/", "kueue.x-k8s.io/", "kubectl.kubernetes.io/", *_GENERATED)
_SHARED = ("parallelism", "completions", "activeDeadlineSeconds")
_KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
# The hub's API server demands the second before the first. A member older than 1.31 gives only the first.
_ANNOUNCED_BY = {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}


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


def changes_for(job: Job, copy: Job) -> Json:
    """The copy's patch, if any. `suspend` goes once for each change, so that no queue there is fought."""
    wanted, present = (
        (spec.parallelism, spec.completions, spec.active_deadline_seconds) for spec in (job.spec, copy.spec)
    )
    spec: Json = {key: new for key, new, old in zip(_SHARED, wanted, present, strict=True) if new != old}
    if _is_passed_on(job, copy):
        return {"metadata": {}, "spec": spec} if spec else {}
    if job.spec.suspend or _KUEUE_LABEL not in (copy.metadata.labels or {}):
        spec["suspend"] = job.spec.suspend
    return {"metadata": {"annotations": {PASSED_ON: str(job.spec.suspend).lower()}}, "spec": spec}


def is_overruled(job: Job, copy: Job) -> bool:
    """Whether something in the member, such as Kueue, has set `suspend` against the hub."""
    return _is_passed_on(job, copy) and copy.spec.suspend != job.spec.suspend and not copy.finished


def _is_passed_on(job: Job, copy: Job) -> bool:
    return copy.annotations.passed_on == str(job.spec.suspend).lower()


def mirrored(job: Job, copy: Job) -> JobStatus:
    """The copy's status, within the rules of the hub's API server, which may be the stricter."""
    own, status = job.status, copy.status
    start, conditions = own.start_time or status.start_time, []
    for each in status.conditions or ():
        earlier = _ANNOUNCED_BY.get(each.type)
        if earlier and each.status == "True" and not copy.has_condition(earlier):
            conditions.append(replace(each, type=earlier))
        # Every copy begins suspended, which is no news to the Job's owner.
        if each.type != "Suspended" or job.spec.suspend or is_overruled(job, copy):
            conditions.append(each)
    status = replace(
        status,
        conditions=tuple(conditions) or None,
        start_time=start,
        completion_time=status.completion_time
        and max(status.completion_time, start or status.completion_time),
        succeeded=max(status.succeeded, own.succeeded),
        failed=max(status.failed, own.failed),
    )
    if copy.finished:  # An older member may end a Job before its pods have gone.
        status = replace(status, active=0, ready=0, terminating=0)
    return _within_completions(job, status) if job.indexed else status


def _within_completions(job: Job, status: JobStatus) -> JobStatus:
    """A Job that shrinks forgets the indexes past its end. Only such a Job's successes may fall."""
    completed, failed = (
        index_ranges(text, below=job.spec.completions or 0)
        for text in (status.completed_indexes, status.failed_indexes)
    )
    return replace(
        status,
        completed_indexes=_spelt(completed) or None,
        failed_indexes=status.failed_indexes and _spelt(failed),
        succeeded=sum(map(len, completed))
        if job.spec.completions == job.spec.parallelism
        else status.succeeded,
    )


def _spelt(ranges: list[range]) -> str:
    return ",".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in ranges)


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
