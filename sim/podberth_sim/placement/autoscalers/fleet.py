"""The nodes that an autoscaler may start, and the steps that every autoscaler takes with them.

Each node that could ever exist has a row. `Episode.changes` holds a change that adds each, and then one that
removes each.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import NOWHERE, Node
from podberth_model.cluster.state import open_nodes
from podberth_model.cluster.what_if import Supply, WhatIf, fork, new_what_if
from podberth_model.compiled import Flags, Floats, Ints, Table, kernel, new_table
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.operations import change_node, count_eviction, enqueue, set_pools, take_off
from podberth_sim.placement.world import WAITING, World

ABSENT, BOOTING, READY, DRAINING = range(4)
BOOT_SECONDS = 180.0


class Machine:
    phase: int
    pool: int  # machines of one pool are alike
    ready_at: float
    replacement: int  # a node that must be ready before this one is drained
    held: bool  # by the repacker's placeholder, so that no scaler removes it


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
    supply: Supply
    ready: Flags
    unneeded_since: Floats
    down: Ints  # scratch, by owner: its pods that wait
    preferred: Flags  # scratch, by node
    targets: Ints  # scratch
    movable: Flags  # by pod: the scaler may evict it
    what_if: WhatIf


def started(episode: Episode) -> Table[Node]:
    """Return each node as it is when it has just started."""
    nodes = episode.nodes.copy()
    for column in ("cpu", "memory", "gpus", "pod_slots"):
        nodes[column] = episode.changes[column][: len(nodes)]
    nodes["idle_cards"] = nodes["gpus"]
    open_nodes(nodes)
    return nodes


def new_fleet(episode: Episode, world: World) -> Fleet:
    assert episode.node_pools is not None
    status, machines = new_table(Status, 1), new_table(Machine, len(episode.nodes))
    status["scaler"], status["scaled_up"] = episode.autoscaler, -np.inf
    ready = episode.nodes["pod_slots"] > 0
    machines["phase"], machines["pool"] = np.where(ready, READY, ABSENT), episode.node_pools
    return Fleet(
        status=status,
        machines=machines,
        supply=Supply(started(episode), episode.pools),
        ready=ready,
        unneeded_since=np.full(len(ready), np.inf),
        down=np.zeros(len(world.state.owners), np.int32),
        preferred=np.zeros(len(ready), np.bool_),
        targets=np.zeros(len(ready), np.int32),
        movable=episode.drainable,
        what_if=new_what_if(world.state, world.constraints, world.nodes["price"], weighs_use=False),
    )


@kernel
def cordon(world: World, node: int) -> None:
    set_pools(world, node, world.changes[len(world.order) + node].pools)


@kernel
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
        change_node(world, world.changes[node + len(world.order) if phase == ABSENT else node])


@kernel
def count_down(world: World, fleet: Fleet) -> None:
    """Count each owner's waiting pods, which use up its disruption budget."""
    fleet.down[:] = 0
    for row in world.queue[: world.clock[0].queued]:
        if world.pods[row].phase == WAITING:
            fleet.down[world.state.pods[row].owner] += 1


@kernel
def evict(world: World, fleet: Fleet, row: int) -> bool:
    """Evict the pod, if its budget allows."""
    owner, budget = world.state.pods[row].owner, world.lifecycles[row].budget
    if budget and fleet.down[owner] >= budget:
        return False
    take_off(world, row)
    enqueue(world, row)
    fleet.down[owner] += 1
    count_eviction(world, row, False)
    return True


@kernel
def drain(world: World, fleet: Fleet) -> int:
    """Go on with each drain, and remove the nodes that are done. Return how many are left."""
    left, what_if, listed = 0, fleet.what_if, False
    for node in range(len(world.order)):
        machine = fleet.machines[node]
        if machine.phase != DRAINING:
            continue
        if not listed:
            fork(what_if, world.state)
            count_down(world, fleet)
            listed = True
        waits = machine.replacement != NOWHERE and fleet.machines[machine.replacement].phase == BOOTING
        row = NOWHERE if waits else what_if.first_pod[node]
        while row != NOWHERE:
            evict(world, fleet, row)
            row = what_if.next_pod[row]
        if world.state.nodes[node].work_pods == 0:
            set_phase(world, fleet, node, ABSENT)
        else:
            left += 1
    return left
