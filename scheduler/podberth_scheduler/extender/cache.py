"""The cluster as Podberth knows it: what the watches have shown, plus the placements that it has assumed.

A pod, known by its UID, moves through these states. Only Assumed and Bound pods take up room.

              a webhook chooses a node            the watch shows a node
    Pending ----------------------------> Assumed -----------------------> Bound
      |  ^                                 |   ^ |   (the same or another)   |
      |  +---- the ledger entry expires ---+   +-+                           |
      |                                    a retry replaces the entry        |
      +------------- the watch shows a node: any scheduler's pod ----------> +
                                                                             v
    from every state: deleted, Succeeded, Failed; from Bound: not in a relist  ->  gone

Nothing here locks by itself. Every caller holds `Cache.lock`.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

import numpy as np

from podberth_model.placement import cluster
from podberth_model.placement.placer import Ranking
from podberth_scheduler.extender.decisions import Candidates, Decision, DecisionLog
from podberth_scheduler.extender.ledger import Ledger
from podberth_scheduler.extender.metrics import Agreement, Telemetry
from podberth_scheduler.extender.names import NameTable
from podberth_scheduler.extender.preferences import ZONE, Preferences
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.kube.objects import Node, Object, Pod, Service, Struct
from podberth_scheduler.state.locking import CacheLock
from podberth_scheduler.state.namespaces import Namespaces, Services
from podberth_scheduler.state.node_index import NodeFacts, NodeIndex
from podberth_scheduler.state.pod_index import PodFacts, PodIndex
from podberth_scheduler.state.shapes import Card, NodeShape, node_shape, pod_shape

_MAX_WAITING = 100_000  # Pods remembered as having counted towards demand already.

T = TypeVar("T", bound=Object)


class BoundPod(Struct, frozen=True):
    uid: str
    name: str
    created: datetime | None
    shape: cluster.Pod
    facts: PodFacts


@dataclass(frozen=True)
class LockedStore(Generic[T]):
    """One kind of object in the cache, as a feed sees it. It locks for one object at a time."""

    lock: AbstractContextManager[object]
    held: Collection[str]
    add: Callable[[T], None]
    remove: Callable[[str], None]

    def put(self, item: T) -> None:
        with self.lock:
            self.add(item)

    def drop(self, uid: str) -> None:
        with self.lock:
            self.remove(uid)

    def keep_only(self, uids: Set[str]) -> None:
        with self.lock:
            held = list(self.held)
        for uid in held:
            if uid not in uids:
                self.drop(uid)


class Cache:
    def __init__(
        self,
        *,
        telemetry: Telemetry,
        ledger: Ledger | None = None,
        decision_log_size: int = Settings.decision_log_size,
    ) -> None:
        self.lock = CacheLock()
        self.cluster = cluster.Cluster()
        self.ledger = Ledger() if ledger is None else ledger
        self.decisions = DecisionLog(decision_log_size)
        self.sampled = np.zeros(1)  # By node row: when its usage was measured, if it was.
        self.names = NameTable()
        self.nodes: dict[str, tuple[str, NodeShape, str]] = {}  # name -> UID, shape, zone
        self.bound: dict[str, BoundPod] = {}
        self.bound_by_name: dict[tuple[str, str], BoundPod] = {}  # Usage samples carry no UID.
        self._telemetry = telemetry
        self._node_names: dict[str, str] = {}  # By UID.
        self._card_counts: Counter[Card] = Counter()
        self._cards: frozenset[Card] = frozenset()
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._node_index, self._pod_index = NodeIndex(), PodIndex()
        services = Services()
        self.namespaces = namespaces = Namespaces()
        self.preferences = Preferences(self._node_index, self._pod_index, services, namespaces)

        self.node_store = LockedStore[Node](self.lock, self._node_names, self._put_node, self._drop_node)
        self.pod_store = LockedStore[Pod](self.lock, self.bound, self._put_pod, self._drop_pod)
        self.service_store = LockedStore[Service](self.lock, services.by_uid, services.put, services.drop)
        self.namespace_store = LockedStore[Object](
            self.lock, namespaces.by_uid, namespaces.put, namespaces.drop
        )

    def shape(self, pod: Pod) -> cluster.Pod:
        return pod_shape(pod, self._cards)

    def note_arrival(self, uid: str, shape: cluster.Pod) -> None:
        """Count the pod towards recent demand, once however often it is tried."""
        if uid in self._waiting or uid in self.bound:
            return
        self._waiting[uid] = None
        if len(self._waiting) > _MAX_WAITING:
            self._waiting.popitem(last=False)
        self.cluster.note_demand(shape)

    def assume(self, pod: Pod, decision: Decision) -> None:
        """Enter a choice in the ledger. One made in shadow takes no room."""
        if bound := self.bound.get(decision.uid):  # The call came late, and the watch has the last word.
            decision.bound = bound.facts.node
        elif decision.uid and decision.choice is not None and decision.shape is not None:
            self.ledger.enter(decision)
            if not decision.shadow:
                self._occupy(decision.uid, decision.shape, PodFacts.of(pod, decision.choice))

    def candidates(self, ranking: Ranking, shape: cluster.Pod) -> Candidates:
        """A copy of what a ranking was made from."""
        rows = ranking.rows
        return Candidates(
            list(map(self.cluster.name, rows.tolist())),
            ranking.scores.tolist(),
            ranking.gains,
            ranking.features,
            self.cluster.outlook(shape, rows),
            self.sampled.take(rows, mode="clip"),
            self.cluster.signature(rows.item(0)),
        )

    def forget(self, uid: str) -> None:
        """Take back the pod's assumed placement, if it has one."""
        if self.ledger.close(uid) is not None:
            self._vacate(uid)
            self._telemetry.assumptions.labels("withdrawn").inc()

    def expire(self) -> None:
        for uid in self.ledger.expire():
            self._vacate(uid)
            self._telemetry.assumptions.labels("expired").inc()

    def _put_pod(self, pod: Pod) -> None:
        uid, node = pod.metadata.uid, pod.spec.node_name
        if pod.status.phase in ("Succeeded", "Failed"):
            self._drop_pod(uid)
        elif node:
            facts = PodFacts.of(pod, node)
            self._bind(
                BoundPod(uid, pod.metadata.name, pod.metadata.creation_timestamp, self.shape(pod), facts)
            )
        elif uid in self.bound:  # Only a restored etcd takes a binding back.
            self._drop_pod(uid)
        elif pod.has_condition("PodScheduled", reason="Unschedulable"):
            # A pod that fits nowhere never reaches the webhooks, yet it is the demand to leave room for.
            self.note_arrival(uid, self.shape(pod))

    def _bind(self, pod: BoundPod) -> None:
        old = self.bound.get(pod.uid)
        if old == pod:  # Most updates touch only fields that do not matter here.
            return
        self.note_arrival(pod.uid, pod.shape)
        self._waiting.pop(pod.uid, None)
        if old is None:
            self._witness(pod)
        self.bound[pod.uid] = self.bound_by_name[pod.facts.namespace, pod.name] = pod
        if old is not None and (old.shape, old.facts.node) == (pod.shape, pod.facts.node):
            self._pod_index.put(
                pod.uid, pod.facts, self.cluster.row(pod.facts.node)
            )  # It keeps its usage sample.
        else:
            self._occupy(pod.uid, pod.shape, pod.facts)

    def _witness(self, pod: BoundPod) -> None:
        """Note where a pod really went, while that node is still without it."""
        node = pod.facts.node
        logged = self.decisions.find(pod.facts.namespace, pod.name)
        if logged is not None and logged.uid == pod.uid:
            logged.bound = node
        if (decision := self.ledger.close(pod.uid)) is None:
            return
        self._telemetry.assumptions.labels("confirmed" if decision.choice == node else "corrected").inc()
        if (shortlist := decision.shortlist) is None:  # There was only one node.
            return
        rows = self.cluster.rows([node])
        if node == decision.choice:
            decision.agreement = Agreement.AGREED
        elif rows[0] >= 0 and self.cluster.signature(rows.item(0)) == shortlist.signature:
            decision.agreement = Agreement.EQUIVALENT
        else:
            decision.agreement = Agreement.DISAGREED
        self._telemetry.choices.labels("shadow" if decision.shadow else "active", decision.agreement).inc()
        if logged is decision and node not in shortlist.names:
            ranking = decision.placer.rank(self.cluster, pod.shape, rows)
            decision.elsewhere = self.candidates(ranking, pod.shape) if len(ranking.rows) else None

    def _drop_pod(self, uid: str) -> None:
        self.forget(uid)
        self._waiting.pop(uid, None)
        if pod := self.bound.pop(uid, None):
            self._vacate(uid)
            if self.bound_by_name.get((pod.facts.namespace, pod.name)) is pod:
                del self.bound_by_name[pod.facts.namespace, pod.name]

    def _occupy(self, uid: str, shape: cluster.Pod, facts: PodFacts) -> None:
        self.cluster.add_pod(uid, shape, facts.node)
        self._pod_index.put(uid, facts, self.cluster.row(facts.node))

    def _vacate(self, uid: str) -> None:
        self.cluster.remove_pod(uid)
        self._pod_index.drop(uid)

    def _put_node(self, node: Node) -> None:
        name, uid, labels = node.metadata.name, node.metadata.uid, node.metadata.labels or {}
        shape, zone = node_shape(node), labels.get(ZONE, "")
        old = self.nodes.get(name)
        if old != (uid, shape, zone):
            if old is not None:
                del self._node_names[old[0]]
                self._count_card(old[1].card, -1)
            self.nodes[name], self._node_names[uid] = (uid, shape, zone), name
            self._count_card(shape.card, 1)
            self.cluster.set_node(
                name,
                allocatable=shape.allocatable,
                pod_slots=shape.pod_slots,
                card_model=shape.card.model,
            )
            self._pod_index.move_node(name, self.cluster.row(name))
            self.names.put(name, self.cluster.row(name))
        self._node_index.put(self.cluster.row(name), NodeFacts(name, labels, node.spec.taints or ()))

    def _drop_node(self, uid: str) -> None:
        if (name := self._node_names.pop(uid, None)) is not None:
            self._count_card(self.nodes.pop(name)[1].card, -1)
            self._node_index.drop(self.cluster.row(name))
            self.names.drop(self.cluster.row(name))
            self._pod_index.move_node(name, -1)
            self.cluster.remove_node(name)

    def _count_card(self, card: Card, change: int) -> None:
        if card.resources:
            self._card_counts += Counter({card: change})  # This also drops counts of zero.
            self._cards = frozenset(self._card_counts)
