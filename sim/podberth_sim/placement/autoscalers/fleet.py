"""The nodes that an autoscaler may start, and the steps that every autoscaler takes with them.

Each node that could ever exist has a row. `Episode.changes` holds a change that adds each, and then one that
removes each.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import CARD, NOWHERE, Node, assumed_requests
from podberth_model.cluster.prices import estimate_price
from podberth_model.cluster.state import open_nodes
from podberth_model.compiled import Flags, Floats, Ints, Table, allocating_kernel, new_table, subkernel
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.operations import change_node, enqueue, set_pools, take_off
from podberth_sim.placement.trial import Trial, begin, new_trial, try_pod, undo
from podberth_sim.placement.world import WAITING, World

ABSENT, BOOTING, READY, DRAINING = range(4)
BOOT_SECONDS = 180.0


class Machine:
    phase: int
    pool: int  # machines of one pool are alike
    ready_at: float
    replacement: int  # a node that must be ready before this one is drained


class Status:
    scaler: int
    scaled_up: float  # when
    acted: float  # when the descheduler last ran
    # `Clock.changes` when each was last worked out.
    scale_up_changes: int
    scale_down_changes: int


class Fleet(NamedTuple):
    status: Table[Status]  # one row
    machines: Table[Machine]
    new_nodes: Table[Node]  # each as it is when it has just started
    ready: Flags
    unneeded_since: Floats
    down: Ints  # scratch, by owner: its pods that wait
    trial: Trial


def new_fleet(episode: Episode, world: World) -> Fleet:
    assert episode.node_pools is not None
    status, machines = new_table(Status, 1), new_table(Machine, len(episode.nodes))
    status["scaler"], status["scaled_up"] = episode.scaler, -np.inf
    ready, nodes = episode.nodes["pod_slots"] > 0, episode.nodes.copy()
    machines["phase"], machines["pool"] = READY * ready, episode.node_pools
    for column in ("cpu", "memory", "gpus", "pod_slots"):
        nodes[column] = episode.changes[column][: len(nodes)]
    nodes["idle_cards"] = nodes["gpus"]
    open_nodes(nodes)
    down = np.zeros(episode.pods["owner"].max(initial=0) + 1, np.int32)
    return Fleet(status, machines, nodes, ready, np.full(len(nodes), np.inf), down, new_trial(episode))


@subkernel
def cordon(world: World, node: int) -> None:
    set_pools(world, node, world.changes[len(world.order) + node].pools)


@subkernel
def set_phase(world: World, fleet: Fleet, node: int, phase: int) -> None:
    machine, clock = fleet.machines[node], world.clock[0]
    machine.phase, machine.replacement, fleet.ready[node] = phase, NOWHERE, phase == READY
    fleet.unneeded_since[node] = np.inf
    clock.changes += 1
    if phase == BOOTING:
        machine.ready_at, fleet.status[0].scaled_up = clock.time + BOOT_SECONDS, clock.time
    elif phase == DRAINING:
        cordon(world, node)
    else:
        change_node(world, world.changes[node + (phase == ABSENT) * len(world.order)])


@subkernel
def count_down(world: World, fleet: Fleet) -> None:
    """Count each owner's waiting pods, which use up its disruption budget."""
    fleet.down[:] = 0
    for row in world.queue[: world.clock[0].queued]:
        fleet.down[world.state.pods[row].owner] += world.pods[row].phase == WAITING


@subkernel
def evict(world: World, fleet: Fleet, row: int) -> bool:
    """Evict the pod, if its budget allows."""
    owner, budget = world.state.pods[row].owner, world.lifecycles[row].budget
    if budget and fleet.down[owner] >= budget:
        return False
    take_off(world, row)
    enqueue(world, row)
    fleet.down[owner] += 1
    world.clock[0].displaced += world.clock[0].scored > 0
    return True


@subkernel
def drain(world: World, fleet: Fleet) -> int:
    """Go on with each drain, and remove the nodes that are done. Return how many are left."""
    left, trial, listed = 0, fleet.trial, False
    for node in range(len(world.order)):
        machine = fleet.machines[node]
        if machine.phase != DRAINING:
            continue
        if not listed:
            begin(world.state, trial)
            count_down(world, fleet)
            listed = True
        waits = machine.replacement != NOWHERE and fleet.machines[machine.replacement].phase == BOOTING
        row = NOWHERE if waits else trial.first_pod[node]
        while row != NOWHERE:
            evict(world, fleet, row)
            row = trial.next_pod[row]
        if world.state.nodes[node].work_pods == 0:
            set_phase(world, fleet, node, ABSENT)
        else:
            left += 1
    return left


@subkernel
def _open_in_trial(world: World, fleet: Fleet, node: int) -> None:
    fleet.trial.nodes[node], fleet.trial.closed[node] = fleet.new_nodes[node], False
    set_pools(world, node, world.changes[node].pools)


@subkernel
def try_pods(world: World, fleet: Fleet, pods: Ints, targets: Ints) -> int:
    """Move what fits, in the trial. Put the other pods at the front of `pods`, and return how many."""
    left = 0
    for row in pods:
        if not try_pod(world.state, world.constraints, fleet.trial, row, targets):
            pods[left], left = row, left + 1
    return left


@subkernel
def pod_size(world: World, row: int) -> float:
    pod = world.state.pods[row]
    cpu, memory = assumed_requests(pod)
    return estimate_price(cpu, memory, pod.gpu / CARD, False)


@allocating_kernel
def cheapest_node(world: World, fleet: Fleet, pods: Ints, for_all: bool) -> int:
    """Return the absent node that asks least for what it takes of these pods, or NOWHERE."""
    best, lowest, pool, kept, target = NOWHERE, np.inf, NOWHERE, fleet.trial.moves[0], np.empty(1, np.int32)
    for node in range(len(world.order)):
        if fleet.machines[node].phase != ABSENT or fleet.machines[node].pool == pool:
            continue
        pool, target[0], taken = fleet.machines[node].pool, node, 0.0
        _open_in_trial(world, fleet, node)
        for row in pods:
            taken += pod_size(world, row) * try_pod(world.state, world.constraints, fleet.trial, row, target)
        enough = taken > 0 and not (for_all and fleet.trial.moves[0] - kept < len(pods))
        if enough and world.nodes[node].price / taken < lowest:
            best, lowest = node, world.nodes[node].price / taken
        undo(world.state, world.constraints, fleet.trial, kept)
        cordon(world, node)
    return best


@allocating_kernel
def scale_up(world: World, fleet: Fleet) -> None:
    """Start nodes for the waiting pods that the nodes already starting will not take."""
    clock, trial = world.clock[0], fleet.trial
    pods, waiting = np.empty(clock.queued, np.int32), 0
    for row in world.queue[: clock.queued]:
        pods[waiting] = row
        waiting += world.pods[row].phase == WAITING
    booting, count = np.empty(len(world.order), np.int32), 0
    for node in range(len(world.order)):
        trial.closed[node] = False
        if fleet.machines[node].phase == BOOTING:
            _open_in_trial(world, fleet, node)
            booting[count], count = node, count + 1
    while True:
        waiting = try_pods(world, fleet, pods[:waiting], booting[:count])
        node = cheapest_node(world, fleet, pods[:waiting], False) if waiting else NOWHERE
        if node == NOWHERE:
            break
        set_phase(world, fleet, node, BOOTING)
        _open_in_trial(world, fleet, node)
        booting[count], count = node, count + 1
    undo(world.state, world.constraints, trial, 0)
    for node in booting[:count]:
        cordon(world, node)
