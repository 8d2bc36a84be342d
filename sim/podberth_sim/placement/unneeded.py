"""Which nodes Cluster Autoscaler finds unneeded, by its defaults."""

import math

import numpy as np

from podberth_model.cluster.constraints import Constraints
from podberth_model.cluster.node import NOWHERE, PodRow
from podberth_model.cluster.state import State
from podberth_model.compiled import Flags, Floats, Ints, allocating_kernel, subkernel
from podberth_sim.placement.trial import Trial, begin, try_pod, undo, utilisation

UNDERUSED = 0.5
UNNEEDED_SECONDS = 600.0
# The fullest nodes are tried first. To pass over them quickly, each block of them has a row of `room`: the
# most free CPU and memory on one of its nodes, or more, and the drain whose moves it has counted.
_BLOCK = 32
_CPU, _MEMORY, _DRAIN = range(3)


@subkernel
def _skip_full(trial: Trial, pod: PodRow, targets: Ints, room: Floats, drained: int, moved: bool) -> int:
    """Return how many of the first targets have too little CPU or memory for the pod."""
    for block in range(len(room)):
        if pod.cpu <= room[block, _CPU] and pod.memory <= room[block, _MEMORY]:
            most_cpu = most_memory = -1.0
            for place in range(block * _BLOCK, min((block + 1) * _BLOCK, len(targets))):
                node = trial.nodes[targets[place]]
                if (
                    targets[place] == drained or not trial.closed[targets[place]]
                ) and node.pods < node.pod_slots:
                    cpu, memory = (
                        max(node.cpu - node.cpu_requested, 0),
                        max(node.memory - node.memory_requested, 0),
                    )
                    if pod.cpu <= cpu and pod.memory <= memory:
                        return place
                    most_cpu, most_memory = max(most_cpu, cpu), max(most_memory, memory)
            room[block, _CPU], room[block, _MEMORY] = most_cpu, most_memory
            room[block, _DRAIN] = drained if moved else NOWHERE
    return len(targets)


@subkernel
def _try_drain(
    state: State, constraints: Constraints, trial: Trial, node: int, targets: Ints, room: Floats
) -> None:
    """Move all the node's pods and close it, or else move none."""
    row, kept = trial.first_pod[node], trial.moves[0]
    trial.closed[node] = True
    while row != NOWHERE and trial.lifecycles[row].movable:
        full = _skip_full(trial, state.pods[row], targets, room, node, trial.moves[0] > kept)
        if not try_pod(state, constraints, trial, row, targets[full:]):
            break
        row = trial.next_pod[row]
    if row != NOWHERE:
        undo(state, constraints, trial, kept)
        trial.closed[node] = False
        for block in range(len(room)):
            if room[block, _DRAIN] == node:
                room[block, _CPU] = room[block, _MEMORY] = math.inf


@allocating_kernel
def find_unneeded(
    state: State, constraints: Constraints, trial: Trial, judged: Flags, since: Floats, now: float
) -> None:
    """Update since when each judged node has been unneeded. That is infinite for any other.

    A node is unneeded if it is empty, or under half requested with pods that fit on other nodes in use.
    """
    begin(state, trial)
    # Nodes that were unneeded last time go first, so that equal nodes do not take turns and all stay.
    keys, count = np.empty(len(state.nodes)), 0
    for row in range(len(state.nodes)):
        trial.closed[row], count = state.nodes[row].work_pods == 0, count + judged[row]
        keys[row] = (since[row] < math.inf) - utilisation(state.nodes[row]) if judged[row] else math.inf
        since[row] = since[row] if judged[row] else math.inf
    order = np.argsort(keys, kind="mergesort")[:count].astype(np.int32)
    room = np.full((count // _BLOCK + 1, 3), math.inf)
    for row in order[::-1]:
        if not trial.closed[row] and utilisation(state.nodes[row]) < UNDERUSED and not trial.received[row]:
            _try_drain(state, constraints, trial, row, order, room)
        since[row] = min(since[row], now) if trial.closed[row] else math.inf
    undo(state, constraints, trial, 0)
