"""Tries pods on a copy of the nodes, as an autoscaler does before it acts. `undo` takes the moves back."""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import Constraints, count_rules, enter, leave, permit
from podberth_model.cluster.node import CARD, NOWHERE, Node, add_requests, first_slot
from podberth_model.cluster.state import State
from podberth_model.compiled import Flags, Ints, Longs, Table, kernel, subkernel
from podberth_sim.placement.episode import Episode, Lifecycle


class Trial(NamedTuple):
    nodes: Table[Node]  # the copy
    closed: Flags  # by node: it takes no pod
    received: Ints  # by node: the pods moved to it
    first_pod: Ints  # by node, leaving out DaemonSet pods
    next_pod: Ints  # by pod: the next on its node
    moved: Ints  # pods, in the order of their moves
    moves: Longs  # one number
    lifecycles: Table[Lifecycle]


def new_trial(episode: Episode) -> Trial:
    nodes, pods = len(episode.nodes), len(episode.pods)
    return Trial(
        nodes=episode.nodes.copy(),
        closed=np.zeros(nodes, np.bool_),
        received=np.zeros(nodes, np.int32),
        first_pod=np.zeros(nodes, np.int32),
        next_pod=np.zeros(pods, np.int32),
        moved=np.zeros(pods, np.int32),
        moves=np.zeros(1, np.int64),
        lifecycles=episode.lifecycles,
    )


@kernel
def utilisation(node: Node) -> float:
    """As Cluster Autoscaler has it: the share requested of the GPUs, or else of CPU or memory."""
    if node.gpus > 0:
        return 1.0 - node.gpu_free / (node.gpus * CARD)
    return max(node.cpu_requested / max(node.cpu, 1.0), node.memory_requested / max(node.memory, 1.0))


@subkernel
def begin(state: State, trial: Trial) -> None:
    for row in range(len(state.nodes)):
        trial.first_pod[row], trial.closed[row], trial.received[row] = NOWHERE, False, 0
        trial.nodes[row] = state.nodes[row]
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod = state.pods[row]
            if not pod.daemon:
                trial.next_pod[row], trial.first_pod[pod.node] = trial.first_pod[pod.node], row
            row = pod.next_sibling


@subkernel
def try_pod(state: State, constraints: Constraints, trial: Trial, row: int, targets: Ints) -> bool:
    """Move a placed or waiting pod to the first of the targets that takes it, if any does."""
    pod = state.pods[row]
    constraints.where[row] = NOWHERE
    permitted = constraints.allowed[constraints.pool[row]]
    if count_rules(constraints.rules, constraints.profile[row])[0]:
        permit(constraints, row)
        permitted = constraints.permitted
    for node in targets:
        if permitted[node] and not trial.closed[node] and first_slot(trial.nodes[node], pod) == 0:
            add_requests(trial.nodes[node], pod, 0, 1)
            if pod.node == NOWHERE:
                enter(constraints, row, node)
            constraints.where[row], trial.moved[trial.moves[0]] = node, row
            trial.moves[0] += 1
            trial.received[node] += 1
            return True
    constraints.where[row] = pod.node
    return False


@subkernel
def undo(state: State, constraints: Constraints, trial: Trial, kept: int) -> None:
    """Take back all moves but the first `kept`."""
    while trial.moves[0] > kept:
        trial.moves[0] -= 1
        row = trial.moved[trial.moves[0]]
        pod, node = state.pods[row], constraints.where[row]
        add_requests(trial.nodes[node], pod, 0, -1)
        trial.received[node] -= 1
        if pod.node == NOWHERE:
            leave(constraints, row)
        constraints.where[row] = pod.node
