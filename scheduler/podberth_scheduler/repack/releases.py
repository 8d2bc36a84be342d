"""Releases a pod from its ReplicaSet, which then starts a replacement, and puts it back.

A released pod keeps serving, since a Service does not select by the label that it loses. It keeps its owner
too, though not as its controller, so it is deleted with its Deployment. All that is needed to put it back is
on the pod, and the workload's own object never changes.
"""

from podberth_scheduler.kube.objects import TEMPLATE_HASH, Json, Pod
from podberth_scheduler.kube.planned import RELEASED
from podberth_scheduler.runtime.writes import Writer


def release(writer: Writer, pod: Pod) -> Json | None:
    """Return the pod as stored, or None if it has gone or is no longer its ReplicaSet's."""

    def changes(stored: Json) -> Json | None:
        meta = stored["metadata"]
        revision, owners = meta.get("labels", {}).get(TEMPLATE_HASH), meta.get("ownerReferences", ())
        if meta["uid"] != pod.metadata.uid or "deletionTimestamp" in meta or not revision:
            return None
        kept = [owner | {"controller": False} if owner.get("controller") else owner for owner in owners]
        return {"metadata": {"labels": {TEMPLATE_HASH: None, RELEASED: revision}, "ownerReferences": kept}}

    return writer.update(pod.path, changes)


def put_back(writer: Writer, pod: Pod) -> Json | None:
    """Its ReplicaSet then has a pod too many, and deletes the one that is least ready."""

    def changes(stored: Json) -> Json | None:
        meta = stored["metadata"]
        if (revision := meta.get("labels", {}).get(RELEASED)) is None:
            return None
        owners = [dict(owner) for owner in meta.get("ownerReferences", ())]
        if not any(owner.get("controller") for owner in owners):
            next((owner for owner in owners if owner["kind"] == "ReplicaSet"), {})["controller"] = True
        return {"metadata": {"labels": {TEMPLATE_HASH: revision, RELEASED: None}, "ownerReferences": owners}}

    return writer.update(pod.path, changes)
