"""From a draft's log to the plan's moves, and which of those to make now."""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import count_rules, shift, take_room
from podberth_model.cluster.floor import floor_of
from podberth_model.cluster.node import NOWHERE, add_load, add_requests
from podberth_model.cluster.what_if import checkpoint, revert
from podberth_model.compiled import allocating_kernel, jitable, kernel
from podberth_model.plan.draft import Draft, Purpose, move_weight, permit_move, toll
from podberth_model.plan.patience import HOUR, PATIENCE
from podberth_model.plan.search import takes

_LONGEST_HOT, _LONGEST_PENDING = 1800.0, 300.0
_FORGETTING = HOUR  # the half-life of what a node has wasted, while it is not worth emptying
_PEAK_FADES = 72 * HOUR  # its half-life


class Limits(NamedTuple):
    patience: float = PATIENCE  # the price of a move, in seconds of a typical node
    # Moves at once.
    in_cluster: int = 20
    for_node: int = 5
    for_workload: int = 1


@jitable
def urgent_waits(patience: float) -> tuple[float, float]:
    """Return how long a node must stay hot, and a GPU pod Pending, before pods are moved for it."""
    return min(patience / 2, _LONGEST_HOT), min(patience, _LONGEST_PENDING)


@jitable
def fade_peak(peak: float, seconds: float) -> float:
    return float(peak * 0.5 ** (seconds / _PEAK_FADES))


@kernel
def unit_of(draft: Draft, index: int) -> int:
    while draft.nodes[index].unit != index:
        index = draft.nodes[index].unit
    return index


@kernel
def _join(draft: Draft, one: int, other: int) -> None:
    root = unit_of(draft, other)
    draft.nodes[unit_of(draft, one)].unit = draft.nodes[one].unit = root


@kernel
def _keep_after_all(draft: Draft, source: int) -> float:
    """Hand to the source the moves of the emptied nodes that have pods again. Return what those had saved."""
    saving = 0.0
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        if node.purpose == Purpose.EMPTY and draft.what_if.state.nodes[index].work_pods > 0:
            saving += node.saving
            node.purpose, node.saving = Purpose.NONE, 0.0
            _join(draft, index, source)
            for row in range(len(draft.pods)):
                if draft.pods[row].cause == index:
                    draft.pods[row].cause = source
                if draft.pods[row].home == index:  # It is paid for today.
                    node.opened = False
    return saving


@kernel
def accept(draft: Draft, kept: int, cost: float, source: int, purpose: int) -> None:
    """Keep the moves after the first `kept`, made for the source's sake. They began at this cost."""
    what_if, emptied = draft.what_if, 0.0
    saving = max(cost - what_if.tally[0].cost, 0.0) + _keep_after_all(draft, source)
    for row, left, target in what_if.log[kept : what_if.tally[0].logged]:
        if row == NOWHERE or left == NOWHERE:
            continue
        pod = draft.pods[row]
        gone = what_if.closed[left] and what_if.state.nodes[left].work_pods == 0
        cause = left if gone and purpose == Purpose.EMPTY else source
        if target == pod.home:
            pod.cause = NOWHERE
        elif pod.cause == NOWHERE and pod.home != NOWHERE:
            pod.cause, pod.first_target = cause, target
        if draft.nodes[cause].purpose == Purpose.NONE:
            draft.nodes[cause].purpose, draft.nodes[cause].saving = purpose, -1.0
            emptied += what_if.prices[cause]
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        if node.saving < 0:  # Nodes that are emptied together share the saving by their prices.
            node.saving = saving * what_if.prices[index] / max(emptied, 1e-9)
            if purpose == Purpose.EMPTY and saving < 0.999 * emptied:  # They pay for opened nodes together.
                _join(draft, index, source)


@kernel
def finish(draft: Draft) -> float:
    """List the moves, each pod's straight to its last place, and undo them. Return the cost after them."""
    progress, (logged, cost) = draft.progress[0], checkpoint(draft.what_if)
    progress.moves, progress.attempt = 0, progress.attempt + 1
    for index in range(len(draft.nodes)):
        draft.nodes[index].opened &= draft.what_if.state.nodes[index].work_pods > 0
    for row in draft.what_if.log[:logged, 0]:
        if row == NOWHERE:
            continue
        pod = draft.pods[row]
        pod.target = draft.what_if.state.pods[row].node
        if pod.home not in (NOWHERE, pod.target) and pod.tried != progress.attempt:
            draft.moves[progress.moves], pod.tried = row, progress.attempt
            draft.nodes[pod.cause].moves += move_weight(pod)
            progress.moves += 1
            if draft.nodes[pod.target].opened and draft.nodes[pod.cause].purpose == Purpose.EMPTY:
                _join(draft, pod.target, pod.cause)
    revert(draft.what_if, 0)
    return cost


