"""Podberth's repacker in the simulator. It runs beside a scaler, which adds and removes the nodes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import permit, shift
from podberth_model.cluster.floor import note_spread
from podberth_model.cluster.node import HOT, NO_SAMPLE, NOWHERE, first_slot, settle
from podberth_model.cluster.prices import hourly_prices
from podberth_model.cluster.rules import Mover, Scope
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import revert
from podberth_model.compiled import Flags, Floats, Ints, Table, kernel, new_table
from podberth_model.placement.shortlist import Workspace
from podberth_model.plan.draft import Draft, Purpose, new_draft
from podberth_model.plan.moves import Limits, choose_moves, commit, urgent_waits, wait
from podberth_model.plan.patience import MOST_STARTED, STARTED_SHARE
from podberth_model.plan.planner import plan
from podberth_model.plan.purchase import Option, choose_option
from podberth_sim.placement.autoscalers.buying import estimate, list_unplaced, next_kind, start
from podberth_sim.placement.autoscalers.fleet import ABSENT, BOOTING, DRAINING, Fleet, count_down, set_phase
from podberth_sim.placement.autoscalers.scalers import autoscale
from podberth_sim.placement.engine import retry_waiting
from podberth_sim.placement.episode import Episode, Scaler
from podberth_sim.placement.learned import CompiledNetwork
from podberth_sim.placement.operations import count_eviction, put, reserve, take_off
from podberth_sim.placement.polls import DAEMON_USE
from podberth_sim.placement.world import PLACED, WAITING, Total, World

# Between plans while nothing moves, at least and at most. The controller's are closer, but these are many.
PLAN_SECONDS = 300.0, 900.0
NOTHING, EXPAND, PLAN = range(3)


class Round:
    planned: float  # when
    moving: bool
    was_metered: bool
    starting: bool  # A purchase waits for its nodes.
    searched: float  # for exchanges: when


class Repacker(NamedTuple):
    draft: Draft
    limits: Limits
    most_started: int  # nodes, in one purchase
    movable: Flags  # by pod
    movable_alone: Flags  # as the only pod of its owner
    last: Table[Round]  # one row
    hot_since: Floats
    moved: Floats  # by owner: when
    pending: Ints
    replaced: Flags  # by node: the last purchase was to empty it
    options: Table[Option]  # scratch, for the expander


def new_repacker(episode: Episode, world: World, fleet: Fleet) -> Repacker:
    freely = episode.scaler == Scaler.REPACK
    scope = Scope(jobs=freely)
    supply = fleet.supply._replace(nodes=fleet.supply.nodes.copy())
    # It knows the prices that the placement policy knows.
    draft = new_draft(world.state, world.constraints, hourly_prices(fleet.supply.nodes), supply)
    draft.nodes["kind"], draft.terms["patience"] = fleet.machines["pool"], episode.patience
    draft.terms["started_share"] = STARTED_SHARE
    draft.pods["new_first"], draft.pods["at_once"] = episode.starts_first(), 1
    draft.pods["passing"] = episode.passing(scope)
    return Repacker(
        draft=draft,
        limits=Limits(episode.patience),
        most_started=MOST_STARTED if episode.starts_nodes else 0,
        movable=episode.evictable(Mover.REPACKER, scope),
        movable_alone=episode.evictable(Mover.REPACKER, scope, replicas=1),
        last=new_table(Round, 1),
        hot_since=np.full(len(episode.nodes), np.inf),
        moved=np.full(len(world.state.owners), -np.inf),
        pending=np.zeros(len(episode.pods), np.int32),
        replaced=np.zeros(len(episode.nodes), np.bool_),
        options=new_table(Option, len(episode.nodes)),
    )


@kernel
def _is_rolling(state: State, row: int) -> bool:
    while row != NOWHERE and not state.pods[row].outgoing:
        row = state.pods[row].next_sibling
    return row != NOWHERE


@kernel
def _note_supply(world: World, fleet: Fleet, repacker: Repacker) -> None:
    """Tell the draft what may be started. In a cluster with usage, a new node has that of its DaemonSets."""
    for index in range(len(world.order)):
        new, metered = repacker.draft.supply.nodes[index], world.state.demand[0].metered
        repacker.draft.nodes[index].startable = fleet.machines[index].phase == ABSENT
        if metered != (new.cpu_sample >= 0):
            new.cpu_now = new.cpu_mean = DAEMON_USE[0] * new.daemon_cpu if metered else 0.0
            new.memory_now = new.memory_mean = DAEMON_USE[1] * new.daemon_memory if metered else 0.0
            new.cpu_sample, new.memory_sample = (
                (new.cpu_now, new.memory_now) if metered else (NO_SAMPLE, NO_SAMPLE)
            )
            settle(new)


@kernel
def _has_come(world: World, fleet: Fleet) -> bool:
    """Whether the held nodes are ready, and measured if the others are."""
    for index in range(len(world.order)):
        unmeasured = world.state.demand[0].metered and world.state.nodes[index].cpu_sample < 0
        if fleet.machines[index].held and (unmeasured or not fleet.ready[index]):
            return False
    return True


@kernel
def _buy(world: World, fleet: Fleet, repacker: Repacker) -> None:
    """Start the nodes that the due moves need, and hold them until those are made."""
    draft, last = repacker.draft, repacker.last[0]
    last.starting, carrying = commit(draft) > 0, False
    for index in range(len(world.order)):
        carrying |= draft.nodes[index].committed
    for index in range(len(world.order)):
        node, machine = draft.nodes[index], fleet.machines[index]
        if last.starting and node.opened and node.due:
            machine.held = True
            if node.startable:
                set_phase(world, fleet, index, BOOTING)
        elif machine.held and not carrying:
            machine.held = False
            world.clock[0].changes += 1
        going = (
            repacker.replaced[index] and machine.phase != ABSENT and world.state.nodes[index].work_pods == 0
        )
        repacker.replaced[index] = going or (node.committed and (last.starting or repacker.replaced[index]))


@kernel
def _list_options(world: World, fleet: Fleet, repacker: Repacker) -> tuple[int, int]:
    """List Cluster Autoscaler's options, and in `pending` the pods that they are for. Return both counts."""
    options, pods, count = (
        repacker.options,
        repacker.pending[: list_unplaced(world, fleet, repacker.pending)],
        0,
    )
    node = next_kind(fleet, NOWHERE) if len(pods) else NOWHERE
    while node != NOWHERE:
        options[count].node, options[count].count = node, estimate(world, fleet, pods, node)[0]
        if options[count].count:
            count += 1
        node = next_kind(fleet, node)
    revert(fleet.what_if, 0)
    _note_supply(world, fleet, repacker)
    return count, len(pods)


