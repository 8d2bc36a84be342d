"""An inventory that turns each change into records."""

import time
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.compiled import Flags
from podberth_model.recording import records
from podberth_model.recording.records import AnyRecord
from podberth_scheduler.kube.autoscaling import Hpa
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import Budget, Node
from podberth_scheduler.kube.resources import HPAS
from podberth_scheduler.kube.store import Named
from podberth_scheduler.kube.workloads import Workload
from podberth_scheduler.state.describer import Describer, Reading
from podberth_scheduler.state.inventory import HeldPod, Inventory
from podberth_scheduler.state.pod_index import PodFacts, PodIndex
from podberth_scheduler.state.samples import Samples

_Stated = facts.Node | facts.Pod | facts.Budget | facts.Workload | records.Scaled


class Journal(Inventory):
    """It says nothing until its first `opening`."""

    def __init__(self, reading: Reading, *, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._reading, self._names = reading, reading.names
        self._new: list[AnyRecord] = []
        self._index = PodIndex()  # Its rows are the pods' numbers.
        self._said: dict[tuple[type, str], _Stated] = {}  # of the nodes, budgets and workloads
        self._describer, self._announced, self._surveyed = Describer(self, reading), (0, 0, 0), True
        self.hpas = Named[Hpa](self.lock, self._hpa_changed)  # Only suggested requests heed them.
        self.stores = {HPAS: self.hpas.store, **self.stores}

    def now(self) -> float:
        return round(self.clock(), 3)

    def take(self) -> list[AnyRecord]:
        """Return what has happened since the last call."""
        if self.following and not self._surveyed:
            self._describer.survey()
            self._say_nodes()
        new, self._new, self._surveyed = self._new, [], True
        return new

    def opening(self, now: float) -> list[AnyRecord]:
        """Return the whole cluster, to start a segment with, in place of what `take` has yet to return."""
        # A new one, so that unused pools and groups are forgotten.
        self._describer = describer = Describer(self, self._reading)
        cluster = describer.cluster(now)
        self._announced = len(describer.pools), len(describer.groups), describer.node_terms
        self._new, self.following, self._surveyed = [], True, True
        others: list[_Stated] = [*cluster.nodes, *cluster.budgets, *cluster.workloads]
        others += [self._scaled(hpa, now) for hpa in self.hpas.items.values()]
        self._said = {(type(each), each.name): replace(each, time=0) for each in others}
        return [*others, *sorted(cluster.pods, key=lambda pod: (pod.created, pod.name)), records.Synced(now)]

    def record_usage(self, nodes: Samples, pods: Samples, seconds: float) -> Flags:
        with self.lock:
            known = super().record_usage(nodes, pods, seconds)
            if usage := self._describer.usage(self.now()):
                self._new.append(usage)
        return known

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None or new is None or old.metadata.labels != new.metadata.labels:
            self._surveyed = False
        if self.following and new:
            self._say(self._describer.node(new, 0))
        elif self.following and old:
            self._said.pop((facts.Node, name := self._names(old.metadata.name)), None)
            self._new.append(records.Gone(self.now(), name))

    def devices_changed(self, node: str | None) -> None:
        if item := self.nodes.items.get(("", node or "")):
            self.node_changed(item, item)

    def groups_changed(self) -> None:
        self._surveyed = False

    def budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        if self.following and (item := new or old):
            budget = self._describer.budget(item, 0)
            self._announce()
            self._say(budget if new else facts.Budget(0, budget.name))

    def workload_changed(self, kind: str, old: Workload | None, new: Workload | None) -> None:
        if self.following and (item := new or old) and (workload := self._describer.workload(kind, item, 0)):
            self._say(workload if new else facts.Workload(0, workload.name))

    def _hpa_changed(self, old: Hpa | None, new: Hpa | None) -> None:
        if self.following and (item := new or old):
            scaled = self._scaled(item, 0)
            self._say(scaled if new else records.Scaled(0, scaled.name))

    def _scaled(self, hpa: Hpa, now: float) -> records.Scaled:
        name = self._names(f"{hpa.metadata.namespace}/{hpa.metadata.name}")
        return records.Scaled(now, name, self._names(hpa.workload), hpa.resources)

    def pod_changed(self, old: HeldPod | None, new: HeldPod | None) -> None:
        if new is None:
            assert old is not None
            self._index.drop(old.uid)
            self._new.append(records.Ended(self.now(), old.number))
            return
        if self.following and old and new.node and replace(old, node=new.node) == new:
            self._new.append(records.Bound(self.now(), new.number, self._names(new.node)))
        elif self.following:
            pod = self._describer.pod(new, self.now())
            self._announce()
            self._new.append(pod)
        if old is None or old.template is not new.template:
            self._index.put(new.uid, PodFacts.of(new.template.pod, ""), new.number)

    def _say(self, fact: _Stated) -> None:
        """Most updates of an object change no fact."""
        if self._said.get(key := (type(fact), fact.name)) != fact:
            self._said[key] = fact
            self._new.append(replace(fact, time=self.now()))

    def _say_nodes(self) -> None:
        for node in self.nodes.items.values():
            self._say(self._describer.node(node, 0))

    def _announce(self) -> None:
        """Record the members of the pools and groups that are new, and the nodes for a new key or driver."""
        describer, (pools, groups, keys), now = self._describer, self._announced, self.now()
        self._announced = len(describer.pools), len(describer.groups), describer.node_terms
        for pool, name in islice(reversed(describer.pools.items()), len(describer.pools) - pools):
            nodes = (node for node in map(NodeInfo.of, self.nodes.items.values()) if pool.admits(node))
            self._new.append(records.Pool(now, name, tuple(self._names(node.name) for node in nodes)))
        for group, name in islice(reversed(describer.groups.items()), len(describer.groups) - groups):
            members = self._index.rows_matching(
                group.term, self.namespaces, terminating=group.with_terminating
            )
            self._new.append(records.Group(now, name, tuple(sorted(members.tolist()))))
        if describer.node_terms > keys:
            self._say_nodes()
