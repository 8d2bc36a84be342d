"""A member's free room at one moment, less what Jobs on their way there will take."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs
from podberth_model.dispatch.fit import fits, spread
from podberth_model.placement.cluster import Resources
from podberth_scheduler.dispatch.copies import JOB_LABEL
from podberth_scheduler.dispatch.jobs import Job
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.kube.objects import Node, NodeTerm, Toleration
from podberth_scheduler.kube.requests import amounts, pod_requests
from podberth_scheduler.kube.selectors import node_matches, required_node_terms, tolerated
from podberth_scheduler.state.shapes import pod_shape

_MOST_PODS = 100_000  # of one Job that are counted


class Rules(NamedTuple):
    """Which nodes a pod may use."""

    terms: tuple[NodeTerm, ...]
    tolerations: tuple[Toleration, ...]
    devices: frozenset[str]  # The cache counts all vendors' GPUs as one resource.

    def admit(self, node: Node) -> bool:
        name, labels = node.metadata.name, node.metadata.labels or {}
        barriers = (taint for taint in node.spec.taints or () if taint.effect != "PreferNoSchedule")
        return (
            (not self.terms or any(node_matches(term, name=name, labels=labels) for term in self.terms))
            and all(tolerated(taint, self.tolerations) for taint in barriers)
            and (not self.devices or all(map(amounts(node.status.allocatable).get, self.devices)))
        )


class Need(NamedTuple):
    each: Resources
    pods: int
    rules: Rules

    @classmethod
    def of(cls, job: Job) -> "Need":
        pod = job.spec.template
        devices = frozenset(name for name, amount in pod_requests(pod).items() if amount and "/" in name)
        rules = Rules(required_node_terms(pod.spec), pod.spec.tolerations or (), devices)
        return cls(pod_shape(pod, frozenset()).requests, min(job.pods_at_once, _MOST_PODS), rules)

    @property
    def total(self) -> Floats:
        return np.array([self.each.cpu, self.each.memory], np.float64) * self.pods


class Room:
    def __init__(self, cache: Cache, nodes: Sequence[Node], sent: Sequence[Job]) -> None:
        with cache.lock:
            self._nodes = [node for node in nodes if node.metadata.name in cache.nodes]
            names = [node.metadata.name for node in self._nodes]
            views = [cache.cluster.node(name) for name in names]
            slots = [cache.nodes[name][1].pod_slots for name in names]
            bound = Counter(pod.facts.labels.get(JOB_LABEL) for pod in cache.bound.values())
        self._extended = sorted({name for view in views for name in view.allocatable.extended})
        shape = (len(views), 4 + len(self._extended))
        self._whole = np.reshape(
            [self._row(v.allocatable, n) for v, n in zip(views, slots, strict=True)], shape
        )
        requested = np.reshape([self._row(view.requested, view.pods) for view in views], shape)
        self._free = self._whole - requested
        self._rows: dict[Rules, Longs] = {}
        self.capacity: Floats = self._whole[:, :2].sum(axis=0)
        # A node counts as what its pods request or what it uses, whichever is more.
        measured = np.reshape([view.use for view in views], (len(views), 2))
        self.used: Floats = np.maximum(requested[:, :2], measured).sum(axis=0)
        for job in sent:
            if (unbound := job.pods_at_once - bound[job.metadata.uid]) > 0:
                self.take(Need.of(job)._replace(pods=min(unbound, _MOST_PODS)))

    def fits(self, need: Need) -> bool:
        return fits(self._free[self._usable(need.rules)], self._row(need.each, 1), need.pods)

    def could_run(self, need: Need) -> bool:
        """Whether a node could take one of its pods, once others have left."""
        return fits(self._whole[self._usable(need.rules)], self._row(need.each, 1), 1)

    def take(self, need: Need) -> None:
        rows = self._usable(need.rules)
        free = self._free[rows]
        spread(free, self._whole[rows], self._row(need.each, 1), np.empty(need.pods, np.int64))
        self._free[rows] = free
        self.used += need.total

    def _row(self, held: Resources, pods: int) -> Floats:
        extended = (held.extended.get(name, 0) for name in self._extended)
        return np.array([held.cpu, held.memory, pods, held.gpus, *extended], np.float64)

    def _usable(self, rules: Rules) -> Longs:
        if rules not in self._rows:
            self._rows[rules] = np.flatnonzero([rules.admit(node) for node in self._nodes])
        return self._rows[rules]
