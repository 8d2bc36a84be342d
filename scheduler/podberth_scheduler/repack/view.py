"""The cluster view, with the whole pods, nodes and disruption budgets that the repacker also needs."""

import threading
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.state import State
from podberth_model.compiled import Floats
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import Budget, Node, Pod
from podberth_scheduler.kube.requests import pod_requests
from podberth_scheduler.kube.resources import BUDGETS, NAMESPACES, NODES, PODS, SERVICES, Resource
from podberth_scheduler.kube.store import Objects, Store
from podberth_scheduler.state.measured import MeasuredView
from podberth_scheduler.state.namespaces import Namespaces, Services
from podberth_scheduler.state.shapes import pod_shape
from podberth_scheduler.state.view import BoundPod

MOST_PENDING = 100  # that a plan makes room for, the oldest first


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The cluster at one moment. Rows are those of the state."""

    time: float
    state: State
    sampled: Floats  # by node row
    nodes: dict[int, NodeInfo]
    node_objects: dict[str, Node]  # by name
    rows: dict[int, Pod]  # the pods on known nodes, and those that fit nowhere
    pods: list[Pod]  # all that have not finished
    bound: dict[str, BoundPod]
    holders: list[BoundPod]
    budgets: list[Budget]
    services: Services
    namespaces: Namespaces


def is_unschedulable(pod: Pod) -> bool:
    return not pod.spec.node_name and pod.has_condition("PodScheduled", reason="Unschedulable")


class RepackView(MeasuredView):
    def __init__(self, prices: PriceList) -> None:
        super().__init__(prices)
        unused = threading.Event()  # Plans come at intervals, and not after each change.
        self.pods, self.node_objects = Objects[Pod](unused), Objects[Node](unused)
        self._budgets = Objects[Budget](unused)
        self.stores: dict[Resource[Any], Store[Any]] = {
            NODES: self.node_store,
            PODS: replace(self.pod_store, held=self.pods.watched),
            BUDGETS: self._budgets.store,
            SERVICES: self.service_store,
            NAMESPACES: self.namespace_store,
            **self.devices.stores,
        }

    def snapshot(self, *, pending_for: float) -> Snapshot:
        """A pod that fits nowhere gets a row once it is `pending_for` seconds old."""
        with self.lock:
            now, pods, cluster = time.time(), self.pods.snapshot(), self.cluster
            stuck = (
                pod for pod in pods.values() if is_unschedulable(pod) and now - pod.created >= pending_for
            )
            pending = sorted(stuck, key=lambda pod: (-(pod.spec.priority or 0), pod.created))[:MOST_PENDING]
            shapes = [pod_shape(pod, self.devices.requests(pod), self.cards) for pod in pending]
            state, pending_rows = cluster.copy(shapes)
            placed = [uid for uid, pod in self.bound.items() if pod.facts.node in self.nodes]
            rows = np.concatenate([cluster.find_pods(placed).rows(), pending_rows]).tolist()
            return Snapshot(
                time=now,
                state=state,
                sampled=self.sampled,
                nodes={cluster.row(name): node for name, node in self.nodes.items()},
                node_objects={node.metadata.name: node for node in self.node_objects.snapshot().values()},
                rows=dict(zip(rows, [*(pods[uid] for uid in placed), *pending], strict=True)),
                pods=[*pods.values()],
                bound=dict(self.bound),
                holders=self.holders(),
                budgets=[*self._budgets.snapshot().values()],
                services=self.services.copy(),
                namespaces=self.namespaces,
            )

    def put_node(self, node: Node) -> None:
        super().put_node(node)
        self.node_objects.store.put(node)

    def drop_node(self, uid: str) -> None:
        super().drop_node(uid)
        self.node_objects.store.drop(uid)

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        super().node_changed(name, old, new)
        if old and new and old.uid != new.uid:
            self.node_objects.store.drop(old.uid)

    def put_pod(self, pod: Pod) -> None:
        pod_requests(pod)  # A garbled quantity raises here, and leaves out this pod alone.
        super().put_pod(pod)
        if not pod.finished:
            self.pods.store.put(pod)

    def drop_pod(self, uid: str) -> None:
        super().drop_pod(uid)
        self.pods.store.drop(uid)

    def pod_changed(self, uid: str, old: BoundPod | None, new: BoundPod | None) -> None:
        if new is not None and old is None:
            self.cluster.note_demand(new.shape)
        super().pod_changed(uid, old, new)
        if new is not None and new.facts.terminating:  # It still takes room, but keeps no node in use.
            self.cluster.add_pod(uid, replace(new.shape, daemon=True, owner=""), new.facts.node)