@kernel
def _describe(world: World, fleet: Fleet, repacker: Repacker) -> int:
    """Tell the draft what may move and where. Return how many pods are pending."""
    state, draft, clock, pending = world.state, repacker.draft, world.clock[0], 0
    for_heat, for_pending = urgent_waits(repacker.limits.patience)
    _note_supply(world, fleet, repacker)
    repacker.last[0].was_metered |= state.demand[0].metered
    for index in range(len(state.nodes)):
        node, hot = draft.nodes[index], state.nodes[index].strain >= HOT
        repacker.hot_since[index] = min(repacker.hot_since[index], clock.time) if hot else math.inf
        in_use = state.nodes[index].work_pods > 0
        unmeasured = repacker.last[0].was_metered and in_use and state.nodes[index].cpu_sample < 0
        node.may_give = fleet.ready[index] and not unmeasured
        node.may_receive = node.may_give or node.startable
        node.stayed_hot = node.may_give and clock.time - repacker.hot_since[index] >= for_heat
    count_down(world, fleet)
    for owner in range(len(state.owners)):
        if (
            clock.time - repacker.moved[owner] > 2 * PLAN_SECONDS[0]
        ):  # Its own moves must not raise its floor.
            note_spread(state, owner)
        row = state.owners[owner].first_pod
        alone = row != NOWHERE and state.pods[row].next_sibling == NOWHERE
        settled = fleet.down[owner] == 0 and not _is_rolling(state, row)
        while row != NOWHERE:
            draft.pods[row].movable = repacker.movable_alone[row] if alone else repacker.movable[row]
            draft.pods[row].ready = settled or not state.pods[row].replicated
            draft.pods[row].displaced = fleet.machines[state.pods[row].node].phase == DRAINING
            row = state.pods[row].next_sibling
    for row in world.queue[: clock.queued]:
        if world.pods[row].phase == WAITING and clock.time - world.lifecycles[row].arrival >= for_pending:
            repacker.pending[pending], pending = row, pending + 1
    return pending


