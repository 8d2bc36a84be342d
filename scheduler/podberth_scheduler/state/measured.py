"""A cluster view that also keeps the model's state of the cluster, in which usage is recorded."""

from collections import Counter

import numpy as np

from podberth_model.placement.cluster import Cluster
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.state.shapes import Card, card_of, pod_slots, resources_of
from podberth_scheduler.state.view import BoundPod, ClusterView


class MeasuredView(ClusterView):
    def __init__(self) -> None:
        super().__init__()
        self.cluster = Cluster()
        self.sampled = np.zeros(1)  # By node row: when its usage was measured, if it was.
        self.bound_by_name: dict[tuple[str, str], BoundPod] = {}  # Usage samples carry no UID.
        self._card_counts: Counter[Card] = Counter()

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        self._card_counts += Counter([card_of(new)] if new else [])
        self._card_counts -= Counter([card_of(old)] if old else [])
        self.cards = frozenset(card for card in self._card_counts if card.resources)
        if new is None:
            self.cluster.remove_node(name)
        else:
            room, model = resources_of(new.allocatable), card_of(new).model
            self.cluster.set_node(name, allocatable=room, pod_slots=pod_slots(new), card_model=model)

    def pod_changed(self, uid: str, old: BoundPod | None, new: BoundPod | None) -> None:
        if old is not None and self.bound_by_name.get((old.facts.namespace, old.name)) is old:
            del self.bound_by_name[old.facts.namespace, old.name]
        if new is None:
            self.cluster.remove_pod(uid)
            return
        self.bound_by_name[new.facts.namespace, new.name] = new
        if old is None or (old.shape, old.facts.node) != (
            new.shape,
            new.facts.node,
        ):  # Else its sample stays.
            self.cluster.add_pod(uid, new.shape, new.facts.node)
