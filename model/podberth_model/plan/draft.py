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
from podberth_model.cluster.node import NOWHERE, is_accelerated, settle
from podberth_model.cluster.prices import pod_size
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import Supply, WhatIf, fork, new_what_if
from podberth_model.compiled import Floats, Ints, Table, kernel, new_table
from podberth_model.plan.patience import HOUR, NEW_FIRST_SHARE, OVERLAP_HOURS, PATIENCE

WINDOW, PROPOSALS = 12, 6
LONGEST_CHAIN = 3
POD, NODE, KEPT = range(3)  # of a link of the chain. The last is the length of the log before its moves.
_SURGE = 0.25  # a Deployment's default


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
    startable: bool  # it is absent, and an autoscaler could start it
    kind: int  # equal for like nodes
    committed: bool  # An earlier plan has opened nodes to empty it.
    # Kept from one plan to the next.
    purpose: int
    wasted: float  # what it has cost since it was first worth emptying
    # The plan.
    awaited: bool  # it will be worth emptying once its passing pods have gone
    saving: float  # for an hour
    moves: float  # counted by their price
    due: bool
    unit: int  # Nodes that are emptied and opened together point to one of them.
    opened: bool  # It was empty or absent, and takes pods.
    kept_by: int  # a pod that may not move or found no place, or NOWHERE
    # Scratch.
    room_price: float
    searched: bool  # for exchanges


class PodPlan:
    # From the caller.
    movable: bool
    passing: bool  # it may not move, but will end by itself
    new_first: bool  # its replacement starts while it still runs
    ready: bool  # it may move now
    at_once: float  # of its workload's pods, as its own roll-out has it
    displaced: bool  # by an autoscaler's drain
    promised: int  # its target in the plan that is being carried through, or NOWHERE
    # The plan.
    cause: int  # the node for whose sake it moves
    first_target: int  # where it went before later moves sent it on
    target: int
    # Scratch.
    home: int
    tried: int


class Terms:
    """What the caller allows and expects."""

    patience: float  # the price of a move, in seconds of a typical node
    most_started: int  # nodes
    started_share: float  # of the bill, that they may cost
    peak: float  # the most work that the cluster has lately had, by `pod_size`
    seeks_exchanges: bool
    appraises: bool  # The network's values are in money, and count against a saving.


class Progress:
    attempt: int  # tells one search's `tried` marks from another's
    anywhere: bool  # empty nodes take pods
    awaiting: bool  # passing pods count as movable, and what is found is only noted
    moves: int
    chosen: int
    move_price: float  # at a patience of one hour
    most_cost: float  # of the nodes to start
    # All the work, and the share of that which is still to come.
    cpu: float
    memory: float
    coming: float


class Draft(NamedTuple):
    what_if: WhatIf
    supply: Supply
    terms: Table[Terms]  # one row
    nodes: Table[NodePlan]
    pods: Table[PodPlan]
    progress: Table[Progress]  # one row
    order: Ints  # of the nodes, the most worth emptying first
    offered: Ints
    victims: Ints
    chain: Ints  # a pod that needs room, the pod that is to make it, and so on
    sources: Ints  # the nodes that are being emptied
    homeless: Ints  # their pods
    window: Ints  # the nodes among which an exchange is sought
    proposals: Floats  # for each: a bit for each node of the window to empty, and the hoped-for gain
    moves: Ints  # the pods that the plan moves
    chosen: Ints  # those of them to evict now


def new_draft(state: State, constraints: Constraints, prices: Floats, supply: Supply) -> Draft:
    nodes, pods = new_table(NodePlan, len(state.nodes)), new_table(PodPlan, len(state.pods))
    terms, pods["promised"] = new_table(Terms, 1), NOWHERE
    terms["most_started"], terms["started_share"] = len(nodes), np.inf
    terms["seeks_exchanges"] = True
    order, offered, sources = np.zeros((3, len(nodes)), np.int32)
    victims, homeless, moves, chosen = np.zeros((4, len(pods)), np.int32)
    return Draft(
        what_if=new_what_if(state, constraints, prices, weighs_use=True),
        supply=supply,
        terms=terms,
        nodes=nodes,
        pods=pods,
        progress=new_table(Progress, 1),
        order=order,
        offered=offered,
        victims=victims,
        chain=np.zeros((LONGEST_CHAIN + 1, 3), np.int32),
        sources=sources,
        homeless=homeless,
        window=np.zeros(WINDOW, np.int32),
        proposals=np.zeros((PROPOSALS, 2)),
        moves=moves,
        chosen=chosen,
    )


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
def _note_demand(draft: Draft) -> None:
    """What is coming is the way back up to the recent peak, or else the largest roll-out's surge."""
    state, terms, progress = draft.what_if.state, draft.terms[0], draft.progress[0]
    work, surge, progress.cpu, progress.memory = 1e-9, 0.0, 1.0, 1.0
    for owner in range(len(state.owners)):
        row, rolling = state.owners[owner].first_pod, 0.0
        while row != NOWHERE:
            pod = state.pods[row]
            if not pod.daemon and pod.gpu == 0:
                work += pod_size(pod)
                progress.cpu, progress.memory = progress.cpu + pod.cpu, progress.memory + pod.memory
                if draft.pods[row].new_first:
                    rolling += pod_size(pod)
            row = pod.next_sibling
        surge = max(surge, _SURGE * rolling)
    terms.peak = max(terms.peak, work)
    progress.coming = max(terms.peak - work, surge) / work


@kernel
def begin(draft: Draft, state: State) -> None:
    """Fork the cluster. The network sees a fixed node as free, since its room is already paid for."""
    fork(draft.what_if, state)
    forked, any_fixed, dearest = draft.what_if.state, False, 0.0
    for index in range(len(state.nodes)):
        own, node = draft.nodes[index], forked.nodes[index]
        own.kept_by, own.opened, own.due, own.saving, own.moves = NOWHERE, False, False, 0.0, 0.0
        own.awaited, own.searched, own.unit = False, False, index
        if node.work_pods > 0:
            dearest = max(dearest, draft.what_if.prices[index])
        if node.fixed:
            node.listed, node.price, any_fixed = True, 0.0, True
            settle(node)
    if any_fixed:
        summarise(forked.demand[0], forked.nodes)
    for row, node_row in enumerate(draft.what_if.constraints.where):
        pod = draft.pods[row]
        pod.home, pod.target, pod.cause = node_row, node_row, NOWHERE
    terms, progress = draft.terms[0], draft.progress[0]
    progress.move_price = _typical_price(draft)
    # The dearest node may always be replaced, or a small cluster could start nothing.
    progress.most_cost = max(terms.started_share * max(draft.what_if.tally[0].cost, 1e-9), dearest)
    _note_demand(draft)


@kernel
def move_weight(pod: PodPlan) -> float:
    return NEW_FIRST_SHARE if pod.new_first else 1.0


@kernel
def toll(draft: Draft, patience: float, moves: float, started: float) -> float:
    """Return what these moves cost, with the overlap of started nodes of this hourly price."""
    return (
        patience / HOUR * draft.progress[0].move_price * moves
        + min(patience / PATIENCE, 1.0) * OVERLAP_HOURS * started
    )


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
