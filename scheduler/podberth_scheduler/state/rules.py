"""A pod's rules about other pods, and its constraints that those rules leave out."""

from collections.abc import Iterator
from typing import NamedTuple

from podberth_model.recording.records import VOLUMES, Demand
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.requests import Amounts
from podberth_scheduler.state.namespaces import Services
from podberth_scheduler.state.pod_index import Term, affinity_terms
from podberth_scheduler.state.spreading import PREFERRED, spreading_of


class PodRule(NamedTuple):
    demand: Demand
    counted: Term  # without weight or topology key, so that equal selectors share a group
    key: str
    skew: int = 1


def pod_rules(pod: Pod, services: Services) -> Iterator[PodRule]:
    namespace = pod.metadata.namespace
    apart = pod.spec.affinity.pod_anti_affinity if pod.spec.affinity else None
    for term in apart.required or () if apart else ():
        yield PodRule(Demand.APART, Term.of(term, namespace)._replace(topology_key=""), term.topology_key)
    for constraint, selector in spreading_of(pod, services):
        if selector:  # Here an empty selector counts no pods.
            demand = Demand.SPREAD if constraint.when_unsatisfiable == PREFERRED else Demand.EVEN
            counted, skew = Term(0, "", selector, (namespace,), None), min(max(constraint.max_skew, 1), 2**20)
            yield PodRule(demand, counted, constraint.topology_key, skew)


def shunning_rules(pod: Pod) -> Iterator[PodRule]:
    """Its preferred anti-affinity, without the weights."""
    for term in affinity_terms(pod, placed=False):
        if term.weight < 0:
            yield PodRule(Demand.SHUN, term._replace(weight=0, topology_key=""), term.topology_key)


def unmodelled(pod: Pod, requests: Amounts, *, discouraged: bool) -> tuple[str, ...]:
    """Name the pod's constraints that `pod_rules` and its eligibility leave out."""
    spec, affinity = pod.spec, pod.spec.affinity
    kinds = (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity) if affinity else ()
    found = {
        VOLUMES: any(v.persistent_volume_claim or v.ephemeral for v in spec.volumes or ()),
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
