"""The one fit rule: how many of a Job's pods the nodes' free room takes. Every resource counts."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from podberth_model.compiled import Flags, Floats, Longs
from podberth_model.queue.state import CPU, GPU, Nodes, Shapes, pods_that_fit, slots_by_card
from podberth_scheduler.kube.eligibility import Eligibility, NodeInfo
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.requests import GPU_ENDINGS, Amounts, whole
from podberth_scheduler.state.view import BoundPod, Requests

POD_SLOTS = 3  # The column.


class Needs(NamedTuple):
    """All that decides where one pod fits."""

    requests: Requests
    eligibility: Eligibility

    @classmethod
    def of(cls, pod: Pod, requests: Amounts) -> Self:
        asked = tuple(sorted(each for each in requests.items() if each[1]))
        return cls(asked, Eligibility.of(pod, requests))


def gpus_in(requests: Iterable[tuple[str, int]]) -> float:
    return sum(amount for name, amount in requests if name.endswith(GPU_ENDINGS)) / 1000


def first_filled(slots: Floats, count: int) -> Floats:
    """Return how many of so many pods each place takes, if they are filled in order."""
    return np.diff(np.minimum(np.cumsum(slots), count), prepend=0)


class Room:
    """A cluster at one moment, as tables with a row for each node.

    The columns are GPUs of any kind, millicores, bytes, pod slots, and whatever else is `asked` for.
    """

    def __init__(self, nodes: Iterable[NodeInfo], pods: Iterable[BoundPod], asked: Iterable[Needs]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.rows = {node.name: row for row, node in enumerate(self.nodes)}
        others = {name for needs in asked for name, _ in needs.requests} - {"cpu", "memory", "pods"}
        self._columns = {name: at for at, name in enumerate(["cpu", "memory", "pods", *sorted(others)], CPU)}
        self.allocatable = self.table(self._vector(node.allocatable.items()) for node in self.nodes)
        self._admitting = cache(lambda rules: np.array([*map(rules.admits, self.nodes)], np.bool_))
        self.demand = cache(lambda requests: self._vector([*requests, ("pods", 1000)]))
        bound = [pod for pod in pods if pod.facts.node in self.rows]
        self._pod_rows = np.array([self.rows[pod.facts.node] for pod in bound], np.int64)
        self._pod_priority = np.array([pod.priority for pod in bound])
        self._pod_demand = self.table(self.demand(pod.requests) for pod in bound)

    def eligible(self, needs: Needs) -> Flags:
        return self._admitting(needs.eligibility)

    def shapes(self, jobs: Sequence[tuple[Needs, int]]) -> Shapes:
        """Each job is what one of its pods needs, and how many pods it has."""
        return Shapes(
            self.table(self.demand(needs.requests) for needs, _ in jobs),
            np.array([count for _, count in jobs], np.int64),
            np.array([self.eligible(needs) for needs, _ in jobs], np.bool_).reshape(
                len(jobs), len(self.nodes)
            ),
        )

    def which_fit(self, free: Floats, shapes: Shapes) -> Flags:
        """`fits`, for many jobs at once. It is compiled."""
        return slots_by_card(Nodes(free, np.zeros(len(free), np.int64), 1), shapes)[:, 0] >= shapes.pods

    def table(self, rows: Iterable[Floats]) -> Floats:
        return np.array(list(rows), np.float64).reshape(-1, len(self._columns) + 1)

    def free(self, *, evicting_below: float = -np.inf) -> Floats:
        """Return what the bound pods leave, or would leave if those of a lower priority were gone."""
        free, staying = self.allocatable.copy(), self._pod_priority >= evicting_below
        np.subtract.at(free, self._pod_rows[staying], self._pod_demand[staying])
        return free

    def slots(self, free: Floats, needs: Needs) -> Floats:
        """Return how many such pods each node takes."""
        return np.where(self.eligible(needs), pods_that_fit(free, self.demand(needs.requests)), 0)

    def fits(self, free: Floats, needs: Needs, count: int) -> bool:
        return bool(self.slots(free, needs).sum() >= count)

    def pack(self, free: Floats, needs: Needs, count: int) -> Longs:
        """Take room for as many of these pods as fit, fullest node first. Return the pods on each node."""
        order, pods = np.lexsort((free[:, CPU], free[:, GPU])), np.zeros(len(free), np.int64)
        pods[order] = first_filled(self.slots(free, needs)[order], count)
        free -= pods[:, None] * self.demand(needs.requests)
        return pods

    def _vector(self, thousandths: Iterable[tuple[str, int]]) -> Floats:
        pairs, vector = list(thousandths), np.zeros(len(self._columns) + 1)
        vector[GPU] = gpus_in(pairs)
        for name, amount in pairs:
            if name in self._columns:
                vector[self._columns[name]] += amount if name == "cpu" else whole(amount)
        return vector
