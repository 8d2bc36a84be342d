"""Has an autoscaler start a plan's nodes, and holds them until the plan is carried through or withdrawn.

A placeholder that no purchase under way claims is deleted. That one rule ends a purchase, and clears up after
a write whose answer was lost and after an earlier leader.
"""

import logging
import time
from dataclasses import dataclass, field

from podberth_model.cluster.facts import Facts
from podberth_model.cluster.offers import kind_name
from podberth_model.plan.plan import Commitment
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.objects import PRESENT, Metadata, Node
from podberth_scheduler.repack.catalogue import Catalogue
from podberth_scheduler.repack.lessons import Lessons
from podberth_scheduler.repack.metrics import Outcome, RepackMetrics
from podberth_scheduler.repack.placeholders import (
    Placeholders,
    is_kept_off_by_label,
    label_present,
    nodes_like,
)
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.state.autoscalers import LEAVING

log = logging.getLogger(__name__)

_LAG_SECONDS = 10.0  # for a watch to show a write
_LABEL_SECONDS = 0.5  # for kube-scheduler's to


@dataclass
class Order:
    """One node of a purchase."""

    name: str  # in the plan
    kind: str  # empty for a node that was there already
    node: str = ""


@dataclass
class Purchase:
    sources: frozenset[str]
    about: Metadata  # the node that its Events are on
    before: frozenset[str]  # the nodes that were there
    deadline: float  # for its nodes, and then for its next move
    began: float = field(default_factory=time.time)
    orders: dict[str, Order] = field(default_factory=dict)  # by the placeholder's UID
    waiting: bool = True
    strangers: dict[str, float] = field(default_factory=dict)  # since when each new node has stood empty


