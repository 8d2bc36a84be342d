"""Which nodes each autoscaler starts for the pods that wait."""

import math

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.ordering import insert_falling
from podberth_model.cluster.prices import pod_size
from podberth_model.cluster.what_if import add_node, checkpoint, first_fit, fork, revert
from podberth_model.compiled import Ints, allocating_kernel, kernel
from podberth_sim.placement.autoscalers.fleet import ABSENT, BOOTING, Fleet, set_phase
from podberth_sim.placement.autoscalers.preferences import try_pod, try_pods
from podberth_sim.placement.episode import KARPENTERS, Scaler
from podberth_sim.placement.world import WAITING, World, uniform


@kernel
def next_kind(fleet: Fleet, after: int) -> int:
    """Return the first absent node of the next pool that has one, or NOWHERE."""
    for node in range(after + 1, len(fleet.machines)):
        machine = fleet.machines[node]
        if machine.phase == ABSENT and (after == NOWHERE or machine.pool != fleet.machines[after].pool):
            return node
    return NOWHERE


@allocating_kernel
def one_node(world: World, fleet: Fleet, pods: Ints, by_value: bool) -> tuple[int, bool]:
    """Return the absent node to start for these pods, or NOWHERE, and whether it takes them all.

    As in Karpenter, that is the cheapest of those that take the most. Or else it is the best value.
    """
    best, lowest, whole, kept = NOWHERE, (math.inf, math.inf), False, checkpoint(fleet.what_if)[0]
    target = np.array([next_kind(fleet, NOWHERE)], np.int32)
    while target[0] != NOWHERE:
        taken, all_fit, price = 0.0, True, world.nodes[target[0]].price
        add_node(fleet.what_if, fleet.supply, target[0])
        for row in pods:
            if try_pod(fleet, row, target):
                taken += pod_size(world.state.pods[row])
            else:
                all_fit = False
        # Among zones of one price, the provider picks at random.
        price *= 1 + 1e-9 * uniform(world.clock[0])
        rank = price / max(taken, 1e-12) if by_value else -taken
        key = rank, price
        if taken > 0 and key < lowest:
            best, lowest, whole = target[0], key, all_fit
        revert(fleet.what_if, kept)
        target[0] = next_kind(fleet, target[0])
    return best, whole


@allocating_kernel
def estimate(world: World, fleet: Fleet, pods: Ints, first: int) -> tuple[int, float]:
    """Return how many nodes of this kind Cluster Autoscaler would start, and the shares that they waste."""
    kept, targets, count = checkpoint(fleet.what_if)[0], np.empty(len(pods) + 1, np.int32), 0
    node, cpu, memory = first, 0.0, 0.0
    for row in pods:
        placed = first_fit(fleet.what_if, row, targets[:count])
        if (
            not placed
            and node < len(fleet.machines)
            and fleet.machines[node].pool == fleet.machines[first].pool
        ):
            before, targets[count] = checkpoint(fleet.what_if)[0], node
            add_node(fleet.what_if, fleet.supply, node)
            placed = first_fit(fleet.what_if, row, targets[count : count + 1])
            if placed:
                count, node = count + 1, node + 1
                while node < len(fleet.machines) and fleet.machines[node].phase != ABSENT:
                    node += 1
            else:
                revert(fleet.what_if, before)
        if placed:
            cpu, memory = cpu + world.state.pods[row].cpu, memory + world.state.pods[row].memory
    revert(fleet.what_if, kept)
    size = fleet.supply.nodes[first]
    return count, 2 - (cpu / size.cpu + memory / size.memory) / max(count, 1)


@kernel
def least_waste(world: World, fleet: Fleet, pods: Ints) -> tuple[int, int]:
    """Return the first node of the group that Cluster Autoscaler's default expander picks, and how many."""
    best, most, least, node = NOWHERE, 0, math.inf, next_kind(fleet, NOWHERE)
    while node != NOWHERE:
        count, waste = estimate(world, fleet, pods, node)
        waste += 1e-9 * uniform(world.clock[0])
        if count and waste < least:
            best, most, least = node, count, waste
        node = next_kind(fleet, node)
    return best, most


@allocating_kernel
def list_unplaced(world: World, fleet: Fleet, pods: Ints) -> int:
    """List, the largest first, the waiting pods that the starting nodes will not take. The caller reverts."""
    sizes, waiting = np.empty(world.clock[0].queued), 0
    for row in world.queue[: world.clock[0].queued]:
        if world.pods[row].phase == WAITING:
            insert_falling(pods, sizes, waiting, row, pod_size(world.state.pods[row]))
            waiting += 1
    fork(fleet.what_if, world.state)
    booting, count = np.empty(len(world.order), np.int32), 0
    for node in range(len(world.order)):
        if fleet.machines[node].phase == BOOTING:
            add_node(fleet.what_if, fleet.supply, node)
            booting[count], count = node, count + 1
    return try_pods(fleet, pods[:waiting], booting[:count])


@kernel
def start(world: World, fleet: Fleet, first: int, count: int) -> None:
    """Start this many absent nodes, from this one on."""
    for node in range(first, len(fleet.machines)):
        if count and fleet.machines[node].phase == ABSENT:
            set_phase(world, fleet, node, BOOTING)
            count -= 1


@allocating_kernel
def scale_up(world: World, fleet: Fleet) -> None:
    scaler, pods, count = fleet.status[0].scaler, np.empty(world.clock[0].queued, np.int32), 1
    while count:
        waiting = pods[: list_unplaced(world, fleet, pods)]
        if scaler in (Scaler.CLUSTER_AUTOSCALER, Scaler.EXPANDER):
            node, count = least_waste(world, fleet, waiting)
        else:
            node = one_node(world, fleet, waiting, scaler not in KARPENTERS)[0]
            count = 0 if node == NOWHERE else 1
        revert(fleet.what_if, 0)
        if count:
            start(world, fleet, node, count)
