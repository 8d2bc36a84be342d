"""The one event loop, for traces, generated clusters and recordings alike.

A policy's own loop calls `next_pod`, chooses among the nodes that `kube.offer` lists, and calls `bind`.
A pod that fits nowhere waits until room is freed, is dropped, or stops the episode.
"""

from podberth_model.cluster import demand
from podberth_model.cluster.constraints import (
    APART,
    EVEN,
    HOST_KEY,
    TOGETHER,
    Constraints,
    members_of,
    rules_of,
)
from podberth_model.cluster.node import NOWHERE, first_slot
from podberth_model.cluster.state import note_arrival
from podberth_model.compiled import kernel
from podberth_sim.placement.episode import STOP, WAIT, Event, Kind
from podberth_sim.placement.operations import (
    ANY_NODE,
    change_node,
    enqueue,
    evict_from,
    put,
    replica_to_delete,
    set_phase,
    take_off,
)
from podberth_sim.placement.polls import apply_poll
from podberth_sim.placement.scaling import scale
from podberth_sim.placement.world import AWAY, PLACED, WAITING, World


@kernel
def next_pod(world: World) -> bool:
    """Run to the next pod to decide, which is the clock's `pod`. Return False at the end or at a pause."""
    clock = world.clock[0]
    while True:
        while clock.tried < clock.queued:
            row = world.queue[clock.tried]
            clock.tried += 1
            if world.pods[row].phase == WAITING:
                world.queue[clock.kept] = clock.pod = row
                clock.kept += 1
                if clock.freed == ANY_NODE:
                    return True
                if clock.refused == NOWHERE or not _are_alike(world, row, clock.refused):
                    clock.refused = row
                    if _may_fit_now(world, row, clock.freed):
                        return True
        clock.queued = clock.tried = clock.kept
        if clock.event >= len(world.events):
            return False
        event, waiting = world.events[clock.event], clock.queued
        clock.event += 1
        clock.freed, clock.refused = _apply(world, event), NOWHERE
        if clock.freed == NOWHERE or not clock.decides:
            clock.tried = clock.kept = clock.queued
        else:
            clock.tried = clock.kept = waiting if event.kind == Kind.ARRIVE else 0
        if event.kind == Kind.CHECK and clock.pauses:
            return False


@kernel
def bind(world: World, node: int, slot: int) -> None:
    """Place the pod that is being decided. A node of NOWHERE means that it fits none."""
    clock = world.clock[0]
    if node != NOWHERE:
        put(world, clock.pod, node, slot)
        clock.refused = NOWHERE
    elif clock.refusal == WAIT:
        return
    else:
        set_phase(clock, world.pods[clock.pod], world.lifecycles[clock.pod].size, AWAY)
        clock.event = len(world.events) if clock.refusal == STOP else clock.event
    clock.kept -= 1


@kernel
def retry_waiting(world: World) -> None:
    """At a pause, have the waiting pods tried again on every node."""
    clock = world.clock[0]
    clock.tried = clock.kept = 0
    clock.freed = ANY_NODE


@kernel
def _are_alike(world: World, row: int, other: int) -> bool:
    one, two, constraints = world.state.pods[row], world.state.pods[other], world.constraints
    return (
        constraints.profile[row] == constraints.profile[other]
        and constraints.pool[row] == constraints.pool[other]
        and (one.cpu, one.memory, one.gpu, one.card_models) == (two.cpu, two.memory, two.gpu, two.card_models)
        and not (one.wants_extended or two.wants_extended or one.split or two.split)
    )


@kernel
def _shares_domain(constraints: Constraints, group: int, key: int, node: int) -> bool:
    domains = constraints.domains[key]
    for member in members_of(constraints, group):
        if domains[constraints.where[member]] == domains[node]:
            return bool(domains[node])
    return False


@kernel
def _may_fit_now(world: World, row: int, freed: int) -> bool:
    """Whether a pod's leaving that node can help this one. With a hard rule, it may open other nodes too."""
    constraints, barred = world.constraints, False
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind == APART and _shares_domain(constraints, rule.group, rule.key, freed):
            barred = True
        elif rule.kind in (EVEN, TOGETHER) or (rule.kind == APART and rule.key != HOST_KEY):
            return True
    fits = not barred and first_slot(world.state.nodes[freed], world.state.pods[row]) != NOWHERE
    return fits and bool(constraints.allowed[constraints.pool[row], freed])


@kernel
def _apply(world: World, event: Event) -> int:
    """Return the node that has gained room: NOWHERE if none has, or ANY_NODE to try the queue on them all."""
    state, clock, kind, subject = world.state, world.clock[0], event.kind, event.subject
    if event.scored > clock.scored:
        for entry in range(len(clock.total)):
            clock.total[entry] += clock.rate[entry] * (event.scored - clock.scored)
    clock.time, clock.scored, freed = event.time, event.scored, NOWHERE
    if clock.nodes_changed and kind != Kind.NODE:
        demand.summarise(state.demand[0], state.nodes)
        clock.nodes_changed = False
    if kind in (Kind.ARRIVE, Kind.PIN):
        pod, workload = state.pods[subject], world.lifecycles[subject].workload
        if world.workloads[pod.owner] != workload:  # An earlier owner's history must not pass to this one.
            state.owners[pod.owner], world.workloads[pod.owner] = world.blank_owner[0], workload
        if not pod.daemon:
            note_arrival(state, subject)
    if kind == Kind.ARRIVE:
        enqueue(world, subject)
    elif kind == Kind.PIN or (kind == Kind.BIND and not clock.decides):
        put(world, subject, world.lifecycles[subject].node, world.lifecycles[subject].slot)
    elif kind == Kind.END:
        if world.lifecycles[subject].replica:
            subject = replica_to_delete(world, subject)
        if world.pods[subject].phase == PLACED:
            freed = state.pods[subject].node
            take_off(world, subject)
        set_phase(clock, world.pods[subject], world.lifecycles[subject].size, AWAY)
    elif kind in (Kind.FIRST_POLL, Kind.POLL):
        apply_poll(world, event)
    elif kind == Kind.NODE:
        change = world.changes[subject]
        change_node(world, change)
        if clock.decides and change.pod_slots == 0 and state.nodes[change.node].work_pods > 0:
            displaced = evict_from(world, change.node)
            if event.scored > 0:
                clock.displaced += displaced
    elif kind == Kind.EVICT and clock.decides:
        evict_from(world, ANY_NODE)
    elif kind == Kind.CHECK:
        for entry in range(len(clock.total)):
            world.timeline[subject, entry] = clock.total[entry]
    return (
        ANY_NODE
        if kind in (Kind.ARRIVE, Kind.NODE, Kind.RETRY) or (kind == Kind.SCALE and scale(world))
        else freed
    )
