"""Turns the pods' selectors, tolerations, anti-affinity and spreading into the planner's constraints."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from podberth_model.cluster.constraints import (
    APART,
    SHUN,
    Constraints,
    Lists,
    Profiles,
    enter_all,
    new_constraints,
)
from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Flags, Longs
from podberth_model.queue.state import pods_that_fit
from podberth_model.recording.records import Demand
from podberth_scheduler.kube.eligibility import SOFT, Eligibility, untolerated
from podberth_scheduler.kube.objects import HOSTNAME, NodeTerm, Pod, WeightedNodeTerm
from podberth_scheduler.kube.requests import Amounts, pod_requests
from podberth_scheduler.kube.selectors import SelectorIndex, node_matches
from podberth_scheduler.repack.marks import TAINT
from podberth_scheduler.repack.view import Snapshot
from podberth_scheduler.state.pod_index import PodFacts, Term, affinity_terms
from podberth_scheduler.state.room import Needs, Room
from podberth_scheduler.state.rules import pod_rules
from podberth_scheduler.state.view import Requests

_UNSEEN = "ephemeral-storage", "hugepages-"


class _Group(NamedTuple):
    """The pods that a term selects; or, if `holders`, those that have it as required anti-affinity."""

    term: Term
    with_terminating: bool = False
    holders: bool = False


def _kind(pod: Pod) -> bytes:
    """Replicas are of one kind, so their rules are worked out once."""
    meta, spec, owner = pod.metadata, pod.spec, pod.controller
    parts = meta.namespace, meta.labels, owner, spec.affinity, spec.topology_spread_constraints
    return msgspec.msgpack.encode((*parts, meta.deletion_timestamp is None))


def _profiles(snapshot: Snapshot, pods: list[Pod], keys: dict[str, int]) -> Profiles:
    """Return a profile for each pod. Topology keys are numbered in `keys`."""
    groups: dict[_Group, int] = {}
    rules: list[list[int]] = [[] for _ in pods]
    memberships: list[list[int]] = [[] for _ in pods]

    def number(group: _Group) -> int:
        return groups.setdefault(group, len(groups))

    def add(at: int, kind: int, group: _Group, key: str, skew: int = 1) -> None:
        rules[at] += kind, number(group), keys.setdefault(key, len(keys)), skew

    for at, pod in enumerate(pods):
        for rule in pod_rules(pod, snapshot.services):
            kind = list(Demand).index(rule.demand)
            add(at, kind, _Group(rule.counted, kind == APART), rule.key, rule.skew)
            if kind == APART:
                memberships[at].append(
                    number(_Group(rule.counted._replace(topology_key=rule.key), holders=True))
                )
        for term in affinity_terms(pod, placed=False):
            if term.weight < 0:
                add(at, SHUN, _Group(term._replace(weight=0, topology_key="")), term.topology_key)
    index = SelectorIndex[_Group]()
    for group in groups:
        index.add(group, group.term.selector)
    for at, pod in enumerate(pods):
        facts = PodFacts.of(pod, "")
        for group in index.matching(facts.labels):
            if not group.term.covers(facts.namespace, snapshot.namespaces.labels(facts.namespace)):
                continue
            if group.holders:  # Another pod's anti-affinity bars this one too.
                add(at, APART, group, group.term.topology_key)
            elif group.with_terminating or not facts.terminating:
                memberships[at].append(groups[group])
    return Profiles(Lists.of(rules), Lists.of([sorted(set(each)) for each in memberships]))


class _Pools:
    """Sets of nodes, as rows of flags. Pool 0 is every node."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._size = snapshot, len(snapshot.state.nodes)
        self._numbers: dict[tuple[Needs, tuple[WeightedNodeTerm, ...], int], int] = {}
        self.allowed = [np.ones(self._size, np.bool_)]
        self.eligible = [np.zeros(self._size, np.bool_)]
        self._room = cache(self._find_room)
        self._matching, self._admitting = cache(self._find_matching), cache(self._find_admitting)

    def _flags(self, found: Iterator[int]) -> Flags:
        flags = np.zeros(self._size, np.bool_)
        flags[list(found)] = True
        return flags

    def _find_matching(self, term: NodeTerm) -> Flags:
        nodes = self._snapshot.nodes.items()
        return self._flags(
            row for row, node in nodes if node_matches(term, name=node.name, labels=node.labels)
        )

    def _find_admitting(self, need: Eligibility) -> Flags:
        """A node with somebody else's PreferNoSchedule taint is no target."""
        return self._flags(
            row
            for row, node in self._snapshot.nodes.items()
            if need.admits(node)
            and not untolerated((each for each in node.taints if each.key != TAINT), need.tolerations, SOFT)
        )

    def _find_room(self, requests: Requests) -> Flags:
        """The planner does not count these resources, so a node that is short of them is no target."""
        nodes, need = self._snapshot.nodes, Needs(requests, Eligibility((), (), ()))
        room = Room(nodes.values(), self._snapshot.holders, [need])
        slots = pods_that_fit(room.free(), room.demand(requests))
        return self._flags(row for row, node in nodes.items() if slots[room.rows[node.name]] >= 1)

    def of(self, pod: Pod, requests: Amounts, home: int) -> int:
        """A pod never moves to a node that its preferred node affinity likes less than its own."""
        affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
        liked = affinity.preferred or () if affinity else ()
        least = sum(
            each.weight * (home != NOWHERE and self._matching(each.preference)[home]) for each in liked
        )
        unseen = tuple(each for each in requests.items() if each[1] and each[0].startswith(_UNSEEN))
        key = Needs(unseen, need := Eligibility.of(pod, requests)), liked, least
        if key not in self._numbers:
            self._numbers[key] = len(self.allowed)
            weights = sum(each.weight * self._matching(each.preference) for each in liked)
            allowed = np.any([self._matching(term) for term in need.terms] or [self._present()], axis=0)
            self.allowed.append(allowed)
            allowed = allowed & self._room(unseen) if unseen else allowed
            self.eligible.append(allowed & self._admitting(need._replace(terms=())) & (weights >= least))
        return self._numbers[key]

    def _present(self) -> Flags:
        return self._flags(iter(self._snapshot.nodes))


def _domains(snapshot: Snapshot, key: str) -> Longs:
    codes: dict[str | None, int] = {None: 0}
    domains = np.zeros(len(snapshot.state.nodes), np.int64)
    for row, node in snapshot.nodes.items():
        domains[row] = codes.setdefault(node.labels.get(key), len(codes))
    return domains


def constraints_of(snapshot: Snapshot, movers: Collection[int]) -> tuple[Constraints, Flags]:
    """Return the constraints, with every placed pod entered, and where each pool's pods may go."""
    state, pools, keys = snapshot.state, _Pools(snapshot), {HOSTNAME: 0}
    pool, profile = np.zeros((2, len(state.pods)), np.int64)
    homes, kinds, examples = state.pods["node"].tolist(), dict[bytes, int](), [Pod()]
    for row, pod in snapshot.rows.items():
        profile[row] = kinds.setdefault(_kind(pod), len(examples))
        if profile[row] == len(examples):
            examples.append(pod)
        if row in movers:
            bound = snapshot.bound.get(pod.metadata.uid)
            pool[row] = pools.of(pod, dict(bound.requests) if bound else pod_requests(pod), homes[row])
    profiles = _profiles(snapshot, examples, keys)
    domains = np.array([_domains(snapshot, key) for key in keys], np.int32)[1:]
    constraints = new_constraints(profiles, np.array(pools.allowed), domains, pool, profile)
    enter_all(constraints, np.array(homes, np.int32))
    return constraints, np.array(pools.eligible)
