"""Which autoscaler manages each node, and what their annotations say, read as their own source reads them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
import yaml

from podberth_model.cluster.facts import FOR_EVER, Autoscaler
from podberth_model.recording.records import UNMANAGED
from podberth_scheduler.kube.objects import ConfigMap, Node, Pod, Struct, Volume
from podberth_scheduler.kube.selectors import Selector, matches

KARPENTER_POOL = "karpenter.sh/nodepool"
NODE_POOL_LABELS = (
    KARPENTER_POOL,
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
)
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
SAFE_TO_EVICT = {"true": True, "false": False, "on-completion": False}
DRAINING = {  # by taint
    "ToBeDeletedByClusterAutoscaler": "Cluster Autoscaler is draining it",
    "karpenter.sh/disrupted": "Karpenter is draining it",
    "karpenter.sh/disruption": "Karpenter is draining it",
}
LEAVING = {
    **DRAINING,
    "karpenter.sh/unregistered": "it is not ready",
    "node.kubernetes.io/unschedulable": "it is cordoned",
    "node.kubernetes.io/not-ready": "it is not ready",
    "node.kubernetes.io/unreachable": "it is unreachable",
}
# The autoscaler lifts this soft taint as soon as the node is needed again, so it is room like any other.
UNNEEDED = "DeletionCandidateOfClusterAutoscaler"
PASSING = (*LEAVING, UNNEEDED)  # These say where a node is going, and not what its owner wants of it.
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_UNMATCHED = "?"


def protected_until(pod: Pod, started: float | None) -> float:
    """karpenter.sh/do-not-disrupt is "true", or a duration in Go's form that runs from the pod's start."""
    text = (pod.annotations.do_not_disrupt or "").removeprefix("+")
    seconds = 0 if _PART.sub("", text) else sum(float(n) * _UNITS[unit] for n, unit in _PART.findall(text))
    if text == "true" or (seconds and started is None):
        return FOR_EVER
    return min((started or 0) + seconds, FOR_EVER) if seconds else 0


def local_volumes(pod: Pod) -> list[Volume]:
    """Return the hostPaths and the emptyDirs on disk, but for those whose loss the pod accepts."""
    safe = (pod.annotations.safe_volumes or "").split(",")
    return [volume for volume in pod.spec.volumes or () if volume.is_local and volume.name not in safe]


class _Health(Struct, frozen=True):
    min_size: int = 0
    max_size: int | None = None
    cloud_provider_target: int = 0


class NodeGroup(Struct, frozen=True):
    name: str = ""
    health: _Health = _Health()

    def has(self, node: Node) -> bool:
        """The status names a group as its cloud does, and no label holds that name everywhere."""
        labels, name = node.metadata.labels or {}, self.name.rpartition("/")[2]
        if name in (node.annotations.kwok_group, (node.annotations.machine_set or "").rpartition("-")[0]):
            return True
        if node.metadata.name.startswith(name.removesuffix("grp")) and name.endswith(("-grp", "-vmss")):
            return True  # GKE's and AKS's
        if pool := labels.get("eks.amazonaws.com/nodegroup"):
            return re.fullmatch(rf"(eks-)?{re.escape(pool)}(-[-0-9a-f]{{36}})?", name) is not None
        return name.partition(".")[0] in (
            labels.get("kops.k8s.io/instancegroup"),
            node.annotations.machine_set,
        )


ANY_GROUP = NodeGroup(_UNMATCHED, _Health(cloud_provider_target=2**31))  # for one that is seen with no status


class _Status(Struct, frozen=True):
    node_groups: tuple[NodeGroup, ...] | None = None


def node_groups(status: ConfigMap) -> tuple[NodeGroup, ...] | None:
    """Return the groups in Cluster Autoscaler's status, or None if it cannot be read."""
    try:
        text = (status.data or {}).get("status", "")
        return msgspec.convert(yaml.load(text, yaml.BaseLoader), _Status, strict=False).node_groups or ()
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError):
        return None


class Management(NamedTuple):
    autoscaler: Autoscaler = Autoscaler.UNKNOWN
    group: str = ""
    minimum: int = 0
    kept: str = ""
    protected: bool = False
    maximum: int | None = None


class Autoscalers:
    """`fixed` selects the nodes that the operator says nothing removes."""

    def __init__(
        self, nodes: Collection[Node], statuses: Iterable[tuple[NodeGroup, ...] | None], fixed: Selector
    ) -> None:
        known = [groups for groups in statuses if groups is not None]
        self._groups, self._fixed = [group for groups in known for group in groups if group.name], fixed
        self._seen = bool(known) or any(map(_is_karpenters, nodes))
        workers = (
            node for node in nodes if self._groups and not (_is_karpenters(node) or _is_control_plane(node))
        )
        sizes = Counter(self._group_of(node) for node in workers)
        # The groups that no node was matched with count as one, to which all the other nodes may belong.
        lost = [
            group.health
            for group in self._groups
            if group not in sizes and group.health.cloud_provider_target
        ]
        spare = sum(max(health.cloud_provider_target - health.min_size, 0) for health in lost)
        self._others = NodeGroup(_UNMATCHED, _Health(max(sizes[None] - spare, 0))) if lost else None

    def _group_of(self, node: Node) -> NodeGroup | None:
        return next((group for group in self._groups if group.has(node)), None)

    def of_group(self, name: str) -> Management | None:
        return next((_in_group(group) for group in self._groups if group.name == name), None)

    def of(self, node: Node) -> Management:
        found = Management(kept=UNMANAGED if self._seen else "")
        if _is_karpenters(node):
            found = Management(Autoscaler.KARPENTER)
        elif _is_control_plane(node):
            found = Management(kept="it runs the control plane")
        elif group := self._group_of(node) or self._others:
            found = _in_group(group)
        # Each autoscaler reads only its own annotation.
        if (
            node.annotations.do_not_disrupt == "true"
            and found.autoscaler is not Autoscaler.CLUSTER_AUTOSCALER
        ):
            return found._replace(kept="it has karpenter.sh/do-not-disrupt", protected=True)
        if node.annotations.scale_down_disabled == "true" and found.autoscaler is not Autoscaler.KARPENTER:
            return found._replace(kept="it has scale-down-disabled", protected=True)
        if self._fixed and matches(self._fixed, node.metadata.labels or {}):
            return found._replace(kept="--fixed-nodes selects it")
        return found


def _in_group(group: NodeGroup) -> Management:
    least, most = (min(max(size or 0, 0), 2**31) for size in (group.health.min_size, group.health.max_size))
    maximum = None if group.health.max_size is None else most
    return Management(Autoscaler.CLUSTER_AUTOSCALER, group.name, least, maximum=maximum)


def _is_karpenters(node: Node) -> bool:
    return KARPENTER_POOL in (node.metadata.labels or {})


def _is_control_plane(node: Node) -> bool:
    return any(key in (node.metadata.labels or {}) for key in CONTROL_PLANE_LABELS)
