"""Karpenter's consolidation: empty nodes, then several nodes at once, then one."""

import math

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.ordering import insert_falling
from podberth_model.cluster.prices import pod_size
from podberth_model.cluster.what_if import fork, revert
from podberth_model.compiled import Ints, allocating_kernel
from podberth_sim.placement.autoscalers.buying import one_node
from podberth_sim.placement.autoscalers.fleet import ABSENT, BOOTING, DRAINING, Fleet, set_phase
from podberth_sim.placement.autoscalers.preferences import try_pods
from podberth_sim.placement.episode import Scaler
from podberth_sim.placement.world import Total, World

BUDGET = 0.1  # of the nodes, disrupted at once
MOST_AT_ONCE = 100
BALANCED_THRESHOLD = 0.5
_REFUSED = -2


@allocating_kernel
def _simulate(world: World, fleet: Fleet, nodes: Ints) -> int:
    """Return the one cheaper node needed to do without these, NOWHERE if none is, or else _REFUSED."""
    what_if, rate, count, saving, spot = fleet.what_if, world.clock[0].rate, 0, 0.0, True
    most = round(rate[Total.WORK_PODS])
    pods, sizes = np.empty(most, np.int32), np.empty(most)
    for node in nodes:
        what_if.closed[node], row = True, what_if.first_pod[node]
        saving, spot = saving + world.nodes[node].price, spot and world.state.nodes[node].spot
        while row != NOWHERE:
            insert_falling(pods, sizes, count, row, pod_size(world.state.pods[row]))
            row, count = what_if.next_pod[row], count + 1
    left, added = try_pods(fleet, pods[:count], world.order), NOWHERE
    if left:
        added, whole = one_node(world, fleet, pods[:left], False)
        # Replacing spot nodes by a spot node is off by default.
        usable = whole and not (spot and world.state.nodes[added].spot)
        for node in nodes:  # It would keep a node of the same type, and not start another.
            usable = usable and fleet.machines[node].pool != fleet.machines[added].pool
        saving = saving - world.nodes[added].price if usable else 0.0
    revert(what_if, 0)
    for node in nodes:
        what_if.closed[node] = False
    if fleet.status[0].scaler == Scaler.KARPENTER_BALANCED:
        disruption = (count + len(nodes)) / (rate[Total.WORK_PODS] + rate[Total.PRESENT])
        if saving / rate[Total.PRICE] < BALANCED_THRESHOLD * disruption:
            return _REFUSED
    return added if saving > 1e-9 else _REFUSED


@allocating_kernel
def consolidate(world: World, fleet: Fleet, draining: int) -> None:
    """Take the first step that saves money."""
    what_if, allowed = fleet.what_if, math.ceil(BUDGET * world.clock[0].rate[Total.PRESENT]) - draining
    fork(what_if, world.state)
    nodes, keys, count, emptied = np.empty(len(world.order), np.int32), np.empty(len(world.order)), 0, 0
    for node in range(len(world.order)):
        kept = world.state.nodes[node].fixed or fleet.machines[node].held
        if not fleet.ready[node] or kept or emptied >= allowed:
            continue
        row, pods = what_if.first_pod[node], world.state.nodes[node].work_pods
        while row != NOWHERE and fleet.movable[row]:
            row = what_if.next_pod[row]
        if pods == 0:
            set_phase(world, fleet, node, ABSENT)
            emptied += 1
        elif row == NOWHERE:
            price = 1.0 if fleet.status[0].scaler == Scaler.KARPENTER_1_13 else world.nodes[node].price
            insert_falling(nodes, keys, count, node, price / (1 + pods))
            count += 1
    # The room that one command counts on is not free for the next until it is done.
    if emptied or draining:
        return
    chosen, added, low, high = nodes[:0], _REFUSED, 2, min(count, allowed, MOST_AT_ONCE)
    while low <= high:
        middle = (low + high) // 2
        result = _simulate(world, fleet, nodes[:middle])
        if result == _REFUSED:
            high = middle - 1
        else:
            chosen, added, low = nodes[:middle], result, middle + 1
    for place in range(count):
        if added == _REFUSED:
            chosen, added = nodes[place : place + 1], _simulate(world, fleet, nodes[place : place + 1])
    if added == _REFUSED:
        return
    if added != NOWHERE:
        set_phase(world, fleet, added, BOOTING)
    for node in chosen:
        set_phase(world, fleet, node, DRAINING)
        fleet.machines[node].replacement = added
