"""The changes that events and scalers make to a world. Each keeps the constraints and the totals right."""

import math

from podberth_model.cluster.constraints import enter, groups_of, leave, members_of, take_room
from podberth_model.cluster.floor import is_spare
from podberth_model.cluster.node import EXTENDED, NOWHERE, add_requests, count_gpus, settle
from podberth_model.cluster.state import count_siblings, place, release
from podberth_model.compiled import kernel
from podberth_sim.placement.episode import NodeChange
from podberth_sim.placement.world import PLACED, WAITING, Clock, PodStatus, Total, World, count_node

ANY_NODE = -2


@kernel
def set_phase(clock: Clock, status: PodStatus, size: float, phase: int) -> None:
    change = int(phase == WAITING) - int(status.phase == WAITING)
    clock.rate[Total.WAITING_PODS] += change
    clock.rate[Total.WAITING_SIZE] += change * size
    if status.evicted and phase != WAITING:
        clock.rate[Total.EVICTED_PODS] -= 1
        status.evicted = False
    status.phase = phase
    clock.changes += 1


@kernel
def put(world: World, row: int, node_row: int, slot: int) -> None:
    clock, pod, totals = world.clock[0], world.state.pods[row], world.nodes[node_row]
    count_node(clock, world.state.nodes[node_row], totals, -1)
    place(world.state, row, node_row, slot)
    count_node(clock, world.state.nodes[node_row], totals, 1)
    enter(world.constraints, row, node_row)
    set_phase(clock, world.pods[row], world.lifecycles[row].size, PLACED)
    world.chosen[row, 0], world.chosen[row, 1] = node_row, slot
    totals.new_cpu += pod.cpu
    totals.new_memory += pod.memory


@kernel
def take_off(world: World, row: int) -> None:
    node_row = world.state.pods[row].node
    count_node(world.clock[0], world.state.nodes[node_row], world.nodes[node_row], -1)
    release(world.state, row)
    count_node(world.clock[0], world.state.nodes[node_row], world.nodes[node_row], 1)
    leave(world.constraints, row)


@kernel
def enqueue(world: World, row: int) -> None:
    clock = world.clock[0]
    set_phase(clock, world.pods[row], world.lifecycles[row].size, WAITING)
    world.queue[clock.queued] = row
    clock.queued += 1


@kernel
def count_eviction(world: World, row: int, new_first: bool) -> None:
    """Count a pod that has just been evicted. Unless its replacement started first, its workload is short."""
    clock = world.clock[0]
    if world.pods[row].phase == WAITING:
        clock.rate[Total.EVICTED_PODS] += 1
        world.pods[row].evicted = True
    if clock.scored > 0:
        clock.displaced += 1
        if not new_first:
            clock.stopped += 1


@kernel
def reserve(world: World, row: int, node_row: int, sign: int) -> None:
    """Take room (sign 1) for the starting replacement of a pod that still runs, or give it back (-1)."""
    clock, node = world.clock[0], world.state.nodes[node_row]
    count_node(clock, node, world.nodes[node_row], -1)
    add_requests(node, world.state.pods[row], 0, sign)
    settle(node)
    count_node(clock, node, world.nodes[node_row], 1)
    take_room(world.constraints, row, node_row, sign)
    clock.changes += 1


@kernel
def evict_from(world: World, node_row: int) -> int:
    """Send the pods of a node, or of ANY_NODE, back to the queue, unless they are pinned. Return how many."""
    evicted = 0
    for row, where in enumerate(world.constraints.where):
        there = where != NOWHERE if node_row == ANY_NODE else where == node_row
        if there and not world.lifecycles[row].pinned:
            take_off(world, row)
            enqueue(world, row)
            evicted += 1
    return evicted


@kernel
def change_node(world: World, change: NodeChange) -> None:
    """Add, resize or remove a node. Its pods stay on it."""
    clock, node = world.clock[0], world.state.nodes[change.node]
    count_node(clock, node, world.nodes[change.node], -1)
    node.idle_cards += change.gpus - node.gpus
    node.cpu, node.memory, node.gpus = change.cpu, change.memory, change.gpus
    node.pod_slots, node.card_model = change.pod_slots, change.card_model
    for kind in range(EXTENDED):
        node.extended[kind] = change.extended[kind]
    clock.nodes_changed |= node.offered or not world.state.demand[0].offered_only
    node.offered &= change.pod_slots > 0
    count_gpus(node)
    settle(node)
    count_node(clock, node, world.nodes[change.node], 1)
    set_pools(world, change.node, change.pools)
    clock.changes += 1


@kernel
def set_pools(world: World, node: int, pools: int) -> None:
    """Let the pods of these pools use the node, and no others. `pools` is a row of `world.pools`."""
    allowed = world.constraints.allowed
    allowed[:, node] = False
    for pool in world.pools.values[world.pools.start[pools] : world.pools.start[pools + 1]]:
        allowed[pool, node] = True


@kernel
def replica_to_delete(world: World, row: int) -> int:
    """Return the pod that this one's ReplicaSet would delete first.

    That is one which waits, then one of a lower deletion cost, then one of those most doubled up on a node,
    and of those about the newest.
    """
    state, constraints, clock = world.state, world.constraints, world.clock[0]
    profile = constraints.profile[row]
    for waiting in world.queue[: clock.queued]:
        if world.pods[waiting].phase == WAITING and constraints.profile[waiting] == profile:
            return int(waiting)
    group, best, highest = groups_of(constraints.rules, profile)[0], row, -math.inf
    count_siblings(state, state.pods[row].owner, 1)
    for member in members_of(constraints, group):
        age = math.floor(math.log2(max(clock.time - world.lifecycles[member].arrival, 1e-3)))
        rank = 1000 * state.siblings[constraints.where[member]] - age + member * 0.618034 % 1
        if state.nodes[constraints.where[member]].marked and is_spare(state, member):
            rank += 1e6
        if rank > highest:
            best, highest = member, rank
    count_siblings(state, state.pods[row].owner, -1)
    return best