class Buyer:
    def __init__(
        self,
        runtime: ControllerRuntime,
        view: RepackView,
        catalogue: Catalogue,
        metrics: RepackMetrics,
        settings: Settings,
    ) -> None:
        self._runtime, self._view, self._catalogue, self._metrics = runtime, view, catalogue, metrics
        self._timeout, self.placeholders = settings.start_seconds, Placeholders(runtime.writer, settings)
        self.lessons = Lessons(start_timeout=self._timeout, removal_timeout=settings.removal_seconds)
        self._applies = settings.apply
        self.commitment: Commitment | None = None
        self._purchase: Purchase | None = None

    @property
    def under_way(self) -> bool:
        return self._purchase is not None

    @property
    def waiting(self) -> bool:
        return self._purchase is not None and self._purchase.waiting

    def watch(self, facts: Facts) -> None:
        held = {pod.spec.node_name for pod in self._view.placeholders.snapshot().values()}
        for name in self.lessons.watch(facts, held):
            if self._applies and (node := self._catalogue.node(name)):
                message = "Nothing removes it, so Podberth now uses it as room that is paid for"
                self._runtime.events.say(node.metadata, "NodeStays", message, kind="Node", warning=True)
        self._metrics.staying.set(len(self.lessons.staying))

    def go_on(self, commitment: Commitment | None, facts: Facts, *, carrying: bool) -> None:
        """Take the due part of a new plan. `carrying` says that the plan goes on with the last one's."""
        if self._purchase and commitment and carrying and self.commitment:
            if len(commitment.targets) < len(self.commitment.targets):
                self._purchase.deadline = time.time() + self._timeout
            elif time.time() >= self._purchase.deadline:
                self.withdraw(Outcome.CHANGED, "its pods could not be moved in time")
                return
        elif purchase := self._purchase:
            if any(pod.node in purchase.sources and not pod.daemon for pod in facts.pods):
                self.withdraw(Outcome.CHANGED, "the cluster has changed, and its moves no longer hold")
            else:
                self.lessons.carried_through(purchase.sources)
                self._end(Outcome.CARRIED_THROUGH)
            return
        self.commitment = commitment
        if commitment and commitment.started:
            self._begin(commitment)

    def follow(self) -> None:
        """Note the nodes that have come, and withdraw the purchase if one cannot serve."""
        if (purchase := self._purchase) is None:
            return
        pods, now, lacking = self._view.placeholders.snapshot(), time.time(), []
        measured = set(self._view.usage[0].keys)
        for uid, order in purchase.orders.items():
            name = order.node or (pods[uid].spec.node_name if uid in pods else "")
            node = self._view.nodes.items.get(("", name))
            lost = uid not in pods and now > purchase.began + _LAG_SECONDS
            if lost or (order.node and (node is None or _is_leaving(node))):
                self.withdraw(
                    Outcome.TAKEN_AWAY, f"{name or order.name} or its placeholder was taken away", order
                )
                return
            if order.kind and name in purchase.before:
                self.withdraw(Outcome.CHANGED, f"a placeholder landed on {name}, which was there already")
                return
            # A node with no sample is taken to use all that is requested there, and would hold less.
            if node and not _is_leaving(node) and (name in measured or not measured):
                order.node = name
            else:
                lacking.append(order)
        if not lacking:
            self._arrive(purchase)
        elif now >= purchase.deadline:
            self.withdraw(Outcome.NO_NODE, f"{lacking[0].name} did not come", *lacking)
        elif stranger := self._stranger(purchase, now):
            self.withdraw(Outcome.OTHER_KIND, f"{stranger} came in place of {lacking[0].name}", *lacking)

    def withdraw(self, outcome: Outcome, why: str, *at_fault: Order) -> None:
        if purchase := self._purchase:
            log.warning("withdrew the plan to replace %s: %s", ", ".join(sorted(purchase.sources)), why)
            message = f"Podberth no longer replaces it, because {why}"
            self._runtime.events.say(purchase.about, "PurchaseWithdrawn", message, kind="Node", warning=True)
            self.lessons.withdrawn(filter(None, (order.kind for order in at_fault)), time.time())
            self._end(outcome)
        self.commitment = None

    def forget(self) -> None:
        self.commitment = self._purchase = None
        self._metrics.in_flight.set(0)

    def remove_strays(self) -> None:
        claimed, writer = self._purchase.orders if self._purchase else {}, self._runtime.writer
        for uid, pod in self._view.placeholders.snapshot().items():
            if uid not in claimed and self.placeholders.is_own(pod) and not pod.metadata.deletion_timestamp:
                writer.delete(pod.path, uid=uid)
        for node in () if self.waiting else self._view.node_objects.snapshot().values():
            if PRESENT in (node.metadata.labels or ()):
                self._label(node, present=False)

    def _label(self, node: Node, *, present: bool) -> None:
        if stored := label_present(self._runtime.writer, node.metadata.name, present=present):
            self._view.node_objects.wrote(node, stored)

    def _begin(self, commitment: Commitment) -> None:
        nodes = {node.metadata.name: node for node in self._view.node_objects.snapshot().values()}
        likes = {each.like: like for each in commitment.started if (like := self._catalogue.node(each.like))}
        if not (
            commitment.sources <= nodes.keys() and all(each.like in likes for each in commitment.started)
        ):
            self.commitment = None
            return
        about = nodes[min(commitment.sources)].metadata
        self._purchase = purchase = Purchase(
            commitment.sources, about, frozenset(nodes), time.time() + self._timeout
        )
        try:
            for like in filter(is_kept_off_by_label, likes.values()):
                for node in nodes_like(like, nodes.values()):
                    self._label(node, present=True)
            self._runtime.stop.wait(_LABEL_SECONDS)
            for name in commitment.opened & nodes.keys():
                purchase.orders[self.placeholders.hold(nodes[name])] = Order(name, "")
            for each in commitment.started:
                if not self._runtime.leading:
                    return
                uid = self.placeholders.start(likes[each.like], nodes.values())
                purchase.orders[uid] = Order(each.node.name, kind_name(each.node))
        except ApiError as error:
            at_fault = (Order("", kind_name(each.node)) for each in commitment.started)
            self.withdraw(Outcome.REFUSED, f"a placeholder was refused: {error.cause}", *at_fault)
            return
        purchase.began, cost = time.time(), sum(each.hourly_cost for each in commitment.started)
        names = ", ".join(each.node.name for each in commitment.started)
        replaced = ", ".join(sorted(commitment.sources))
        message = f"Starting {names}, for {cost:.4g} an hour, to replace {replaced}"
        log.info("%s", message)
        self._runtime.events.say(about, "StartingNodes", message, kind="Node")
        self._metrics.started.inc(len(commitment.started))
        self._metrics.in_flight.set(cost)

    def _stranger(self, purchase: Purchase, now: float) -> str:
        """Return a new node that has long had no pod, for which the autoscaler may go on starting others."""
        nodes = {node.metadata.name: node for node in self._view.node_objects.snapshot().values()}
        new = {name for name in nodes.keys() - purchase.before if not _is_leaving(nodes[name])}
        if new:
            pods = self._view.pod_objects.snapshot().values()
            new -= {
                pod.spec.node_name
                for pod in pods
                if not (pod.controller and pod.controller.kind in ("DaemonSet", "Node"))
            }
        purchase.strangers = {name: purchase.strangers.get(name, now) for name in new}
        return next(
            (name for name, since in purchase.strangers.items() if now - since > self._timeout / 3), ""
        )

    def _arrive(self, purchase: Purchase) -> None:
        if purchase.waiting and self.commitment:
            names = {order.name: order.node for order in purchase.orders.values()}
            targets = {uid: names.get(name, name) for uid, name in self.commitment.targets.items()}
            self.commitment = Commitment(purchase.sources, targets)
            purchase.waiting, purchase.deadline = False, time.time() + self._timeout

    def _end(self, outcome: Outcome) -> None:
        self._metrics.purchases.labels(outcome).inc()
        self.forget()


def _is_leaving(node: Node) -> bool:
    tainted = any(taint.key in LEAVING for taint in node.spec.taints or ())
    return tainted or bool(node.spec.unschedulable or node.metadata.deletion_timestamp)