@kernel
def _execute(world: World, fleet: Fleet, repacker: Repacker) -> None:
    """Act on the plan that has just been made."""
    clock, last, draft = world.clock[0], repacker.last[0], repacker.draft
    wait(draft, clock.time - last.planned, repacker.limits.patience)
    _buy(world, fleet, repacker)
    clock.marked, last.planned = 0, clock.time
    for index in range(len(world.order)):
        node = draft.nodes[index]
        world.state.nodes[index].marked = not node.startable and (
            node.purpose != Purpose.NONE or node.awaited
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


@kernel
def _replace(world: World, repacker: Repacker, row: int) -> None:
    repacker.hot_since[world.state.pods[row].node] = math.inf
    repacker.moved[world.state.pods[row].owner] = world.clock[0].time
    take_off(world, row)
    put(world, row, repacker.draft.pods[row].target, 0)
    count_eviction(world, row, repacker.draft.pods[row].new_first)


@kernel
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
def _advance(world: World, fleet: Fleet, repacker: Repacker) -> tuple[int, int]:
    """After a pause, let the scaler act. Return what Podberth must do then, and how many pods are pending."""
    clock, last, status = world.clock[0], repacker.last[0], fleet.status[0]
    _finish_moves(world, repacker)
    before = clock.changes
    if (
        status.scaler == Scaler.EXPANDER
        and clock.rate[Total.WAITING_PODS] > 0
        and status.scale_up_changes != before
    ):
        return EXPAND, 0
    autoscale(world, fleet)
    # Pods that have just got a node must be placed first.
    if clock.changes != before or (last.starting and not _has_come(world, fleet)):
        return NOTHING, 0
    interval = min(max(repacker.limits.patience, PLAN_SECONDS[0]), PLAN_SECONDS[1])
    if not (last.starting or last.moving or last.planned == 0) and clock.time - last.planned < interval:
        return NOTHING, 0
    # The rounds between moves go on with what is due, and leave the long search to the next full plan.
    seeks = repacker.draft.terms[0].seeks_exchanges = (
        not last.moving or clock.time - last.searched >= interval
    )
    last.searched = clock.time if seeks else last.searched
    # One purchase at a time: the nodes that the last one replaced must have gone.
    repacker.draft.terms[0].most_started = repacker.most_started
    for replaced in repacker.replaced:
        if replaced:
            repacker.draft.terms[0].most_started = 0
    return PLAN, _describe(world, fleet, repacker)


def _expand(
    world: World, fleet: Fleet, repacker: Repacker, work: Workspace, network: CompiledNetwork
) -> None:
    """Cluster Autoscaler's scale-up, with Podberth's choice among its options."""
    while (listed := _list_options(world, fleet, repacker))[0]:
        options, pods = repacker.options[: listed[0]], repacker.pending[: listed[1]]
        best = choose_option(repacker.draft, world.state, pods, options, work, network)
        if best == NOWHERE:
            break
        start(world, fleet, int(options["node"][best]), int(options["count"][best]))
    fleet.status["scale_up_changes"] = world.clock["changes"]


def run_repacked(
    world: World,
    fleet: Fleet,
    repacker: Repacker,
    play: Callable[[], object],
    work: Workspace,
    network: CompiledNetwork,
) -> None:
    """`play` places pods up to the next pause."""
    world.clock["pauses"] = True
    while world.clock["event"][0] < len(world.events):
        play()
        task, pending = _advance(world, fleet, repacker)
        if task == EXPAND:
            _expand(world, fleet, repacker, work, network)
            task, pending = _advance(world, fleet, repacker)
        if task == PLAN:
            plan(repacker.draft, world.state, repacker.pending[:pending], work, network)
            _execute(world, fleet, repacker)
