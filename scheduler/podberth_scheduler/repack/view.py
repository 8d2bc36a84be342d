"""The inventory, with the whole pods and nodes that the repacker marks and follows."""

import threading
from collections.abc import Iterable
from dataclasses import replace

from podberth_model.cluster.facts import Facts, Usage
from podberth_scheduler.kube.karpenter import NodePool
from podberth_scheduler.kube.objects import Node, Object, Pod
from podberth_scheduler.kube.planned import is_released
from podberth_scheduler.kube.resources import BUDGETS, NODE_POOLS
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.kube.workloads import Workload
from podberth_scheduler.repack.under_way import Owners
from podberth_scheduler.state.describer import Describer, Reading
from podberth_scheduler.state.inventory import Inventory
from podberth_scheduler.state.kinds import Kind


class RepackView(Inventory):
    def __init__(self) -> None:
        super().__init__()
        unused = threading.Event()  # Plans come at intervals, and not after each change.
        self.pod_objects, self.node_objects = Objects[Pod](unused), Objects[Node](unused)
        self.released = Objects[Pod](unused, is_released)
        # A recording can do without the budgets, but an eviction cannot.
        self.stores[BUDGETS] = self.stores.pop(replace(BUDGETS, may_be_absent=True))
        self.node_pools = Objects[NodePool](unused)
        self.stores[NODE_POOLS] = self.node_pools.store
        self.placeholders = Objects[Pod](unused, lambda pod: pod.is_placeholder)

    def facts(self, reading: Reading, *, usage_lost: bool = False, kinds: Iterable[Kind] = ()) -> Facts:
        with self.lock:
            facts = Describer(self, reading).cluster(self.clock(), kinds)
        return facts._replace(usage=Usage(facts.time, [], [], [], [], [], [])) if usage_lost else facts

    def owners_of(self, pod: Pod) -> Owners:
        controller = self._owner_of(pod)
        return Owners(controller, controller and self._owner_of(controller))

    def _owner_of(self, item: Object) -> Workload | None:
        if (owner := item.controller) is None or owner.kind not in self.workloads:
            return None
        return self.workloads[owner.kind].items.get((item.metadata.namespace, owner.name))

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not (new and new.metadata.uid == old.metadata.uid):
            self.node_objects.store.drop(old.metadata.uid)
        if new:
            self.node_objects.store.put(new)

    def put_pod(self, pod: Pod) -> None:
        super().put_pod(pod)
        if pod.metadata.uid in self.pods:
            self.pod_objects.store.put(pod)
            self.released.store.put(pod)
            self.placeholders.store.put(pod)

    def drop_pod(self, uid: str) -> None:
        super().drop_pod(uid)
        self.pod_objects.store.drop(uid)
        self.released.store.drop(uid)
        self.placeholders.store.drop(uid)
