"""Podberth's repacker in the simulator. It runs beside a scaler, which adds and removes the nodes."""

import math
import sys
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import permit, shift
from podberth_model.cluster.floor import note_spread
from podberth_model.cluster.node import HOT, NOWHERE, first_slot
from podberth_model.cluster.prices import hourly_prices
from podberth_model.cluster.rules import Mover, Scope
from podberth_model.cluster.state import State
from podberth_model.compiled import Flags, Floats, Ints, Table, kernel, new_table, subkernel
from podberth_model.placement.shortlist import Workspace
from podberth_model.plan.draft import Draft, Purpose, new_draft
from podberth_model.plan.moves import Limits, choose_moves, urgent_waits, wait
from podberth_model.plan.planner import plan
from podberth_sim.placement.autoscalers.fleet import Fleet, count_down, started
from podberth_sim.placement.autoscalers.scalers import autoscale
from podberth_sim.placement.engine import retry_waiting
from podberth_sim.placement.episode import Episode, Scaler
from podberth_sim.placement.learned import CompiledNetwork, Outputs, run_network
from podberth_sim.placement.operations import count_eviction, put, reserve, take_off
from podberth_sim.placement.world import PLACED, WAITING, World

PLAN_SECONDS = 300.0  # between plans while nothing moves. The controller's are closer, but these are many.


class Round:
    planned: float  # when
    moving: bool
    was_metered: bool


class Repacker(NamedTuple):
    draft: Draft
    limits: Limits
    movable: Flags  # by pod
    movable_alone: Flags  # as the only pod of its owner
    last: Table[Round]  # one row
    hot_since: Floats
    moved: Floats  # by owner: when
    pending: Ints


def new_repacker(episode: Episode, world: World) -> Repacker:
    freely = episode.scaler == Scaler.REPACK
    scope = Scope(jobs=freely)
    # It knows the prices that the placement policy knows.
    draft = new_draft(world.state, world.constraints, hourly_prices(started(episode)))
    draft.pods["new_first"], draft.pods["at_once"] = episode.starts_first(), 1
    draft.pods["passing"] = episode.passing(scope)
    return Repacker(
        draft=draft,
        limits=Limits(episode.patience),
        movable=episode.evictable(Mover.REPACKER, scope),
        movable_alone=episode.evictable(Mover.REPACKER, scope, replicas=1),
        last=new_table(Round, 1),
        hot_since=np.full(len(episode.nodes), np.inf),
        moved=np.full(len(world.state.owners), -np.inf),
        pending=np.zeros(len(episode.pods), np.int32),
    )


@subkernel
def _is_rolling(state: State, row: int) -> bool:
    while row != NOWHERE and not state.pods[row].outgoing:
        row = state.pods[row].next_sibling
    return row != NOWHERE


@subkernel
def _describe(world: World, fleet: Fleet, repacker: Repacker) -> int:
    """Tell the draft what may move and where. Return how many pods are pending."""
    state, draft, clock, pending = world.state, repacker.draft, world.clock[0], 0
    for_heat, for_pending = urgent_waits(repacker.limits.patience)
    repacker.last[0].was_metered |= state.demand[0].metered
    for index in range(len(state.nodes)):
        node, hot = draft.nodes[index], state.nodes[index].strain >= HOT
        repacker.hot_since[index] = min(repacker.hot_since[index], clock.time) if hot else math.inf
        in_use = state.nodes[index].work_pods > 0
        unmeasured = repacker.last[0].was_metered and in_use and state.nodes[index].cpu_sample < 0
        node.may_give = node.may_receive = fleet.ready[index] and not (
            unmeasured or world.nodes[index].discouraged
        )
        node.stayed_hot = node.may_give and clock.time - repacker.hot_since[index] >= for_heat
    count_down(world, fleet)
    for owner in range(len(state.owners)):
        if clock.time - repacker.moved[owner] > 2 * PLAN_SECONDS:  # Its own moves must not raise its floor.
            note_spread(state, owner)
        row = state.owners[owner].first_pod
        alone = row != NOWHERE and state.pods[row].next_sibling == NOWHERE
        settled = fleet.down[owner] == 0 and not _is_rolling(state, row)
        while row != NOWHERE:
            draft.pods[row].movable = repacker.movable_alone[row] if alone else repacker.movable[row]
            draft.pods[row].ready = settled or not state.pods[row].replicated
            row = state.pods[row].next_sibling
    for row in world.queue[: clock.queued]:
        if world.pods[row].phase == WAITING and clock.time - world.lifecycles[row].arrival >= for_pending:
            repacker.pending[pending], pending = row, pending + 1
    return pending


@subkernel
def repack(world: World, fleet: Fleet, repacker: Repacker, work: Workspace, network: CompiledNetwork) -> None:
    clock, last, draft = world.clock[0], repacker.last[0], repacker.draft
    if not last.moving and clock.time - last.planned < PLAN_SECONDS:
        return
    pending = _describe(world, fleet, repacker)
    plan(draft, world.state, repacker.pending[:pending], work, network)
    wait(draft, clock.time - last.planned, repacker.limits.patience)
    clock.marked, last.planned = 0, clock.time
    for index in range(len(world.order)):
        world.state.nodes[index].marked = (
            draft.nodes[index].purpose != Purpose.NONE or draft.nodes[index].awaited
        )
        if world.state.nodes[index].marked:
            clock.marked += 1
    last.moving = choose_moves(draft, repacker.limits) > 0
    for row in draft.chosen[: draft.progress[0].chosen]:
        if draft.pods[row].new_first:
            reserve(world, row, draft.pods[row].target, 1)
        else:
            _replace(world, repacker, row)
    if last.moving:
        retry_waiting(world)


@subkernel
def _replace(world: World, repacker: Repacker, row: int) -> None:
    repacker.hot_since[world.state.pods[row].node] = math.inf
    repacker.moved[world.state.pods[row].owner] = world.clock[0].time
    take_off(world, row)
    put(world, row, repacker.draft.pods[row].target, 0)
    count_eviction(world, row, repacker.draft.pods[row].new_first)


@subkernel
def _finish_moves(world: World, repacker: Repacker) -> None:
    """The new pods have run beside the old since the last check. A workload that changed keeps its pod."""
    draft, state, constraints = repacker.draft, world.state, world.constraints
    for row in draft.chosen[: draft.progress[0].chosen]:
        pod, target = state.pods[row], draft.pods[row].target
        if not draft.pods[row].new_first:
            continue
        reserve(world, row, target, -1)
        if world.pods[row].phase == PLACED and not pod.outgoing:
            shift(constraints, row, NOWHERE)
            permit(constraints, row)
            shift(constraints, row, pod.node)
            if constraints.permitted[target] and first_slot(state.nodes[target], pod) != NOWHERE:
                _replace(world, repacker, row)
        retry_waiting(world)
    draft.progress[0].chosen = 0


@kernel
def run_repacked(
    world: World,
    fleet: Fleet,
    repacker: Repacker,
    network: CompiledNetwork,
    work: Workspace,
    scores: int,
    outputs: Outputs,
) -> None:
    world.clock[0].pauses = True
    while world.clock[0].event < len(world.events):
        run_network(world, network, work, scores, outputs, sys.maxsize)
        _finish_moves(world, repacker)
        before = world.clock[0].changes
        autoscale(world, fleet)
        if world.clock[0].changes == before:  # Pods that have just got a node must be placed first.
            repack(world, fleet, repacker, work, network)
