"""A cluster view that also keeps the model's state of the cluster, in which usage is recorded."""

import logging
from collections import Counter

import numpy as np

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.cluster.price_list import PRICE_ANNOTATION, SPOT, PriceList, capacity_type_of, read_price
from podberth_model.compiled import Flags
from podberth_model.placement.cluster import Cluster, Pod
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import ARCHITECTURE, ZONE, Sample
from podberth_scheduler.state.samples import Samples
from podberth_scheduler.state.shapes import Card, card_of, node_price, pod_slots, resources_of
from podberth_scheduler.state.view import BoundPod, ClusterView

log = logging.getLogger(__name__)


class MeasuredView(ClusterView):
    def __init__(self, prices: PriceList | None = None, min_on_demand: int = MIN_ON_DEMAND) -> None:
        super().__init__()
        self.cluster, self.prices = Cluster(min_on_demand), prices or PriceList()
        self.badly_priced: set[str] = set()  # Nodes whose annotation is no price.
        self.sampled = np.zeros(1)  # By node row: when its usage was measured, if it was.
        self.bound_by_name: dict[tuple[str, str], BoundPod] = {}  # Usage samples carry no UID.
        self._card_counts: Counter[Card] = Counter()

    def uid_of(self, sample: Sample) -> str | None:
        pod = self.bound_by_name.get((sample.namespace, sample.name))  # One look-up needs no lock.
        return pod.uid if pod and sample.taken >= pod.created else None

    def record_usage(self, nodes: Samples, pods: Samples, seconds: float) -> Flags:
        # Looking up every pod takes too long to do under the lock, so it is done before and then checked.
        cluster, found = self.cluster, self.cluster.find_pods(pods.keys)
        with self.lock:
            rows = cluster.rows(nodes.keys)
            self.sampled = np.zeros(len(cluster.state.nodes))
            self.sampled[rows[rows >= 0]] = nodes.values[rows >= 0, 0]
            cluster.record_samples(
                rows, nodes.values[:, 1:], found.rows(), pods.values[:, 1:], seconds=seconds
            )
        return rows >= 0

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        self._card_counts += Counter([card_of(new)] if new else [])
        self._card_counts -= Counter([card_of(old)] if old else [])
        self.cards = frozenset(card for card in self._card_counts if card.resources)
        self.badly_priced.discard(name)
        if new is None:
            self.cluster.remove_node(name)
            return
        if new.hourly_price is not None and read_price(new.hourly_price) is None:
            self.badly_priced.add(name)
            if old is None or old.hourly_price != new.hourly_price:
                log.warning(
                    "node %s: ignoring %s: %.40r is no price", name, PRICE_ANNOTATION, new.hourly_price
                )
        price = node_price(new, self.prices)
        room, model = resources_of(new.allocatable), card_of(new).model
        self.cluster.set_node(name, allocatable=room, pod_slots=pod_slots(new), card_model=model, price=price)
        zone, architecture = (new.labels.get(key, "") for key in (ZONE, ARCHITECTURE))
        on_demand = capacity_type_of(new.labels) != SPOT
        self.cluster.set_site(
            name, zone=zone, architecture=architecture, on_demand=on_demand, marked=new.marked
        )

    def claims_changed(self, node: str, new: BoundPod | None) -> None:
        if new is None:
            self.cluster.remove_pod(f"claims/{node}")
        else:
            self.cluster.add_pod(new.uid, new.shape, node)

    def count_pod(self, uid: str, shape: Pod, node: str) -> None:
        self.cluster.add_pod(uid, shape, node)

    def pod_changed(self, uid: str, old: BoundPod | None, new: BoundPod | None) -> None:
        if old is not None and self.bound_by_name.get((old.facts.namespace, old.name)) is old:
            del self.bound_by_name[old.facts.namespace, old.name]
        if new is None:
            self.cluster.remove_pod(uid)
            return
        self.bound_by_name[new.facts.namespace, new.name] = new
        # A pod that is added again loses its sample.
        if old is None or (old.shape, old.facts.node) != (new.shape, new.facts.node):
            self.count_pod(uid, new.shape, new.facts.node)
        if new.facts.terminating:
            self.cluster.set_leaving(uid)
