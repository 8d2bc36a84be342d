"""The one view of a cluster: its nodes, devices, bound pods, Services and Namespaces, from the informers.

Nothing here locks by itself. The stores take `lock`, and so must whoever reads.
"""

from functools import lru_cache

from podberth_model.placement import cluster
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import Node, Object, Pod, Service, Struct
from podberth_scheduler.kube.requests import Amounts, pod_requests
from podberth_scheduler.kube.store import Store
from podberth_scheduler.state.devices import Devices
from podberth_scheduler.state.locking import ViewLock
from podberth_scheduler.state.namespaces import Namespaces, Services
from podberth_scheduler.state.pod_index import PodFacts
from podberth_scheduler.state.shapes import Card, pod_shape, resources_of

Requests = tuple[tuple[str, int], ...]  # `Amounts` that can be a key.
_NEVER_EVICTED = 2**31  # Above any pod's priority.


class BoundPod(Struct, frozen=True):
    uid: str
    name: str
    created: float
    priority: int
    requests: Requests
    shape: cluster.Pod
    facts: PodFacts


@lru_cache(maxsize=16_384)
def _shared(requests: Requests) -> Requests:
    """Replicas share one object."""
    return requests


class ClusterView:
    """A subclass learns of each change through `node_changed` and `pod_changed`. None stands for absent."""

    def __init__(self) -> None:
        self.lock = lock = ViewLock()
        self.nodes: dict[str, NodeInfo] = {}  # By name.
        self.bound: dict[str, BoundPod] = {}  # By UID.
        self.cards: frozenset[Card] = frozenset()  # Kept by a subclass that tells card models apart.
        self.services, self.namespaces = services, namespaces = Services(), Namespaces()
        self.devices = Devices(lock, self.devices_changed, self.claim_allocated)
        self.claimed: dict[str, BoundPod] = {}  # By node: its allocated DRA devices, as if one pod held them.
        self._advertised: dict[str, NodeInfo] = {}  # The nodes without their DRA devices.
        self._node_names: dict[str, str] = {}  # By UID.
        self.node_store = Store[Node](lock, self._node_names, self.put_node, self.drop_node)
        self.pod_store = Store[Pod](lock, self.bound, self.put_pod, self.drop_pod)
        self.service_store = Store[Service](lock, services.by_uid, services.put, services.drop)
        self.namespace_store = Store[Object](lock, namespaces.by_uid, namespaces.put, namespaces.drop)

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        """Called when `nodes` already shows the change."""

    def pod_changed(self, uid: str, old: BoundPod | None, new: BoundPod | None) -> None:
        """Called when `bound` does not show the change yet."""

    def claims_changed(self, node: str, new: BoundPod | None) -> None:
        """Called when `claimed` already shows the change."""

    def claim_allocated(self, uid: str) -> None:
        """Called when this pod's claim has taken its GPUs, which happens before the pod is bound."""

    def devices_changed(self, node: str | None) -> None:
        """None stands for a change to what pods' claims ask for."""
        if node in self._advertised:
            self._update_node(self._advertised[node])

    def requests(self, pod: Pod) -> Amounts:
        """What a pod with no node yet asks for. This takes the lock."""
        with self.lock:
            return self.devices.requests(pod)

    def holders(self) -> list[BoundPod]:
        """All that takes room on the nodes."""
        return [*self.bound.values(), *self.claimed.values()]

    def put_node(self, node: Node) -> None:
        new = self._advertised[node.metadata.name] = NodeInfo.of(node)
        self._update_node(new)

    def drop_node(self, uid: str) -> None:
        if (name := self._node_names.pop(uid, None)) is not None:
            del self._advertised[name]
            self._set_claimed(name, {})
            self.node_changed(name, self.nodes.pop(name), None)

    def _update_node(self, new: NodeInfo) -> None:
        old, (present, taken) = self.nodes.get(new.name), self.devices.on(new.name)
        if present:  # Where a device plugin advertises the same GPUs, its count stands.
            served = {name: count for name, count in present.items() if not new.allocatable.get(name)}
            new = new._replace(allocatable=new.allocatable | served)
        if old != new:
            if old is not None:  # A relist shows a node's replacement before it shows the loss.
                del self._node_names[old.uid]
            self.nodes[new.name], self._node_names[new.uid] = new, new.name
            self.node_changed(new.name, old, new)
        self._set_claimed(new.name, taken)

    def _set_claimed(self, node: str, taken: Amounts) -> None:
        old, new = self.claimed.pop(node, None), None
        if taken:
            shape = cluster.Pod(resources_of(taken), daemon=True)
            requests = (*taken.items(), ("pods", -1000))  # It takes no pod slot.
            facts = PodFacts("", node, {}, (), False)
            new = self.claimed[node] = BoundPod(
                f"claims/{node}", "", 0.0, _NEVER_EVICTED, requests, shape, facts
            )
        if old != new:
            self.claims_changed(node, new)

    def put_pod(self, pod: Pod) -> None:
        meta, node = pod.metadata, pod.spec.node_name
        if pod.finished or (meta.uid in self.bound and not node):  # A restored etcd takes bindings back.
            self.drop_pod(meta.uid)
        elif node:
            requests, facts = pod_requests(pod), PodFacts.of(pod, node)
            if served := pod.status.extended_resource_claim_status:  # Its claim counts those.
                for mapping in served.request_mappings or ():
                    requests.pop(mapping.resource_name, None)
            shape, priority = pod_shape(pod, requests, self.cards), pod.spec.priority or 0
            new = BoundPod(
                meta.uid, meta.name, pod.created, priority, _shared((*requests.items(),)), shape, facts
            )
            if new != (old := self.bound.get(meta.uid)):  # Most updates touch only fields that do not matter.
                self.pod_changed(meta.uid, old, new)
                self.bound[meta.uid] = new

    def drop_pod(self, uid: str) -> None:
        if uid in self.bound:
            self.pod_changed(uid, self.bound[uid], None)
            del self.bound[uid]
