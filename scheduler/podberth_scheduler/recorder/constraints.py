"""Sorts a pod's constraints into the nodes that it may use, rules about other pods, and the rest."""

from collections.abc import Iterator
from typing import NamedTuple

from podberth_model.placement import spreading
from podberth_model.recording.records import Demand
from podberth_scheduler.extender.preferences import HOSTNAME, ZONE
from podberth_scheduler.kube.objects import Labels, NodeTerm, Taint, Toleration
from podberth_scheduler.kube.requests import Amounts, amounts
from podberth_scheduler.kube.selectors import (
    Selector,
    equal_to,
    node_matches,
    required_node_terms,
    selector_of,
    tolerated,
)
from podberth_scheduler.recorder.objects import Node, Pod
from podberth_scheduler.state.namespaces import Services
from podberth_scheduler.state.pod_index import CONTROLLER_LABEL, Term, spreading_controller

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Offer(NamedTuple):
    """What decides which pods a node takes, apart from its free room."""

    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    devices: frozenset[str]

    @classmethod
    def of(cls, node: Node) -> "Offer":
        taints = (node.spec.taints or ()) + ((_CORDON,) if node.spec.unschedulable else ())
        devices = _devices(amounts(node.status.allocatable))
        return cls(node.metadata.name, node.metadata.labels or {}, taints, frozenset(devices))


class Need(NamedTuple):
    """What a pod asks of a node. Pods with equal needs share a pool."""

    terms: tuple[NodeTerm, ...]
    tolerations: tuple[Toleration, ...]
    devices: tuple[str, ...]

    @classmethod
    def of(cls, pod: Pod, requests: Amounts) -> "Need":
        return cls(required_node_terms(pod.spec), pod.spec.tolerations or (), _devices(requests))

    def met_by(self, node: Offer) -> bool:
        return (
            node.devices.issuperset(self.devices)
            and not self.minds(node.taints, "NoSchedule", "NoExecute")
            and (
                not self.terms or any(node_matches(t, name=node.name, labels=node.labels) for t in self.terms)
            )
        )

    def minds(self, taints: tuple[Taint, ...], *effects: str) -> bool:
        return any(taint.effect in effects and not tolerated(taint, self.tolerations) for taint in taints)


def _devices(held: Amounts) -> tuple[str, ...]:
    return tuple(sorted(name for name, amount in held.items() if amount and "/" in name))


class PodRule(NamedTuple):
    demand: Demand
    counted: Term  # without weight or topology key, so that equal selectors share a group
    key: str
    skew: int = 1


def pod_rules(pod: Pod, services: Services) -> Iterator[PodRule]:
    namespace, labels = pod.metadata.namespace, pod.metadata.labels or {}

    def neighbours(selector: Selector) -> Term:
        return Term(0, "", selector, (namespace,), None)

    apart = pod.spec.affinity.pod_anti_affinity if pod.spec.affinity else None
    for term in apart.required or () if apart else ():
        across = None if term.namespace_selector is None else selector_of(term.namespace_selector)
        namespaces = term.namespaces or ((namespace,) if across is None else ())
        counted = Term(0, "", selector_of(term.label_selector), namespaces, across)
        yield PodRule(Demand.APART, counted, term.topology_key)
    for own in pod.spec.topology_spread_constraints or ():
        same = equal_to({key: labels[key] for key in own.match_label_keys or () if key in labels})
        if selector := selector_of(own.label_selector) + same:  # Here an empty selector counts no pods.
            demand = Demand.SPREAD if own.when_unsatisfiable == "ScheduleAnyway" else Demand.EVEN
            yield PodRule(demand, neighbours(selector), own.topology_key, min(max(own.max_skew, 1), 2**20))
    if not pod.spec.topology_spread_constraints:
        siblings = services.selector_for(namespace, labels)
        if controller := spreading_controller(pod):
            siblings += equal_to({CONTROLLER_LABEL: controller})
        if siblings:
            yield PodRule(Demand.SPREAD, neighbours(siblings), HOSTNAME, spreading.HOST_SKEW)
            yield PodRule(Demand.SPREAD, neighbours(siblings), ZONE, spreading.ZONE_SKEW)


def unmodelled(pod: Pod, requests: Amounts, *, discouraged: bool) -> tuple[str, ...]:
    """Name the pod's constraints that a replay leaves out."""
    spec, affinity = pod.spec, pod.spec.affinity
    kinds = (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity) if affinity else ()
    found = {
        "persistent volumes": any(v.persistent_volume_claim or v.ephemeral for v in spec.volumes or ()),
        "host ports": any(port.host_port for c in spec.containers or () for port in c.ports or ()),
        "required pod affinity": affinity and affinity.pod_affinity and affinity.pod_affinity.required,
        "preferred affinity": any(kind and kind.preferred for kind in kinds),
        "PreferNoSchedule taints": discouraged,
        "resource claims": spec.resource_claims,
        "huge pages": any(amount and name.startswith("hugepages-") for name, amount in requests.items()),
        "ephemeral storage": requests.get("ephemeral-storage"),
        "minDomains": any((own.min_domains or 1) > 1 for own in spec.topology_spread_constraints or ()),
    }
    return tuple(kind for kind, present in found.items() if present)
