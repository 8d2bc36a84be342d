"""A what-if, with what the planner notes of each node and pod while it searches."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import (
    Constraints,
    bar_by_rules,
    bar_less_liked,
    bar_without_room,
    permit_by_rules,
    shift,
)
from podberth_model.cluster.demand import summarise
from podberth_model.cluster.floor import PARTS, asks, floor_of, keeps
from podberth_model.cluster.node import NOWHERE, settle
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import WhatIf, fork, new_what_if
from podberth_model.compiled import Floats, Ints, Table, kernel, new_table


class Purpose(IntEnum):
    """Why pods leave a node."""

    NONE = 0
    EMPTY = 1
    MAKE_ROOM = 2  # for a GPU pod that is Pending
    COOL = 3


class NodePlan:
    # From the caller.
    may_give: bool  # pods
    may_receive: bool
    stayed_hot: bool
    # Kept from one plan to the next.
    purpose: int
    wasted: float  # what it has cost since it was first worth emptying
    # The plan.
    awaited: bool  # it will be worth emptying once its passing pods have gone
    saving: float  # for an hour
    moves: float  # counted by their price
    due: bool
    kept_by: int  # a pod that may not move or found no place, or NOWHERE
    # Scratch.
    opened: bool  # it takes pods though it is empty
    room_price: float
    tried: int


class PodPlan:
    # From the caller.
    movable: bool
    passing: bool  # it may not move, but will end by itself
    new_first: bool  # its replacement starts while it still runs
    ready: bool  # it may move now
    at_once: float  # of its workload's pods, as its own roll-out has it
    # The plan.
    cause: int  # the node for whose sake it moves
    first_target: int  # where it went before later moves sent it on
    target: int
    # Scratch.
    home: int
    tried: int


class Progress:
    attempt: int  # tells one search's `tried` marks from another's
    anywhere: bool  # empty nodes take pods
    awaiting: bool  # passing pods count as movable, and what is found is only noted
    moves: int
    chosen: int


class Draft(NamedTuple):
    what_if: WhatIf
    nodes: Table[NodePlan]
    pods: Table[PodPlan]
    progress: Table[Progress]  # one row
    order: Ints  # of the nodes, the most worth emptying first
    offered: Ints
    victims: Ints
    moves: Ints  # the pods that the plan moves
    chosen: Ints  # those of them to evict now


def new_draft(state: State, constraints: Constraints, prices: Floats) -> Draft:
    nodes, pods = new_table(NodePlan, len(state.nodes)), new_table(PodPlan, len(state.pods))
    order, offered = np.zeros((2, len(nodes)), np.int32)
    victims, moves, chosen = np.zeros((3, len(pods)), np.int32)
    what_if = new_what_if(state, constraints, prices, weighs_use=True)
    return Draft(what_if, nodes, pods, new_table(Progress, 1), order, offered, victims, moves, chosen)


@kernel
def begin(draft: Draft, state: State) -> None:
    """Fork the cluster. The network sees a fixed node as free, since its room is already paid for."""
    fork(draft.what_if, state)
    forked, any_fixed = draft.what_if.state, False
    for index in range(len(state.nodes)):
        own, node = draft.nodes[index], forked.nodes[index]
        own.kept_by, own.opened, own.due, own.saving, own.moves = NOWHERE, False, False, 0.0, 0.0
        own.awaited = False
        if node.fixed:
            node.listed, node.price, any_fixed = True, 0.0, True
            settle(node)
    if any_fixed:
        summarise(forked.demand[0], forked.nodes)
    for row, node_row in enumerate(draft.what_if.constraints.where):
        pod = draft.pods[row]
        pod.home, pod.target, pod.cause = node_row, node_row, NOWHERE


@kernel
def permit_move(draft: Draft, row: int, with_room: bool) -> None:
    """Write to the constraints' `permitted` where the pod's replacement may run, and nothing is given up."""
    state, constraints, home = draft.what_if.state, draft.what_if.constraints, draft.pods[row].home
    before = constraints.where[row]
    shift(constraints, row, NOWHERE)
    permit_by_rules(constraints, row)
    if with_room:
        bar_without_room(constraints, row)
    if home != NOWHERE:
        bar_less_liked(constraints, row, home)
        floor = floor_of(state, row)
        for part in range(PARTS):
            if asks(floor, part):
                for index in range(len(state.nodes)):
                    constraints.permitted[index] &= keeps(floor, part, state.nodes[index], index)
    if draft.pods[row].new_first and home != NOWHERE:  # kube-scheduler will count the old pod too.
        shift(constraints, row, home)
        bar_by_rules(constraints, row)
    shift(constraints, row, before)