@allocating_kernel
def wait(draft: Draft, seconds: float, patience: float) -> None:
    """Count what these seconds wasted. A unit is due when that has come to its toll."""
    draft.terms[0].peak = fade_peak(draft.terms[0].peak, seconds)
    owed, committed = np.zeros(len(draft.nodes)), np.zeros(len(draft.nodes), np.bool_)
    for index in range(len(draft.nodes)):
        node, unit = draft.nodes[index], unit_of(draft, index)
        if node.opened and node.startable:
            owed[unit] += toll(draft, patience, 0.0, draft.what_if.prices[index])
        if node.purpose == Purpose.EMPTY:
            node.wasted += node.saving * seconds / HOUR
            owed[unit] += toll(draft, patience, node.moves, 0.0) - node.wasted
            committed[unit] |= node.committed
        else:
            in_use = draft.what_if.state.nodes[index].work_pods > 0
            node.wasted = node.wasted * 0.5 ** (seconds / _FORGETTING) if in_use else 0.0
    for row in draft.moves[: draft.progress[0].moves]:
        pod = draft.pods[row]
        if draft.nodes[pod.target].startable and not pod.ready:  # The new node would stand idle.
            owed[unit_of(draft, pod.cause)] = np.inf
    for index in range(len(draft.nodes)):
        node, unit = draft.nodes[index], unit_of(draft, index)
        if node.purpose == Purpose.EMPTY or node.opened:
            node.due = owed[unit] <= 0 or committed[unit]
        else:
            node.due = node.purpose != Purpose.NONE


@allocating_kernel
def commit(draft: Draft) -> int:
    """Note the due units that open nodes, to be carried through. Return how many nodes they must start.

    If there are any, none of their pods moves until all have come.
    """
    opens, starts = np.zeros(len(draft.nodes), np.bool_), 0
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        if node.due and (node.opened or node.committed):
            opens[unit_of(draft, index)] = True
            if node.opened and node.startable:
                starts += 1
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        in_use = draft.what_if.state.nodes[index].work_pods > 0
        node.committed = opens[unit_of(draft, index)] and node.purpose == Purpose.EMPTY and in_use
    for row in range(len(draft.pods)):
        draft.pods[row].promised = NOWHERE
    for row in draft.moves[: draft.progress[0].moves]:
        pod = draft.pods[row]
        if opens[unit_of(draft, pod.cause)]:
            pod.promised, pod.ready = pod.target, pod.ready and starts == 0
    return starts


@kernel
def _within(draft: Draft, row: int, limits: Limits) -> bool:
    pods, on_node, of_workload = draft.what_if.state.pods, 0, 0
    for other in draft.chosen[: draft.progress[0].chosen]:
        if pods[other].node == pods[row].node:
            on_node += 1
        if pods[other].owner == pods[row].owner:
            of_workload += 1
    if of_workload and floor_of(draft.what_if.state, row).siblings == 0:
        return False  # Only the pods that stay can vouch for the floor.
    return on_node < limits.for_node and of_workload < min(limits.for_workload, draft.pods[row].at_once)


@kernel
def _permits(draft: Draft, row: int, target: int) -> bool:
    """Whether the move holds wherever the other chosen pods are: at their targets, or still at home."""
    constraints, chosen = draft.what_if.constraints, draft.chosen[: draft.progress[0].chosen]
    permit_move(draft, row, True)
    if constraints.permitted[target] and count_rules(constraints.rules, constraints.profile[row])[0]:
        for other in chosen:
            shift(constraints, other, draft.pods[other].home)
        permit_move(draft, row, False)
        for other in chosen:
            shift(constraints, other, draft.pods[other].target)
    return bool(constraints.permitted[target])


@kernel
def _choose(draft: Draft, limits: Limits, by_first_target: bool) -> None:
    """A chosen pod holds room at both ends, since it may still be stopping when its replacement arrives."""
    progress, constraints = draft.progress[0], draft.what_if.constraints
    for row in draft.moves[: progress.moves]:
        pod, own = draft.what_if.state.pods[row], draft.pods[row]
        target = own.first_target if by_first_target else own.target
        if progress.chosen >= limits.in_cluster:
            break
        if not (own.ready and draft.nodes[own.cause].due and _within(draft, row, limits)):
            continue
        metered = draft.what_if.state.demand[0].metered
        if _permits(draft, row, target) and takes(draft.what_if.state.nodes[target], pod, metered):
            add_requests(draft.what_if.state.nodes[target], pod, 0, 1)
            add_load(draft.what_if.state.nodes[target], pod, 0, 1)
            shift(constraints, row, target)
            take_room(constraints, row, own.home, 1)
            own.target, pod.leaving = target, True
            draft.chosen[progress.chosen] = row
            progress.chosen += 1
            if by_first_target:
                break


@kernel
def choose_moves(draft: Draft, limits: Limits) -> int:
    """List in `draft.chosen` the due moves that can be made at once, and return how many."""
    progress = draft.progress[0]
    progress.chosen = 0
    _choose(draft, limits, False)
    if progress.chosen == 0:  # A rule that held at each step of the plan may bar the direct way.
        _choose(draft, limits, True)
    for row in draft.chosen[: progress.chosen]:
        take_room(draft.what_if.constraints, row, draft.pods[row].home, -1)
        shift(draft.what_if.constraints, row, draft.pods[row].home)
        draft.what_if.state.pods[row].leaving = False
    return progress.chosen
