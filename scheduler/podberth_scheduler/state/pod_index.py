"""Where the pods are that a selector matches, and which pods' affinity terms match a newcomer."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from podberth_scheduler.kube.objects import Labels, Pod, PodTerm, Struct
from podberth_scheduler.kube.selectors import Selector, SelectorIndex, matches, selector_of
from podberth_scheduler.state.namespaces import Namespaces
from podberth_scheduler.state.node_index import Rows

# Not a legal label key, so it clashes with none. It lets a selector name the pods of one controller.
CONTROLLER_LABEL = "<controller>"
_SPREAD_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")
_HARD_AFFINITY_WEIGHT = 1  # kube-scheduler's default hardPodAffinityWeight.
_NONE: Set[int] = frozenset()

K = TypeVar("K")


class Term(NamedTuple):
    """A pod affinity term. Anti-affinity has a negative weight."""

    weight: int
    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None

    @classmethod
    def of(cls, term: PodTerm, namespace: str) -> "Term":
        """The term, with no weight, of a pod in this namespace."""
        across = None if term.namespace_selector is None else selector_of(term.namespace_selector)
        namespaces = term.namespaces or ((namespace,) if across is None else ())
        return cls(0, term.topology_key, selector_of(term.label_selector), namespaces, across)

    def covers(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None and matches(self.namespace_selector, labels)
        )


def spreading_controller(pod: Pod) -> str | None:
    """The pod's controller, if it is of a kind whose pods kube-scheduler spreads by default."""
    owner = pod.controller
    return f"{owner.kind}/{owner.name}" if owner and owner.kind in _SPREAD_KINDS else None


def affinity_terms(pod: Pod, *, placed: bool) -> tuple[Term, ...]:
    """The terms that kube-scheduler scores. Once a pod is placed, its required affinity attracts too."""
    affinity = pod.spec.affinity
    if affinity is None:
        return ()
    weighted: list[tuple[int, PodTerm]] = []
    for sign, group in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        if group is not None:
            weighted += [(sign * term.weight, term.pod_affinity_term) for term in group.preferred or ()]
    if placed and affinity.pod_affinity is not None:
        weighted += [(_HARD_AFFINITY_WEIGHT, term) for term in affinity.pod_affinity.required or ()]
    weights: dict[Term, int] = {}  # A term that is given twice counts twice.
    for weight, term in weighted:
        key = Term.of(term, pod.metadata.namespace)
        weights[key] = weights.get(key, 0) + weight
    return tuple(term._replace(weight=weight) for term, weight in weights.items())


@lru_cache(maxsize=4096)
def _shared_labels(pairs: tuple[tuple[str, str], ...], controller: str | None) -> Labels:
    """Replicas share one dictionary, which nobody changes. Other pods at least share its strings."""
    labels = {sys.intern(key): sys.intern(value) for key, value in pairs}
    if controller:
        labels[CONTROLLER_LABEL] = sys.intern(controller)
    return labels


class PodFacts(Struct, frozen=True):
    namespace: str
    node: str
    labels: Labels
    terms: tuple[Term, ...]
    terminating: bool

    @classmethod
    def of(cls, pod: Pod, node: str) -> "PodFacts":
        labels = _shared_labels(tuple((pod.metadata.labels or {}).items()), spreading_controller(pod))
        return cls(
            namespace=sys.intern(pod.metadata.namespace),
            node=sys.intern(node),
            labels=labels,
            terms=affinity_terms(pod, placed=True),
            terminating=pod.metadata.deletion_timestamp is not None,
        )


