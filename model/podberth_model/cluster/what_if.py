"""The one what-if: fork a cluster, add a node, move a pod, and revert.

Only the nodes and the demand are copied. The pods and the constraints are the caller's own, and are as
they were once everything is reverted.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.bill import bill, is_paid
from podberth_model.cluster.constraints import Constraints, Lists, count_rules, enter, leave, permit, shift
from podberth_model.cluster.node import NOWHERE, Node, add_load, add_requests, first_slot, settle
from podberth_model.cluster.state import State
from podberth_model.compiled import Flags, Floats, Ints, Table, kernel, new_table

_MOVES_A_POD = 4  # that the log has room for


class Tally:
    cost: float  # the bill
    logged: int
    weighs_use: bool  # An autoscaler looks at requests alone, which is much quicker.


class Supply(NamedTuple):
    """By row: each node as it is when it has just started, and the pools that it is then in."""

    nodes: Table[Node]
    pools: Lists


class WhatIf(NamedTuple):
    state: State
    constraints: Constraints
    prices: Floats
    closed: Flags  # by node: it takes no pod
    first_pod: Ints  # by node, leaving out DaemonSet pods
    next_pod: Ints  # by pod: the next on its node
    log: Ints  # pod, node before, node after. A node that was added has no pod.
    tally: Table[Tally]  # one row


def new_what_if(state: State, constraints: Constraints, prices: Floats, *, weighs_use: bool) -> WhatIf:
    nodes, pods, tally = len(state.nodes), len(state.pods), new_table(Tally, 1)
    tally["weighs_use"] = weighs_use
    return WhatIf(
        state=state._replace(nodes=state.nodes.copy(), demand=state.demand.copy()),
        constraints=constraints,
        prices=np.array(prices, np.float64),
        closed=np.zeros(nodes, np.bool_),
        first_pod=np.zeros(nodes, np.int32),
        next_pod=np.zeros(pods, np.int32),
        log=np.zeros(((_MOVES_A_POD + 1) * pods + 2 * nodes, 3), np.int32),
        tally=tally,
    )


@kernel
def fork(what_if: WhatIf, state: State) -> None:
    """Start again from the cluster as it is."""
    tally = what_if.tally[0]
    tally.cost, tally.logged = bill(state.nodes, what_if.prices), 0
    if tally.weighs_use:
        what_if.state.demand[0] = state.demand[0]
    for index in range(len(state.nodes)):
        what_if.state.nodes[index] = state.nodes[index]
        what_if.first_pod[index], what_if.closed[index] = NOWHERE, False
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod = state.pods[row]
            if not pod.daemon:
                what_if.next_pod[row], what_if.first_pod[pod.node] = what_if.first_pod[pod.node], row
            row = pod.next_sibling


@kernel
def _count_on(what_if: WhatIf, row: int, index: int, sign: int) -> None:
    """Add the pod to the node (sign 1), or take it off (-1), while it is not in the node's list."""
    pod, node, tally = what_if.state.pods[row], what_if.state.nodes[index], what_if.tally[0]
    was_paid = is_paid(node)
    add_requests(node, pod, 0, sign)
    if is_paid(node) and not was_paid:
        tally.cost += what_if.prices[index]
    elif was_paid and not is_paid(node):
        tally.cost -= what_if.prices[index]
    if tally.weighs_use:
        siblings, other = 0, what_if.first_pod[index]
        while other != NOWHERE:
            if what_if.state.pods[other].owner == pod.owner:
                siblings += 1
            other = what_if.next_pod[other]
        add_load(node, pod, siblings, sign)
        settle(node)


@kernel
def _relocate(what_if: WhatIf, row: int, index: int) -> None:
    pod, first_pod, next_pod = what_if.state.pods[row], what_if.first_pod, what_if.next_pod
    if pod.node == NOWHERE:
        enter(what_if.constraints, row, index)
    else:
        previous = first_pod[pod.node]
        if previous == row:
            first_pod[pod.node] = next_pod[row]
        else:
            while next_pod[previous] != row:
                previous = next_pod[previous]
            next_pod[previous] = next_pod[row]
        _count_on(what_if, row, pod.node, -1)
    if index == NOWHERE:
        leave(what_if.constraints, row)
    else:
        _count_on(what_if, row, index, 1)
        next_pod[row], first_pod[index] = first_pod[index], row
        shift(what_if.constraints, row, index)
    pod.node = index


@kernel
def _log(what_if: WhatIf, row: int, before: int, after: int) -> None:
    tally = what_if.tally[0]
    entry = what_if.log[tally.logged]
    entry[0], entry[1], entry[2] = row, before, after
    tally.logged += 1


@kernel
def move(what_if: WhatIf, row: int, index: int) -> None:
    """Put a placed or waiting pod on the node."""
    _log(what_if, row, what_if.state.pods[row].node, index)
    _relocate(what_if, row, index)


@kernel
def add_node(what_if: WhatIf, supply: Supply, index: int) -> None:
    """Start the node of this row, which is absent."""
    _log(what_if, NOWHERE, NOWHERE, index)
    what_if.state.nodes[index], what_if.closed[index] = supply.nodes[index], False
    for pool in supply.pools.values[supply.pools.start[index] : supply.pools.start[index + 1]]:
        what_if.constraints.allowed[pool, index] = True


@kernel
def checkpoint(what_if: WhatIf) -> tuple[int, float]:
    """Return the length of the log, and the bill."""
    return what_if.tally[0].logged, what_if.tally[0].cost


@kernel
def revert(what_if: WhatIf, kept: int) -> None:
    """Take back all changes but the first `kept`."""
    tally = what_if.tally[0]
    while tally.logged > kept:
        tally.logged -= 1
        row, before, after = what_if.log[tally.logged]
        if row == NOWHERE:
            what_if.state.nodes[after].pod_slots = 0
            what_if.constraints.allowed[:, after] = False
        else:
            _relocate(what_if, row, before)


@kernel
def has_log_room(what_if: WhatIf) -> bool:
    return what_if.tally[0].logged < _MOVES_A_POD * len(what_if.next_pod)


@kernel
def first_fit(what_if: WhatIf, row: int, targets: Ints) -> bool:
    """Move the pod to the first of the targets that takes it, if any does, as the autoscalers try it."""
    constraints, pod = what_if.constraints, what_if.state.pods[row]
    permitted = constraints.allowed[constraints.pool[row]]
    if count_rules(constraints.rules, constraints.profile[row])[0]:
        shift(constraints, row, NOWHERE)
        permit(constraints, row)
        shift(constraints, row, pod.node)
        permitted = constraints.permitted
    for node in targets:
        if permitted[node] and not what_if.closed[node] and first_slot(what_if.state.nodes[node], pod) == 0:
            move(what_if, row, node)
            return True
    return False
