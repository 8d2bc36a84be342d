"""A pod's rules about nodes and other pods, before their pools and groups have names."""

from collections.abc import Iterator
from typing import NamedTuple

from podberth_model.cluster.facts import Demand
from podberth_scheduler.kube.eligibility import CORDON, HARD, SOFT, NodeInfo, untolerated
from podberth_scheduler.kube.objects import (
    Affinity,
    Expression,
    NodeTerm,
    Pod,
    PodAffinity,
    SpreadConstraint,
    Toleration,
)
from podberth_scheduler.kube.selectors import NOTHING, node_matches, required_node_terms
from podberth_scheduler.state.autoscalers import PASSING
from podberth_scheduler.state.namespaces import Services
from podberth_scheduler.state.pod_index import Term, affinity_terms
from podberth_scheduler.state.spreading import PREFERRED, spreading_of
from podberth_scheduler.state.volumes import Terms, both

_PASSING = tuple(Toleration(key, operator="Exists") for key in PASSING)


class Pool(NamedTuple):
    """The nodes that match one of the terms, and have no taint of these effects that is not tolerated."""

    terms: Terms = ()
    effects: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    devices: tuple[str, ...] = ()
    cordons: bool = False  # whether a cordon counts as a taint

    def admits(self, node: NodeInfo) -> bool:
        taints = node.taints if self.cordons else (each for each in node.taints if each is not CORDON)
        matching = (node_matches(term, name=node.name, labels=node.labels) for term in self.terms)
        return (
            all(map(node.allocatable.get, self.devices))
            and not untolerated(taints, self.tolerations, self.effects)
            and (not self.terms or any(matching))
        )


class Group(NamedTuple):
    """The pods that a term selects. It has no weight or topology key, so equal selectors share a group."""

    term: Term
    with_terminating: bool = True

    @classmethod
    def of(cls, term: Term) -> "Group":
        return cls(term._replace(weight=0, topology_key=""))


class PodRule(NamedTuple):
    demand: Demand
    group: Group | None = None
    key: str = ""
    skew: int = 1
    pool: Pool | None = None
    min_domains: int = 1
    weight: int = 0
    default: bool = False


def _bounded(number: int | None) -> int:
    return min(max(number or 1, 1), 2**20)


def _required(pod: Pod, affinity: PodAffinity | None) -> list[Term]:
    return [Term.of(term, pod.metadata.namespace) for term in (affinity.required if affinity else None) or ()]


def _counted_nodes(pod: Pod, constraint: SpreadConstraint) -> Pool:
    """A node counts only if it has the key of each of the pod's own constraints that are as hard."""
    own = pod.spec.topology_spread_constraints or ()
    keys = [each.topology_key for each in own if each.when_unsatisfiable == constraint.when_unsatisfiable]
    terms: Terms = (NodeTerm(tuple(Expression(key, "Exists") for key in keys)),) if keys else ()
    if constraint.node_affinity_policy != "Ignore":
        terms = both(terms, required_node_terms(pod.spec))
    return (
        Pool(terms, HARD, pod.spec.tolerations or ())
        if constraint.node_taints_policy == "Honor"
        else Pool(terms)
    )


def pod_rules(pod: Pod, services: Services) -> Iterator[PodRule]:
    namespace, affinity = pod.metadata.namespace, pod.spec.affinity or Affinity()
    for term in _required(pod, affinity.pod_anti_affinity):
        yield PodRule(Demand.APART, Group.of(term), term.topology_key)
    together = _required(pod, affinity.pod_affinity)
    for term in together:  # Only a pod that matches all the terms counts for any of them.
        selector = tuple(expression for each in together for expression in each.selector)
        yield PodRule(Demand.TOGETHER, Group.of(term._replace(selector=selector)), term.topology_key)
    for constraint, selector in spreading_of(pod, services):
        demand = Demand.SPREAD if constraint.when_unsatisfiable == PREFERRED else Demand.EVEN
        skew, least = _bounded(constraint.max_skew), _bounded(constraint.min_domains)
        # Here an empty selector counts no pods.
        group = Group(Term(0, "", selector or NOTHING, (namespace,), None), with_terminating=False)
        pool, default = _counted_nodes(pod, constraint), not pod.spec.topology_spread_constraints
        yield PodRule(demand, group, constraint.topology_key, skew, pool, least, default=default)
    for term in affinity_terms(pod, placed=False):
        if term.weight:
            yield PodRule(Demand.SHUN if term.weight < 0 else Demand.NEAR, Group.of(term), term.topology_key)
    for each in (affinity.node_affinity.preferred if affinity.node_affinity else None) or ():
        yield PodRule(Demand.LIKE, pool=Pool((each.preference,)), weight=_bounded(each.weight))
    yield PodRule(Demand.TOLERATE, pool=Pool((), SOFT, (*(pod.spec.tolerations or ()), *_PASSING)))


def host_ports(pod: Pod) -> Iterator[tuple[str, str]]:
    """Yield what the pod takes on its node, and what no other pod there may take. Each names a group."""
    sidecars = (each for each in pod.spec.init_containers or () if each.restart_policy == "Always")
    for container in (*sidecars, *(pod.spec.containers or ())):
        for port in (each for each in container.ports or () if each.host_port > 0):
            number = f"{port.protocol or 'TCP'} {port.host_port}"
            yield number, number if port.host_ip in ("", "0.0.0.0") else f"{number} {port.host_ip}"


def unmodelled(pod: Pod) -> Iterator[str]:
    """Name the pod's constraints, other than those of its volumes, that its rules leave out."""
    spec, affinity = pod.spec, pod.spec.affinity or Affinity()
    containers = (*(spec.init_containers or ()), *(spec.containers or ()))
    if spec.resource_claims or pod.status.extended_resource_claim_status:
        yield "resource claims"
    if affinity.pod_affinity and affinity.pod_affinity.preferred:
        yield "preferred pod affinity"
    if len({term[-2:] for term in _required(pod, affinity.pod_affinity)}) > 1:
        yield "required pod affinity terms for different namespaces"
    if (spec.host_network and spec.host_users is False) or any(
        each.restart_policy_rules for each in containers
    ):
        yield "a need for a feature that nodes declare"
    if spec.scheduling_group or spec.workload_ref:
        yield "a scheduling group"
