"""The last checks before a move, on objects that are read past every cache, and a dry run of its new pod.

Quotas, Pod Security and webhooks may have come since a pod was made. None of them shows in a template.
"""

from collections.abc import Collection

import msgspec

from podberth_model.plan.plan import Move
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.eligibility import Eligibility, NodeInfo
from podberth_scheduler.kube.jobs import BATCH
from podberth_scheduler.kube.objects import Json, Object, Pod
from podberth_scheduler.kube.requests import pod_requests
from podberth_scheduler.kube.workloads import APPS, Workload
from podberth_scheduler.repack.under_way import Owners
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.workloads import workload_facts

_ROOTS = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet"), APPS),
    "ReplicationController": "/api/v1",
    "Job": BATCH,
}


class NotNow(Exception):
    """The workload is busy, and the move may be tried again soon."""


class NotAdmitted(Exception):
    """The replacement would not be created, or not as it was planned."""


def _owner_of(writer: Writer, item: Object) -> Json | None:
    """Return None unless its controller is of Kubernetes' own kinds."""
    owner = item.controller
    if owner is None or owner.kind not in _ROOTS or not _ROOTS[owner.kind].endswith(owner.api_version):
        return None
    path = f"{_ROOTS[owner.kind]}/namespaces/{item.metadata.namespace}/{owner.kind.lower()}s/{owner.name}"
    stored = writer.read(path)
    if not stored or stored["metadata"]["uid"] != owner.uid or "deletionTimestamp" in stored["metadata"]:
        raise NotAdmitted(f"its {owner.kind} is gone")
    return stored


def read_owners(writer: Writer, pod: Pod) -> tuple[Owners, Json | None]:
    """Return them, and the whole of the controller."""
    if (stored := _owner_of(writer, pod)) is None or stored["kind"] == "Job":
        return Owners(), stored
    controller = msgspec.convert(stored, Workload)
    above = _owner_of(writer, controller)
    return Owners(controller, msgspec.convert(above, Workload) if above else None), stored


def rehearse(writer: Writer, move: Move, pod: Pod, target: NodeInfo, schedulers: Collection[str]) -> Owners:
    """Return the pod's owners as they are now, or raise why it must not move."""
    try:
        owners, controller = read_owners(writer, pod)
        if not all(each.is_settled for each in owners if each):
            raise NotNow
        deployment = owners.deployment and workload_facts("Deployment", owners.deployment, 0)
        if deployment and (deployment.paused or deployment.rolling):
            raise NotNow
        if move.new_first and not (deployment and deployment.surge):
            raise NotAdmitted("it has no Deployment that may surge")
        collection = f"/api/v1/namespaces/{pod.metadata.namespace}/pods"
        new = writer.create(collection, _replacement(writer, pod, controller), query={"dryRun": "All"})
    except ApiError as error:
        if not error.status:
            raise
        raise NotAdmitted(error.cause) from error
    _compare(msgspec.convert(new, Pod), pod, target, schedulers)
    return owners


def _replacement(writer: Writer, pod: Pod, controller: Json | None) -> Json:
    """Return the pod that the controller would send. A custom one is taken to send the old pod again."""
    source = controller["spec"]["template"] if controller else writer.read(pod.path)
    if source is None:
        raise NotNow
    spec = {
        key: value for key, value in source["spec"].items() if key not in ("nodeName", "ephemeralContainers")
    }
    claims = [
        each["metadata"]["name"]
        for each in (controller or {}).get("spec", {}).get("volumeClaimTemplates", ())
    ]
    spec["volumes"] = [
        *(
            {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod.metadata.name}"}}
            for name in claims
        ),
        *(each for each in spec.get("volumes", ()) if each["name"] not in claims),
    ]
    metadata = {key: source.get("metadata", {}).get(key) for key in ("labels", "annotations")}
    owner = msgspec.to_builtins(pod.controller)
    return {
        "metadata": metadata | {"generateName": f"{owner['name']}-", "ownerReferences": [owner]},
        "spec": spec,
    }


def _compare(new: Pod, old: Pod, target: NodeInfo, schedulers: Collection[str]) -> None:
    holds = pod_requests(old)
    if new.spec.scheduler_name not in schedulers or new.opted_out or new.spec.node_name:
        raise NotAdmitted("its replacement would not be placed by Podberth")
    if new.spec.scheduling_gates:
        raise NotAdmitted("its replacement would wait at a scheduling gate")
    if larger := [name for name, amount in pod_requests(new).items() if amount > holds.get(name, 0)]:
        raise NotAdmitted(f"its replacement would ask for more {larger[0]}")
    if not Eligibility.of(new).admits(target):
        raise NotAdmitted(f"its replacement could not run on {target.name}")