class PodIndex:
    """Each pod has a numbered slot. Queries are set operations on slots, with no Python loop over pods."""

    def __init__(self) -> None:
        self._pods: dict[str, tuple[int, PodFacts]] = {}
        self._free: list[int] = []
        self._rows: Rows = np.full(1024, -1, np.int32)  # By slot; -1 while the node is unknown.
        self._on_node: dict[str, set[int]] = {}
        self._in_namespace: dict[str, set[int]] = {}
        self._labelled: dict[tuple[str, str], dict[str, set[int]]] = {}  # (namespace, key) -> value -> slots
        self._terminating: set[int] = set()
        self._holders: dict[Term, set[int]] = {}
        self._terms: SelectorIndex[Term] = SelectorIndex()

    def put(self, uid: str, facts: PodFacts, row: int) -> None:
        if (held := self._pods.get(uid)) and held[1] == facts:  # As when an assumed pod is bound.
            self._rows[held[0]] = row
            return
        self.drop(uid)
        slot = self._free.pop() if self._free else len(self._pods)
        if slot == len(self._rows):
            self._rows = np.concatenate([self._rows, self._rows])
        self._pods[uid] = slot, facts
        self._rows[slot] = row
        self._on_node.setdefault(facts.node, set()).add(slot)
        self._in_namespace.setdefault(facts.namespace, set()).add(slot)
        for key, value in facts.labels.items():
            self._labelled.setdefault((facts.namespace, key), {}).setdefault(value, set()).add(slot)
        if facts.terminating:
            self._terminating.add(slot)
        for term in facts.terms:
            if term not in self._holders:
                self._terms.add(term, term.selector)
            self._holders.setdefault(term, set()).add(slot)

    def drop(self, uid: str) -> None:
        if uid not in self._pods:
            return
        slot, facts = self._pods.pop(uid)
        self._free.append(slot)
        _take_out(self._on_node, facts.node, slot)
        _take_out(self._in_namespace, facts.namespace, slot)
        for key, value in facts.labels.items():
            values = self._labelled[facts.namespace, key]
            _take_out(values, value, slot)
            if not values:
                del self._labelled[facts.namespace, key]
        self._terminating.discard(slot)
        for term in facts.terms:
            _take_out(self._holders, term, slot)
            if term not in self._holders:
                self._terms.remove(term, term.selector)

    def move_node(self, node: str, row: int) -> None:
        """The node has appeared at this row, or has gone (-1)."""
        self._rows[list(self._on_node.get(node, ()))] = row

    def rows_matching(self, term: Term, namespaces: Namespaces, *, terminating: bool = True) -> Rows:
        """The node row of each pod that an affinity term counts."""
        covered: Iterable[str] = term.namespaces
        if term.namespace_selector is not None:
            covered = [name for name in self._in_namespace if term.covers(name, namespaces.labels(name))]
        return self.rows_of(term.selector, covered, terminating=terminating)

    def rows_of(self, selector: Selector, namespaces: Iterable[str], *, terminating: bool) -> Rows:
        """The node row of each matching pod. `terminating` says whether pods being deleted count."""
        slots: set[int] = set()
        for namespace in namespaces:
            slots |= self._select(selector, namespace)
        return self._known_rows(slots if terminating else slots - self._terminating)

    def terms_matching(
        self, labels: Labels, *, namespace: str, namespace_labels: Labels
    ) -> Iterator[tuple[Term, Rows]]:
        """Each placed pods' term that matches these labels, with the node row of each pod that holds it."""
        for term in self._terms.matching(labels):
            if term.covers(namespace, namespace_labels):
                yield term, self._known_rows(self._holders[term])

    def _select(self, selector: Selector, namespace: str) -> Set[int]:
        wanted: list[Set[int]] = [self._in_namespace.get(namespace, _NONE)]
        unwanted: list[Set[int]] = []
        for expression in selector:
            values = self._labelled.get((namespace, expression.key), {})
            if expression.operator in ("In", "NotIn"):
                groups = [values[value] for value in expression.values or () if value in values]
            else:
                groups = list(values.values())
            slots = groups[0] if len(groups) == 1 else set().union(*groups)
            (wanted if expression.operator in ("In", "Exists") else unwanted).append(slots)
        found, *others = sorted(wanted, key=len)
        for other in others:
            found = found & other
        for other in unwanted:
            found = found - other
        return found

    def _known_rows(self, slots: Collection[int]) -> Rows:
        rows = self._rows[np.fromiter(slots, np.intp, len(slots))]
        return rows[rows >= 0]


def _take_out(groups: dict[K, set[int]], key: K, slot: int) -> None:
    groups[key].discard(slot)
    if not groups[key]:
        del groups[key]
