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

from collections import OrderedDict
from dataclasses import replace
from itertools import product

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.cluster.price_list import PriceList
from podberth_model.placement import cluster
from podberth_model.placement.placer import Ranking
from podberth_scheduler.extender.decisions import Candidates, Decision, DecisionLog
from podberth_scheduler.extender.ledger import Ledger
from podberth_scheduler.extender.metrics import Agreement, ExtenderMetrics
from podberth_scheduler.extender.names import NameTable
from podberth_scheduler.extender.preferences import Preferences
from podberth_scheduler.extender.refusals import Refusals
from podberth_scheduler.extender.steering import Steering
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.runtime.settings import is_name
from podberth_scheduler.state.measured import MeasuredView
from podberth_scheduler.state.node_index import NodeIndex
from podberth_scheduler.state.pod_index import PodFacts, PodIndex
from podberth_scheduler.state.shapes import pod_shape
from podberth_scheduler.state.view import BoundPod

_MAX_SCHEDULERS = 32
_MAX_WAITING = 100_000  # Pods remembered as having counted towards demand already.


class Cache(MeasuredView):
    def __init__(
        self,
        metrics: ExtenderMetrics,
        ledger: Ledger,
        decisions: DecisionLog,
        prices: PriceList | None = None,
        min_on_demand: int = MIN_ON_DEMAND,
    ) -> None:
        super().__init__(prices, min_on_demand)
        self.refusals = Refusals(self.lock, self.cluster)
        self.ledger, self.decisions, self.names = ledger, decisions, NameTable()
        self.steering = Steering()
        self.schedulers: tuple[str, ...] = ()  # The names of those that call the webhooks.
        self._metrics = metrics
        self._confirmed, self._corrected = map(metrics.assumptions.labels, ("confirmed", "corrected"))
        self._choices = {
            (shadow, agreement): metrics.choices.labels("shadow" if shadow else "active", agreement)
            for shadow, agreement in product((False, True), Agreement)
        }
        self._assumed: dict[str, tuple[cluster.Pod, str]] = {}  # By UID: what takes room, and on which node.
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._node_index, self._pod_index = NodeIndex(), PodIndex()
        self.preferences = Preferences(self._node_index, self._pod_index, self.services, self.namespaces)

    def note_scheduler(self, name: str) -> None:
        """It needs no lock."""
        if name not in self.schedulers and len(self.schedulers) < _MAX_SCHEDULERS and is_name(name):
            self.schedulers += (name,)

    def shape(self, pod: Pod) -> cluster.Pod:
        return pod_shape(pod, self.devices.requests(pod), self.cards)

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
                self._assume_room(decision.uid, decision.shape, decision.choice)
                self._index(decision.uid, PodFacts.of(pod, decision.choice))

    def candidates(self, ranking: Ranking, shape: cluster.Pod) -> Candidates:
        """A copy of what a ranking was made from."""
        rows = ranking.rows
        return Candidates(
            self.cluster.names(rows),
            ranking.scores,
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
            self._metrics.assumptions.labels("withdrawn").inc()

    def expire(self) -> None:
        self.refusals.expire()
        for uid in self.ledger.expire():
            self._vacate(uid)
            self._metrics.assumptions.labels("expired").inc()

    def claim_allocated(self, uid: str) -> None:
        """The claim now counts the GPUs, so the pod's assumed placement must not count them again."""
        decision = self.ledger.find(uid)
        if decision and decision.shape and decision.choice and not decision.shadow:
            requests = replace(decision.shape.requests, gpus=0)
            self._assume_room(uid, replace(decision.shape, requests=requests), decision.choice)

    def count_pod(self, uid: str, shape: cluster.Pod, node: str) -> None:
        if self._assumed.pop(uid, None) != (shape, node):  # Mostly it is there already.
            super().count_pod(uid, shape, node)

    def put_pod(self, pod: Pod) -> None:
        super().put_pod(pod)
        if not pod.finished and pod.has_condition("PodScheduled", reason="Unschedulable"):
            # A pod that fits nowhere never reaches the webhooks, yet it is the demand to leave room for.
            self.note_arrival(pod.metadata.uid, self.shape(pod))

    def drop_pod(self, uid: str) -> None:
        self.forget(uid)
        self._waiting.pop(uid, None)
        super().drop_pod(uid)

    def pod_changed(self, uid: str, old: BoundPod | None, new: BoundPod | None) -> None:
        if new is not None and old is None:
            self.note_arrival(uid, new.shape)
            self._waiting.pop(uid, None)
            self._compare_with_choice(new)
        super().pod_changed(uid, old, new)
        if new is None:
            self._pod_index.drop(uid)
        else:
            self._index(uid, new.facts)

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        earlier = self.cluster.row(name)
        self.steering.node_changed(name, old.expects if old else None, new.expects if new else None)
        super().node_changed(name, old, new)
        row = self.cluster.row(name)
        self._pod_index.move_node(name, row)
        if new is None:
            self._node_index.drop(earlier)
            self.names.drop(earlier)
            return
        self._node_index.put(row, new)
        if old is None:
            self.names.put(name, row)
            self.cluster.set_refusing(name, name in self.refusals.until)

    def _compare_with_choice(self, pod: BoundPod) -> None:
        """Note where a pod really went, while that node is still without it."""
        node = pod.facts.node
        logged = self.decisions.find(pod.facts.namespace, pod.name)
        if logged is not None and logged.uid == pod.uid:
            logged.bound = node
        if (decision := self.ledger.close(pod.uid)) is None:
            return
        (self._confirmed if decision.choice == node else self._corrected).inc()
        if (shortlist := decision.shortlist) is None:  # There was only one node.
            return
        decision.shed_features()
        row = self.cluster.row(node)
        if node == decision.choice:
            decision.agreement = Agreement.AGREED
        elif row >= 0 and self.cluster.signature(row) == shortlist.signature:
            decision.agreement = Agreement.EQUIVALENT
        else:
            decision.agreement = Agreement.DISAGREED
        self._choices[decision.shadow, decision.agreement].inc()
        if logged is decision and node not in shortlist.names:
            ranking = decision.placer.rank(self.cluster, pod.shape, self.cluster.rows([node]))
            decision.elsewhere = self.candidates(ranking, pod.shape) if len(ranking.rows) else None

    def _index(self, uid: str, facts: PodFacts) -> None:
        self._pod_index.put(uid, facts, self.cluster.row(facts.node))

    def _assume_room(self, uid: str, shape: cluster.Pod, node: str) -> None:
        self.cluster.add_pod(uid, shape, node)
        self._assumed[uid] = shape, node

    def _vacate(self, uid: str) -> None:
        self._assumed.pop(uid, None)
        self.cluster.remove_pod(uid)
        self._pod_index.drop(uid)
