"""Gives the pods that were adopted just as the scheduler died back to the default scheduler.

A pod's scheduler cannot change, so each is deleted, and its controller makes another. None of them has run.
"""

import logging

from podberth_model.cluster.facts import REPLACING
from podberth_scheduler.kube.objects import Json, Pod
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


def may_hand_back(pod: Pod) -> bool:
    """A custom controller may take a deleted pod as failed work, unless the pod says that it is safe."""
    owner, notes = pod.controller, pod.annotations
    replaced = owner is not None and (owner.kind in REPLACING or notes.safe_to_evict == "true")
    return replaced and notes.adopted is not None and not pod.metadata.deletion_timestamp


def hand_back(writer: Writer, pod: Pod) -> None:
    def untracked(stored: Json) -> Json | None:
        """Or its Job would count it against the backoffLimit."""
        finalizers = stored["metadata"].get("finalizers", ())
        if _JOB_TRACKING not in finalizers or stored["spec"].get("nodeName"):
            return None
        return {"metadata": {"finalizers": [each for each in finalizers if each != _JOB_TRACKING]}}

    stored = writer.update(pod.path, untracked) or writer.read(pod.path)
    if stored and not stored["spec"].get("nodeName"):
        writer.delete(pod.path, uid=pod.metadata.uid, version=stored["metadata"]["resourceVersion"])
        log.info("deleted %s/%s, which waited for the scheduler", pod.metadata.namespace, pod.metadata.name)
