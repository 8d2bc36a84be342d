"""Where an autoscaler would put a pod.

Cluster Autoscaler reads only what a pod requires. Karpenter takes its stated preferences as required too,
unless no node that it could start would meet them.
"""

from podberth_model.cluster.constraints import (
    HOST_KEY,
    LIKE,
    SHUN,
    SPREAD,
    TOLERATE,
    RuleRow,
    members_of,
    rules_of,
    states_preferences,
)
from podberth_model.cluster.node import NOWHERE, first_slot
from podberth_model.cluster.what_if import first_fit
from podberth_model.compiled import Ints, kernel
from podberth_sim.placement.autoscalers.fleet import ABSENT, Fleet
from podberth_sim.placement.episode import KARPENTERS


@kernel
def _is_in_pool(fleet: Fleet, pool: int, node: int) -> bool:
    """This also knows the nodes that have not been started."""
    pools = fleet.supply.pools
    for each in pools.values[pools.start[node] : pools.start[node + 1]]:  # noqa: SIM110
        if each == pool:
            return True
    return False


@kernel
def _bar_crowded(fleet: Fleet, row: int, rule: RuleRow) -> None:
    """The pods of the nodes that are to go do not count, and a zone counts even while it has no node."""
    constraints = fleet.what_if.constraints
    counts, domains = constraints.counts, constraints.domains[rule.key]
    counts[:] = 0
    for member in members_of(constraints, rule.group):
        node = constraints.where[member]
        if member != row and node != NOWHERE and not fleet.what_if.closed[node]:
            counts[domains[node]] += 1
    fewest = 0 if rule.key == HOST_KEY else 2**30
    for domain in domains:
        fewest = min(fewest, counts[domain])
    limit = 1 if rule.kind == SHUN else fewest + rule.skew
    for node, domain in enumerate(domains):
        fleet.preferred[node] &= counts[domain] < limit


@kernel
def _insists(fleet: Fleet, row: int) -> bool:
    """Write to `preferred` which nodes meet the pod's preferences. Return whether one could be started."""
    constraints, pod = fleet.what_if.constraints, fleet.what_if.state.pods[row]
    fleet.preferred[:] = True
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind in (SHUN, SPREAD) and not rule.default:
            _bar_crowded(fleet, row, rule)
        elif rule.kind in (LIKE, TOLERATE):
            for node in range(len(fleet.preferred)):
                fleet.preferred[node] &= _is_in_pool(fleet, rule.pool, node)
    for node in range(len(fleet.preferred)):
        on_offer = fleet.preferred[node] and fleet.machines[node].phase == ABSENT
        fits = on_offer and first_slot(fleet.supply.nodes[node], pod) == 0
        if fits and _is_in_pool(fleet, constraints.pool[row], node):
            return True
    return False


@kernel
def try_pod(fleet: Fleet, row: int, targets: Ints) -> bool:
    """In the what-if, move the pod to the first of the targets that the autoscaler would use for it."""
    constraints, count = fleet.what_if.constraints, 0
    stated = states_preferences(constraints.rules, constraints.profile[row])
    if not (stated and fleet.status[0].scaler in KARPENTERS and _insists(fleet, row)):
        return first_fit(fleet.what_if, row, targets)
    for node in targets:
        if fleet.preferred[node]:
            fleet.targets[count], count = node, count + 1
    return first_fit(fleet.what_if, row, fleet.targets[:count])


@kernel
def try_pods(fleet: Fleet, pods: Ints, targets: Ints) -> int:
    """Move what fits. Put the other pods at the front of `pods`, and return how many."""
    left = 0
    for row in pods:
        if not try_pod(fleet, row, targets):
            pods[left], left = row, left + 1
    return left
