"""The cluster's nodes and their room, as arrays."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from podberth_model.compiled import Flags, Floats, Longs
from podberth_model.queue.state import CPU, GPU, pods_that_fit
from podberth_scheduler.kube.objects import Taint
from podberth_scheduler.kube.requests import amounts, pod_requests
from podberth_scheduler.kube.selectors import node_matches, tolerated
from podberth_scheduler.queue.entries import Entry, Seen, Shape
from podberth_scheduler.queue.objects import Node
from podberth_scheduler.state.shapes import node_shape

POD_SLOTS = 3
Product = tuple[tuple[str, str], ...]  # a card's labels
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


def gpus_in(requests: Iterable[tuple[str, int]]) -> float:
    return sum(amount for name, amount in requests if name.endswith(("/gpu", "/gpu.shared"))) / 1000


def _admits(node: Node, shape: Shape) -> bool:
    # Where a taint is named for a device, an admission plugin gives the toleration to pods that ask for it.
    devices = {name for name, _ in shape.requests if "/" in name}
    taints = [*(node.spec.taints or ()), *[_CORDON] * node.spec.unschedulable]
    barring = (each for each in taints if each.effect != "PreferNoSchedule" and each.key not in devices)
    name, labels = node.metadata.name, node.metadata.labels or {}
    matched = not shape.terms or any(node_matches(term, name=name, labels=labels) for term in shape.terms)
    return matched and all(tolerated(taint, shape.tolerations) for taint in barring)


class Layout:
    """Columns are all GPUs, millicores, bytes, pod slots, and then whatever else a queued job asks for."""

    def __init__(self, seen: Seen, entries: Sequence[Entry]) -> None:
        nodes = sorted(seen.nodes, key=lambda node: node.metadata.name)
        self.names = [node.metadata.name for node in nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        asked = {name for entry in entries for name, _ in entry.shape.requests} - {"cpu", "memory", "pods"}
        self._columns = {
            name: column for column, name in enumerate(["cpu", "memory", "pods", *sorted(asked)], CPU)
        }
        self.width = len(self._columns) + 1
        self.allocatable = self.table(
            self._vector(amounts(node.status.allocatable).items()) for node in nodes
        )

        products = [node_shape(node).card.product for node in nodes]
        self.cards: list[Product] = sorted(set(products)) or [()]
        self.card: Longs = np.array([self.cards.index(product) for product in products], np.int64)

        bound = [pod for pod in seen.pods if pod.spec.node_name in self.rows]
        self._pod_rows = np.array([self.rows[pod.spec.node_name] for pod in bound], np.int64)
        self._pod_priority = np.array([pod.spec.priority or 0 for pod in bound])
        self._pod_demand = self.table(
            self._vector([*pod_requests(pod).items(), ("pods", 1000)]) for pod in bound
        )
        self.eligible = cache(lambda shape: np.array([_admits(node, shape) for node in nodes], np.bool_))

    def table(self, rows: Iterable[Floats]) -> Floats:
        return np.array(list(rows), np.float64).reshape(-1, self.width)

    def demand(self, shape: Shape) -> Floats:
        return self._vector([*shape.requests, ("pods", 1000)])

    def card_name(self, card: int) -> str:
        return self.cards[card][0][1] if card < len(self.cards) and self.cards[card] else ""

    def room(self, *, evicting_below: float = -np.inf) -> Floats:
        """Return what the bound pods leave, or would leave if those of a lower priority were gone."""
        room, staying = self.allocatable.copy(), self._pod_priority >= evicting_below
        np.subtract.at(room, self._pod_rows[staying], self._pod_demand[staying])
        return room

    def takes(self, room: Floats, entry: Entry) -> bool:
        return bool(self._slots(room, entry.shape).sum() >= entry.count)

    def pack(self, room: Floats, shape: Shape, count: int) -> Longs:
        """Take room for as many of these pods as fit, fullest node first. Return the pods on each node."""
        order, pods = np.lexsort((room[:, CPU], room[:, GPU])), np.zeros(len(room), np.int64)
        pods[order] = np.diff(np.minimum(np.cumsum(self._slots(room, shape)[order]), count), prepend=0)
        room -= pods[:, None] * self.demand(shape)
        return pods

    def _slots(self, room: Floats, shape: Shape) -> Floats:
        eligible: Flags = self.eligible(shape)
        return pods_that_fit(room, self.demand(shape)) * eligible

    def _vector(self, thousandths: Iterable[tuple[str, int]]) -> Floats:
        pairs, vector = list(thousandths), np.zeros(self.width)
        vector[GPU] = gpus_in(pairs)
        for name, amount in pairs:
            if name in self._columns:
                vector[self._columns[name]] += amount if name == "cpu" else -(-amount // 1000)
        return vector
