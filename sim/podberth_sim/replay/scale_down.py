"""The scale-down rule, which follows Cluster Autoscaler's defaults.

A node is unneeded if it is empty, or if it is under half requested and its pods fit on other nodes in
use. It is paid for until it has been unneeded for ten minutes. The moves are made on a copy, so the rule
can score the placements that really happened just as it scores any policy's.
"""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Ints, Table, allocating_kernel, kernel, new_table
from podberth_model.placement.cluster import stranded_gpus
from podberth_model.placement.constraints import Constraints, permit
from podberth_model.placement.node import CARD, NOWHERE, Node, add_requests, first_slot
from podberth_model.placement.state import State
from podberth_sim.placement.episode import Episode, Lifecycle
from podberth_sim.placement.world import Total, World

UNDERUSED = 0.5
UNNEEDED_SECONDS = 600.0


class _Candidate:
    unneeded_since: float
    first_pod: int
    drained: bool
    received: bool


class _Trial(NamedTuple):
    nodes: Table[Node]  # the copy
    candidates: Table[_Candidate]  # by node
    next_on_node: Ints  # by pod
    lifecycles: Table[Lifecycle]


class ScaleDown:
    """At each check, it counts the nodes that are paid for and the GPUs that are stranded."""

    def __init__(self, episode: Episode) -> None:
        candidates = new_table(_Candidate, len(episode.nodes))
        candidates["unneeded_since"] = -np.inf  # The start of a recording is no reason to keep a node.
        self._trial = _Trial(
            episode.nodes.copy(), candidates, np.zeros(len(episode.pods), np.int32), episode.lifecycles
        )

    def __call__(self, world: World) -> None:
        now, rate = world.clock["time"][0], world.clock["rate"][0]
        _find_unneeded(world.state, world.constraints, self._trial, now)
        needed = now - self._trial.candidates["unneeded_since"] < UNNEEDED_SECONDS - 1e-3
        kept = needed & (world.state.nodes["pod_slots"] > 0)
        rate[Total.KEPT], rate[Total.KEPT_SIZE] = kept.sum(), world.nodes["size"] @ kept
        rate[Total.STRANDED_GPUS] = stranded_gpus(world.state)


@kernel
def _requested(node: Node) -> float:
    if node.gpus > 0:
        return 1.0 - node.gpu_free / (node.gpus * CARD)
    return max(node.cpu_requested / max(node.cpu, 1.0), node.memory_requested / max(node.memory, 1.0))


@kernel
def _list_pods(state: State, trial: _Trial) -> None:
    for row in range(len(state.nodes)):
        candidate = trial.candidates[row]
        candidate.first_pod, candidate.drained, candidate.received = NOWHERE, False, False
        trial.nodes[row] = state.nodes[row]
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod = state.pods[row]
            if not pod.daemon:
                candidate = trial.candidates[pod.node]
                trial.next_on_node[row], candidate.first_pod = candidate.first_pod, row
            row = pod.next_sibling


@kernel
def _drain(state: State, constraints: Constraints, trial: _Trial, node: int, fullest_first: Ints) -> bool:
    """Move all the node's pods in the copy, or none."""
    row, stuck, where = trial.candidates[node].first_pod, False, constraints.where
    while row != NOWHERE and not stuck:
        pod, stuck = state.pods[row], True
        if trial.lifecycles[row].movable:
            where[row] = NOWHERE
            permit(constraints, row)
            for other in fullest_first:
                usable = (
                    other != node and constraints.permitted[other] and not trial.candidates[other].drained
                )
                if usable and trial.nodes[other].work_pods > 0 and first_slot(trial.nodes[other], pod) == 0:
                    add_requests(trial.nodes[other], pod, 0, 1)
                    where[row], stuck = other, False
                    break
        row = trial.next_on_node[row]
    row = trial.candidates[node].first_pod
    while row != NOWHERE:
        if not stuck:
            trial.candidates[where[row]].received = True
        elif where[row] != node:
            if where[row] != NOWHERE:
                add_requests(trial.nodes[where[row]], state.pods[row], 0, -1)
            where[row] = node
        row = trial.next_on_node[row]
    return not stuck


@allocating_kernel
def _find_unneeded(state: State, constraints: Constraints, trial: _Trial, now: float) -> None:
    _list_pods(state, trial)
    # Nodes that were unneeded last time go first, so that equal nodes do not take turns and all stay.
    order, keys, count = np.empty(len(state.nodes), np.int32), np.empty(len(state.nodes)), 0
    for row in range(len(state.nodes)):
        if state.nodes[row].pod_slots > 0:
            key = _requested(state.nodes[row]) - (trial.candidates[row].unneeded_since < math.inf)
            place = count
            while place > 0 and keys[place - 1] < key:
                order[place], keys[place] = order[place - 1], keys[place - 1]
                place -= 1
            order[place], keys[place], count = row, key, count + 1
        else:
            trial.candidates[row].unneeded_since = math.inf
    for row in order[:count][::-1]:
        node, candidate = state.nodes[row], trial.candidates[row]
        if node.work_pods == 0 or (_requested(node) < UNDERUSED and not candidate.received):
            candidate.drained = _drain(state, constraints, trial, row, order[:count])
        candidate.unneeded_since = min(candidate.unneeded_since, now) if candidate.drained else math.inf
    for node_row in order[:count]:
        row = trial.candidates[node_row].first_pod
        while row != NOWHERE:
            constraints.where[row], row = node_row, trial.next_on_node[row]
