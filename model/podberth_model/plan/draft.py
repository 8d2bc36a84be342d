"""A copy of the cluster on which moves are tried, with a log that takes them back.

Only the nodes and the demand are copied. The pods and the constraints are the caller's own, and are as
they were once every move is undone.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import Constraints, enter, leave, permit
from podberth_model.cluster.node import NOWHERE, add_load, add_requests, settle
from podberth_model.cluster.state import State
from podberth_model.compiled import Flags, Ints, Table, kernel, new_table

_MOVES_A_POD = 4  # that the log has room for; planning stops when it is full


class Purpose(IntEnum):
    """Why pods leave a node."""

    NONE = 0
    EMPTY = 1
    MAKE_ROOM = 2  # for a GPU pod that is Pending
    COOL = 3


class NodePlan:
    # From the caller.
    price: float
    may_empty: bool
    may_receive: bool
    stayed_hot: bool
    # Kept from one plan to the next.
    purpose: int
    wasted: float  # what it has cost since it was first worth emptying
    # The plan.
    saving: float  # for an hour
    moves: int
    due: bool
    kept_by: int  # a pod that may not move or found no place, or NOWHERE
    # Scratch.
    first_pod: int
    closed: bool
    opened: bool  # it takes pods though it is empty
    room_price: float
    tried: int


class PodPlan:
    # From the caller.
    movable: bool
    ready: bool  # it may be evicted now
    # The plan.
    cause: int  # the node for whose sake it moves
    first_target: int  # where it went before later moves sent it on
    target: int
    # Scratch.
    home: int
    next_pod: int
    tried: int


class Progress:
    cost: float  # of the nodes in use, for an hour
    cost_before: float
    logged: int
    attempt: int  # tells one search's `tried` marks from another's
    anywhere: bool  # empty nodes take pods
    moves: int
    chosen: int


class Draft(NamedTuple):
    state: State
    constraints: Constraints
    eligible: Flags  # pool, node: where a pod may go. Spreading counts pods on all that `constraints` allow.
    nodes: Table[NodePlan]
    pods: Table[PodPlan]
    progress: Table[Progress]  # one row
    log: Ints  # pod, node before, node after
    order: Ints  # of the nodes, the most worth emptying first
    offered: Ints
    victims: Ints
    moves: Ints  # the pods that the plan moves
    chosen: Ints  # those of them to evict now


def new_draft(state: State, constraints: Constraints, eligible: Flags) -> Draft:
    nodes, pods = len(state.nodes), len(state.pods)
    order, offered = np.zeros((2, nodes), np.int32)
    victims, moves, chosen = np.zeros((3, pods), np.int32)
    return Draft(
        state=state._replace(nodes=state.nodes.copy(), demand=state.demand.copy()),
        constraints=constraints,
        eligible=eligible,
        nodes=new_table(NodePlan, nodes),
        pods=new_table(PodPlan, pods),
        progress=new_table(Progress, 1),
        log=np.zeros(((_MOVES_A_POD + 1) * pods, 3), np.int32),
        order=order,
        offered=offered,
        victims=victims,
        moves=moves,
        chosen=chosen,
    )


@kernel
def copy_cluster(draft: Draft, state: State, pending: Ints) -> None:
    progress = draft.progress[0]
    draft.state.demand[0], progress.cost, progress.logged = state.demand[0], 0.0, 0
    for index in range(len(state.nodes)):
        draft.state.nodes[index], node = state.nodes[index], draft.nodes[index]
        node.first_pod = node.kept_by = NOWHERE
        node.closed = node.opened = node.due = False
        node.saving, node.moves = 0.0, 0
        progress.cost += node.price * (state.nodes[index].work_pods > 0)
    progress.cost_before = progress.cost
    for row in pending:
        draft.pods[row].home = draft.pods[row].target = draft.pods[row].cause = NOWHERE
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod, own = state.pods[row], draft.pods[row]
            own.home, own.target, own.cause = pod.node, pod.node, NOWHERE
            if not pod.daemon:
                own.next_pod, draft.nodes[pod.node].first_pod = draft.nodes[pod.node].first_pod, row
            row = pod.next_sibling


@kernel
def _count_on(draft: Draft, row: int, index: int, sign: int) -> None:
    """Add the pod to the node (sign 1), or take it off (-1)."""
    pod, node, own = draft.state.pods[row], draft.state.nodes[index], draft.nodes[index]
    siblings, other, previous = 0, own.first_pod, NOWHERE
    while other != NOWHERE:
        siblings += other != row and draft.state.pods[other].owner == pod.owner
        previous = other if draft.pods[other].next_pod == row else previous
        other = draft.pods[other].next_pod
    if sign > 0:
        draft.pods[row].next_pod, own.first_pod = own.first_pod, row
    elif previous == NOWHERE:
        own.first_pod = draft.pods[row].next_pod
    else:
        draft.pods[previous].next_pod = draft.pods[row].next_pod
    draft.progress[0].cost += sign * own.price * (node.work_pods == (sign < 0))
    add_requests(node, pod, 0, sign)
    add_load(node, pod, siblings, sign)
    settle(node)


@kernel
def _relocate(draft: Draft, row: int, index: int) -> None:
    pod = draft.state.pods[row]
    if pod.node == NOWHERE:
        enter(draft.constraints, row, index)
    else:
        _count_on(draft, row, pod.node, -1)
    if index == NOWHERE:
        leave(draft.constraints, row)
    else:
        _count_on(draft, row, index, 1)
    pod.node = draft.constraints.where[row] = index


@kernel
def move(draft: Draft, row: int, index: int) -> None:
    progress = draft.progress[0]
    entry = draft.log[progress.logged]
    entry[0], entry[1], entry[2] = row, draft.state.pods[row].node, index
    progress.logged += 1
    _relocate(draft, row, index)


@kernel
def undo(draft: Draft, kept: int) -> None:
    """Take back all moves but the first `kept`."""
    progress = draft.progress[0]
    while progress.logged > kept:
        progress.logged -= 1
        _relocate(draft, draft.log[progress.logged, 0], draft.log[progress.logged, 1])


@kernel
def permit_move(draft: Draft, row: int) -> None:
    """Write to the constraints' `permitted` where the pod's replacement may run."""
    constraints, before = draft.constraints, draft.constraints.where[row]
    constraints.where[row] = NOWHERE
    permit(constraints, row)
    constraints.where[row] = before
    for index, eligible in enumerate(draft.eligible[constraints.pool[row]]):
        constraints.permitted[index] &= eligible


@kernel
def checkpoint(draft: Draft) -> tuple[int, float]:
    """Return the length of the log, and the cost."""
    return draft.progress[0].logged, draft.progress[0].cost


@kernel
def close(draft: Draft, index: int, closed: bool) -> None:
    draft.nodes[index].closed = closed


@kernel
def has_log_room(draft: Draft) -> bool:
    return draft.progress[0].logged < _MOVES_A_POD * len(draft.pods)
