"""From a draft's log to the plan's moves, and which of those to make now."""

from typing import NamedTuple

from podberth_model.cluster.constraints import count_rules, shift, take_room
from podberth_model.cluster.floor import floor_of
from podberth_model.cluster.node import NOWHERE, add_load, add_requests, is_accelerated
from podberth_model.cluster.what_if import checkpoint, revert
from podberth_model.compiled import jitable, kernel
from podberth_model.plan.draft import Draft, Purpose, permit_move
from podberth_model.plan.search import takes

HOUR = 3600.0
PATIENCE = HOUR
NEW_FIRST_SHARE = 0.25  # of a move's price, if the workload is never short of a pod
_LONGEST_HOT, _LONGEST_PENDING = 1800.0, 300.0
_FORGETTING = HOUR  # the half-life of what a node has wasted, while it is not worth emptying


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


@kernel
def accept(draft: Draft, kept: int, cost: float, source: int, purpose: int) -> None:
    """Keep the moves after the first `kept`, made for the source's sake. They began at this cost."""
    entries, emptied = draft.what_if.log[kept : draft.what_if.tally[0].logged], 0.0
    for entry in entries:
        pod, left = draft.pods[entry[0]], entry[1]
        gone = (
            left != NOWHERE and draft.what_if.closed[left] and draft.what_if.state.nodes[left].work_pods == 0
        )
        cause = left if gone and purpose == Purpose.EMPTY else source
        if pod.cause == NOWHERE and pod.home != NOWHERE:
            pod.cause, pod.first_target = cause, entry[2]
        if left != NOWHERE and draft.nodes[cause].purpose == Purpose.NONE:
            draft.nodes[cause].purpose, draft.nodes[cause].saving = purpose, -1.0
            emptied += draft.what_if.prices[cause]
    # Nodes that are emptied together share the saving by their prices.
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        if node.saving < 0:
            node.saving = (
                max(cost - draft.what_if.tally[0].cost, 0.0)
                * draft.what_if.prices[index]
                / max(emptied, 1e-9)
            )


@kernel
def finish(draft: Draft) -> float:
    """List the moves, each pod's straight to its last place, and undo them. Return the cost after them."""
    progress, (logged, cost) = draft.progress[0], checkpoint(draft.what_if)
    progress.moves, progress.attempt = 0, progress.attempt + 1
    for entry in draft.what_if.log[:logged]:
        row = entry[0]
        pod = draft.pods[row]
        pod.target = draft.what_if.state.pods[row].node
        if pod.home not in (NOWHERE, pod.target) and pod.tried != progress.attempt:
            draft.moves[progress.moves], pod.tried = row, progress.attempt
            draft.nodes[pod.cause].moves += NEW_FIRST_SHARE if pod.new_first else 1.0
            progress.moves += 1
    revert(draft.what_if, 0)
    return cost


@kernel
def _typical_price(draft: Draft) -> float:
    """Return the mean price of the nodes in use, without GPU nodes if there are others."""
    for with_gpus in (False, True):
        total, count = 0.0, 0
        for index in range(len(draft.nodes)):
            node = draft.what_if.state.nodes[index]
            if node.work_pods > 0 and is_accelerated(node) == with_gpus:
                total, count = total + draft.what_if.prices[index], count + 1
        if count:
            return total / count
    return 0.0


@kernel
def wait(draft: Draft, seconds: float, patience: float) -> None:
    """Count what these seconds wasted. A node is due when that has come to the price of its moves."""
    move_price = patience / HOUR * _typical_price(draft)
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        if node.purpose == Purpose.EMPTY:
            node.wasted += node.saving * seconds / HOUR
            node.due = node.wasted >= move_price * node.moves
        else:
            in_use = draft.what_if.state.nodes[index].work_pods > 0
            node.wasted = node.wasted * 0.5 ** (seconds / _FORGETTING) if in_use else 0.0
            node.due = node.purpose != Purpose.NONE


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
