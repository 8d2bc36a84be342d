"""A cluster view that turns each change into records."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from podberth_model.cluster.price_list import INSTANCE_TYPE, REGION, PriceList, capacity_type_of
from podberth_model.placement import cluster
from podberth_model.recording import records
from podberth_model.recording.blockers import Blocker
from podberth_model.recording.records import GENERAL_SCHEDULERS, HOST, MIB, MOST, VOLUMES, AnyRecord
from podberth_scheduler.kube.eligibility import SOFT, Eligibility, NodeInfo, untolerated
from podberth_scheduler.kube.objects import HOSTNAME, Budget, Node, PersistentVolume, Pod, Taint
from podberth_scheduler.kube.requests import amounts, pod_requests
from podberth_scheduler.kube.selectors import SelectorIndex, selector_of
from podberth_scheduler.kube.store import Store
from podberth_scheduler.kube.usage import Sample
from podberth_scheduler.recorder.names import Names
from podberth_scheduler.recorder.volumes import Volumes, both, zones_in
from podberth_scheduler.state.eviction import REPLACING, blocker_of, protected
from podberth_scheduler.state.pod_index import PodFacts, PodIndex, Term
from podberth_scheduler.state.rules import PodRule, pod_rules, shunning_rules, unmodelled
from podberth_scheduler.state.shapes import card_of, node_price, pod_shape, pod_slots, resources_of
from podberth_scheduler.state.view import ClusterView

# A pod first seen on a node, this soon after its creation, named the node itself.
_JUST_CREATED = 30.0
NODE_POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
)
_Key = TypeVar("_Key")


@dataclass(slots=True)
class _KnownPod:
    record: records.Pod
    key: tuple[str, str]  # namespace and name
    created: float
    node: str = ""


class Journal(ClusterView):
    def __init__(
        self, names: Names, prices: PriceList | None = None, *, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__()
        self._prices, self._protected = prices or PriceList(), set[str]()
        self.volumes = volumes = Volumes()
        self.volume_store = Store[PersistentVolume](self.lock, volumes.claims, volumes.put, volumes.drop)
        self._budgets: dict[str, records.Budget] = {}  # By UID.
        self.budget_store = Store[Budget](self.lock, self._budgets, self.put_budget, self.drop_budget)
        self.pods: dict[str, _KnownPod] = {}  # Pending ones too, so it stands in for `bound`.
        self.pod_store = Store(self.lock, self.pods, self.put_pod, self.drop_pod)
        self._names, self._clock = names, clock
        self._new: list[AnyRecord] = []
        self._following = False
        self._numbers = itertools.count()
        self._by_number: dict[int, _KnownPod] = {}
        self._index = PodIndex()  # Its rows are the pods' numbers.
        self._pools: dict[Eligibility, str] = {}
        self._groups: dict[Term, str] = {}
        self._selectors: SelectorIndex[Term] = SelectorIndex()
        self._keys: set[str] = set()  # The topology keys that rules have named.
        self._soft_taints: Counter[Taint] = Counter()

    def now(self) -> float:
        return round(self._clock(), 3)

    def take(self) -> list[AnyRecord]:
        """Return what has happened since the last call."""
        new, self._new = self._new, []
        return new

    def opening(self, now: float) -> list[AnyRecord]:
        """Return the whole cluster, to start a segment with, in place of what `take` has yet to return."""
        self._forget_unused()
        self._new, self._following = [], True
        lines: list[AnyRecord] = [self._node_record(node, now) for node in self.nodes.values()]
        for pod in sorted(self.pods.values(), key=lambda pod: (pod.created, pod.key)):
            lines.append(replace(pod.record, time=now))
            if pod.node:
                lines.append(records.Bound(now, pod.record.number, self._names(pod.node)))
        return [*lines, *(replace(each, time=now) for each in self._budgets.values()), records.Synced(now)]

    def put_node(self, node: Node) -> None:
        name = node.metadata.name
        changed = (name in self._protected) != bool(protected(node.annotations))
        self._protected ^= {name} if changed else set()
        super().put_node(node)
        if changed:
            self._new.append(self._node_record(self.nodes[name], self.now()))

    def put_budget(self, budget: Budget) -> None:
        meta, allowed = budget.metadata, min(max(budget.status.disruptions_allowed, 0), MOST)
        group = self._group(Term(0, "", selector_of(budget.spec.selector), (meta.namespace,), None))
        record = records.Budget(0, self._names(f"{meta.namespace}/{meta.name}"), group, allowed)
        if record != self._budgets.get(meta.uid):
            self._budgets[meta.uid] = record
            self._new.append(replace(record, time=self.now()))

    def drop_budget(self, uid: str) -> None:
        if budget := self._budgets.pop(uid, None):
            self._new.append(records.Budget(self.now(), budget.name))

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        self._soft_taints = self._soft_taints - _soft(old) + _soft(new)
        if new is None:
            self._protected.discard(name)
        now = self.now()
        self._new.append(self._node_record(new, now) if new else records.Gone(now, self._names(name)))

    def put_pod(self, pod: Pod) -> None:
        uid, node = pod.metadata.uid, pod.spec.node_name
        if pod.finished or pod.spec.scheduling_gates:
            self.drop_pod(uid)
            return
        shape = pod_shape(pod, pod_requests(pod))
        known, requests = self.pods.get(uid), self._room(shape.requests)
        blocker = blocker_of(pod)
        if shape.daemon and blocker is not Blocker.DO_NOT_DISRUPT:  # Nothing else lets it keep its node.
            blocker = Blocker.NONE
        if known is None:
            known = self._add(pod, shape, blocker)
        elif (known.record.requests, known.record.blocker) != (requests, blocker):
            known.record = replace(known.record, time=self.now(), requests=requests, blocker=blocker)
            self._new.append(known.record)
        if node and not known.node:
            known.node = node
            self._new.append(records.Bound(self.now(), known.record.number, self._names(node)))

    def drop_pod(self, uid: str) -> None:
        if pod := self.pods.pop(uid, None):
            self._index.drop(uid)
            del self._by_number[pod.record.number]
            self._new.append(records.Ended(self.now(), pod.record.number))

    def put_usage(self, nodes: Iterable[Sample], pods: Iterable[Sample]) -> None:
        of_nodes = {self._names(sample.name): sample for sample in nodes}
        by_key = {(sample.namespace, sample.name): sample for sample in pods}
        of_pods = {
            pod.record.number: sample
            for pod in self.pods.values()
            # A sample from before the pod was created is of an earlier pod with the same name.
            if pod.node and (sample := by_key.get(pod.key)) and sample.taken >= pod.created
        }
        if of_nodes or of_pods:
            self._new.append(records.Usage(self.now(), *_columns(of_nodes), *_columns(of_pods)))

    def _add(self, pod: Pod, shape: cluster.Pod, blocker: Blocker) -> _KnownPod:
        metadata, requests, now = pod.metadata, pod_requests(pod), self.now()
        limits = [amounts(c.resources.limits) for c in pod.spec.containers or () if c.resources]
        named_its_node = self._following and bool(pod.spec.node_name) and now - pod.created < _JUST_CREATED
        pinned, need, facts = shape.daemon or named_its_node, Eligibility.of(pod), PodFacts.of(pod, "")
        rules = tuple(self._rule(rule) for rule in (*pod_rules(pod, self.services), *shunning_rules(pod)))
        discouraged = bool(untolerated(self._soft_taints, need.tolerations, SOFT))
        left_out = () if pinned else unmodelled(pod, requests, discouraged=discouraged)
        zones, owner, scheduler = None, pod.controller, pod.spec.scheduler_name
        if (mountable := self.volumes.terms_of(pod)) is not None:
            need = need._replace(terms=both(need.terms, mountable))
            zones = tuple(map(self._names, sorted(zones_in(mountable))))
            left_out = tuple(kind for kind in left_out if kind != VOLUMES)
        record = records.Pod(
            now,
            number=next(self._numbers),
            uid=self._names(metadata.uid),
            name=self._names(f"{metadata.namespace}/{metadata.name}"),
            owner=self._names(shape.owner),
            requests=self._room(shape.requests),
            cpu_limit=min(sum(limit.get("cpu", 0) for limit in limits), MOST),
            daemon=shape.daemon,
            pinned=pinned,
            pool="" if pinned else self._pool(need),
            groups=tuple(self._groups_of(facts)),
            rules=rules,
            unmodelled=left_out,
            controller=owner.kind if owner and owner.kind in REPLACING else "",
            revision=self._names.digest(shape.revision) if shape.revision else "",
            scheduler=scheduler if scheduler in GENERAL_SCHEDULERS else self._names(scheduler),
            blocker=blocker,
            volume_zones=zones,
        )
        known = _KnownPod(record, (metadata.namespace, metadata.name), pod.created)
        self.pods[metadata.uid] = self._by_number[record.number] = known
        self._index.put(metadata.uid, facts, record.number)
        self._new.append(record)
        return known

    def _room(self, held: cluster.Resources) -> records.Room:
        extended = {self._names(name): int(min(amount, MOST)) for name, amount in held.extended.items()}
        return records.Room(
            int(min(held.cpu, MOST)), int(min(held.memory, MOST)), min(held.gpus, MOST), extended
        )

    def _node_record(self, node: NodeInfo, now: float) -> records.Node:
        names, labels, price = self._names, node.labels, node_price(node, self._prices)
        return records.Node(
            now,
            name=names(node.name),
            room=self._room(resources_of(node.allocatable)),
            pod_slots=min(pod_slots(node), MOST),
            card_model=names(card_of(node).model),
            domains={names(key): names(node.labels[key]) for key in sorted(self._keys & node.labels.keys())},
            pools=tuple(pool for need, pool in self._pools.items() if need.admits(node)),
            instance_type=names(labels.get(INSTANCE_TYPE, "")),
            capacity_type=capacity_type_of(labels),
            region=names(labels.get(REGION, "")),
            node_pool=names(next(filter(None, map(labels.get, NODE_POOL_LABELS)), "")),
            price=price.hourly,
            virtual=price.virtual,
            slices=price.slices,
            protected=node.name in self._protected,
        )

    def _pool(self, need: Eligibility) -> str:
        if need not in self._pools:
            pool = self._pools[need] = self._names.digest(need)
            members = tuple(self._names(node.name) for node in self.nodes.values() if need.admits(node))
            self._new.append(records.Pool(self.now(), pool, members))
        return self._pools[need]

    def _rule(self, rule: PodRule) -> records.Rule:
        if rule.key != HOSTNAME and rule.key not in self._keys:
            self._keys.add(rule.key)
            self._new += [self._node_record(node, self.now()) for node in self.nodes.values()]
        key = HOST if rule.key == HOSTNAME else self._names(rule.key)
        return records.Rule(rule.demand, self._group(rule.counted), key, rule.skew)

    def _group(self, term: Term) -> str:
        if term not in self._groups:
            group = self._groups[term] = self._names.digest(term)
            self._selectors.add(term, term.selector)
            members = sorted(self._index.rows_matching(term, self.namespaces).tolist())
            for pod in map(self._by_number.__getitem__, members):
                pod.record = replace(pod.record, groups=(*pod.record.groups, group))
            self._new.append(records.Group(self.now(), group, tuple(members)))
        return self._groups[term]

    def _groups_of(self, pod: PodFacts) -> Iterator[str]:
        for term in self._selectors.matching(pod.labels):
            if term.covers(pod.namespace, self.namespaces.labels(pod.namespace)):
                yield self._groups[term]

    def _forget_unused(self) -> None:
        """Drop the pools and groups that no pod asks for any more, so that memory stays bounded."""
        pools = {pod.record.pool for pod in self.pods.values()}
        groups = {rule.group for pod in self.pods.values() for rule in pod.record.rules}
        groups |= {budget.group for budget in self._budgets.values()}
        self._pools = {need: pool for need, pool in self._pools.items() if pool in pools}
        for term in [term for term, group in self._groups.items() if group not in groups]:
            self._selectors.remove(term, term.selector)
            del self._groups[term]
        for pod in self.pods.values():
            pod.record = replace(pod.record, groups=tuple(filter(groups.__contains__, pod.record.groups)))


def _soft(node: NodeInfo | None) -> Counter[Taint]:
    return Counter(taint for taint in (node.taints if node else ()) if taint.effect in SOFT)


def _columns(samples: dict[_Key, Sample]) -> tuple[list[_Key], list[int], list[int]]:
    """Return the keys, the millicores and the MiB."""
    cpu = [round(min(sample.cpu, MOST)) for sample in samples.values()]
    return list(samples), cpu, [round(min(sample.memory / MIB, MOST)) for sample in samples.values()]
