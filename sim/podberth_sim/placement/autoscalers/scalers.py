"""What each scaler does at a check, which comes every minute. docs/benchmarks.md describes them."""

import math

from podberth_model.cluster.bill import is_paid
from podberth_model.cluster.node import NOWHERE, Node
from podberth_model.cluster.what_if import fork
from podberth_model.compiled import kernel
from podberth_sim.placement.autoscalers.buying import scale_up
from podberth_sim.placement.autoscalers.fleet import (
    ABSENT,
    BOOTING,
    DRAINING,
    READY,
    Fleet,
    count_down,
    drain,
    evict,
    set_phase,
)
from podberth_sim.placement.autoscalers.karpenter import consolidate
from podberth_sim.placement.engine import retry_waiting
from podberth_sim.placement.episode import KARPENTERS, Scaler
from podberth_sim.placement.unneeded import UNNEEDED_SECONDS, find_unneeded
from podberth_sim.placement.world import Total, World

AFTER_SCALE_UP = 600.0  # seconds in which Cluster Autoscaler removes nothing
DELETIONS_AT_ONCE = 10
DESCHEDULER_SECONDS, DESCHEDULER_THRESHOLD = 120.0, 0.2


@kernel
def _remove_empty(world: World, fleet: Fleet) -> None:
    now, since = world.clock[0].time, fleet.unneeded_since
    for node in range(len(world.order)):
        empty = fleet.ready[node] and not (is_paid(world.state.nodes[node]) or fleet.machines[node].held)
        since[node] = min(since[node], now) if empty else math.inf
        if now - since[node] >= UNNEEDED_SECONDS:
            set_phase(world, fleet, node, ABSENT)


@kernel
def _remove_unneeded(world: World, fleet: Fleet, draining: int, changed: bool) -> None:
    clock, since, deleted = world.clock[0], fleet.unneeded_since, 0
    if changed:
        find_unneeded(world.state, fleet.what_if, fleet.movable, fleet.ready, since, clock.time)
    clock.discouraged, may_remove = 0, clock.time - fleet.status[0].scaled_up >= AFTER_SCALE_UP
    for node in range(len(world.order)):
        if fleet.machines[node].held:
            since[node] = math.inf
        if may_remove and clock.time - since[node] >= UNNEEDED_SECONDS and deleted < DELETIONS_AT_ONCE:
            if world.state.nodes[node].work_pods == 0:
                set_phase(world, fleet, node, ABSENT)
                deleted += 1
            elif not draining:
                set_phase(world, fleet, node, DRAINING)
                draining += 1
        world.nodes[node].discouraged = since[node] < math.inf
        if world.nodes[node].discouraged:
            clock.discouraged += 1


@kernel
def _is_underused(node: Node) -> bool:
    shares = node.cpu_requested / node.cpu, node.memory_requested / node.memory
    return max(shares) < DESCHEDULER_THRESHOLD


@kernel
def _deschedule(world: World, fleet: Fleet) -> None:
    """HighNodeUtilization: evict from underused nodes while the others have room in total."""
    nodes, what_if, cpu, memory = world.state.nodes, fleet.what_if, 0.0, 0.0
    fork(what_if, world.state)
    count_down(world, fleet)
    for node in range(len(nodes)):
        what_if.closed[node] = fleet.ready[node] and _is_underused(nodes[node])
        if fleet.ready[node] and not what_if.closed[node]:
            cpu += nodes[node].cpu - nodes[node].cpu_requested
            memory += nodes[node].memory - nodes[node].memory_requested
    for node in range(len(nodes)):
        row = what_if.first_pod[node] if what_if.closed[node] else NOWHERE
        while row != NOWHERE and cpu > 0 and memory > 0:
            if fleet.movable[row] and evict(world, fleet, row):
                cpu, memory = cpu - world.state.pods[row].cpu, memory - world.state.pods[row].memory
            row = what_if.next_pod[row]


@kernel
def autoscale(world: World, fleet: Fleet) -> None:
    clock, status, before = world.clock[0], fleet.status[0], world.clock[0].changes
    if clock.rate[Total.WAITING_PODS] > 0 and status.scale_up_changes != clock.changes:
        scale_up(world, fleet)
        status.scale_up_changes = clock.changes
    started = False
    for node in range(len(world.order)):
        if fleet.machines[node].phase == BOOTING and fleet.machines[node].ready_at <= clock.time:
            set_phase(world, fleet, node, READY)
            started = True
    waiting, draining = clock.rate[Total.WAITING_PODS], drain(world, fleet)
    # Pods that have just been evicted, or have just got a node, must be placed before room is judged.
    if not started and clock.rate[Total.WAITING_PODS] == waiting:
        changed, status.scale_down_changes = status.scale_down_changes != clock.changes, clock.changes
        if status.scaler in (Scaler.CLUSTER_AUTOSCALER, Scaler.EXPANDER):
            _remove_unneeded(world, fleet, draining, changed)
        elif status.scaler not in KARPENTERS:
            _remove_empty(world, fleet)
        elif changed:
            consolidate(world, fleet, draining)
        if status.scaler == Scaler.DESCHEDULER and clock.time - status.acted >= DESCHEDULER_SECONDS:
            status.acted = clock.time
            _deschedule(world, fleet)
    if clock.changes != before:
        retry_waiting(world)
