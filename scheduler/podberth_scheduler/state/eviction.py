"""What a pod or a node says of its own eviction, as Cluster Autoscaler and Karpenter read it."""

from podberth_model.recording.blockers import Blocker
from podberth_scheduler.kube.objects import Annotations, Pod, Volume

REPLACING = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")


def _says(value: str | None, word: str) -> bool:
    return (value or "").strip().lower() == word


def _forbids_disruption(notes: Annotations) -> bool:
    return notes.do_not_disrupt is not None and not _says(notes.do_not_disrupt, "false")


def protected(notes: Annotations) -> str | None:
    """Return why no autoscaler removes a node with these annotations."""
    if _forbids_disruption(notes):
        return "it has karpenter.sh/do-not-disrupt"
    return "it has scale-down-disabled" if _says(notes.scale_down_disabled, "true") else None


def _is_local(volume: Volume) -> bool:
    return volume.host_path is not None or (
        volume.empty_dir is not None and volume.empty_dir.medium != "Memory"
    )


def blocker_of(pod: Pod) -> Blocker:
    notes, owner = pod.annotations, pod.controller
    if _forbids_disruption(notes):
        return Blocker.DO_NOT_DISRUPT
    if notes.safe_to_evict is not None:
        return Blocker.NONE if _says(notes.safe_to_evict, "true") else Blocker.NOT_SAFE
    if owner and owner.kind not in REPLACING:
        return Blocker.CUSTOM_CONTROLLER
    safe = (notes.safe_volumes or "").split(",")
    if any(_is_local(volume) and volume.name not in safe for volume in pod.spec.volumes or ()):
        return Blocker.LOCAL_STORAGE
    return Blocker.SYSTEM if pod.metadata.namespace == "kube-system" else Blocker.NONE
