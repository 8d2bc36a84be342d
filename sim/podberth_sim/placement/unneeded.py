"""Which nodes Cluster Autoscaler finds unneeded, by its defaults."""

import math

import numpy as np

from podberth_model.cluster.bill import is_paid
from podberth_model.cluster.node import CARD, NOWHERE, Node, PodRow
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import WhatIf, checkpoint, first_fit, fork, revert
from podberth_model.compiled import Flags, Floats, Ints, allocating_kernel, kernel

UNDERUSED = 0.5
UNNEEDED_SECONDS = 600.0
# The fullest nodes are tried first. To pass over them quickly, each block of them has a row of `room`: the
# most free CPU and memory on one of its nodes, or more, and the drain whose moves it has counted.
_BLOCK = 32
_CPU, _MEMORY, _DRAIN = range(3)


@kernel
def _utilisation(node: Node) -> float:
    """As Cluster Autoscaler has it: the share requested of the GPUs, or else of CPU or memory."""
    if node.gpus > 0:
        return 1.0 - node.gpu_free / (node.gpus * CARD)
    return max(node.cpu_requested / max(node.cpu, 1.0), node.memory_requested / max(node.memory, 1.0))


@kernel
def _skip_full(what_if: WhatIf, pod: PodRow, targets: Ints, room: Floats, drained: int, moved: bool) -> int:
    """Return how many of the first targets have too little CPU or memory for the pod."""
    for block in range(len(room)):
        if pod.cpu <= room[block, _CPU] and pod.memory <= room[block, _MEMORY]:
            most_cpu = most_memory = -1.0
            for place in range(block * _BLOCK, min((block + 1) * _BLOCK, len(targets))):
                node = what_if.state.nodes[targets[place]]
                if (
                    targets[place] == drained or not what_if.closed[targets[place]]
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


@kernel
def _try_drain(what_if: WhatIf, movable: Flags, node: int, targets: Ints, room: Floats) -> None:
    """Move all the node's pods and close it, or else move none."""
    row, kept, what_if.closed[node] = what_if.first_pod[node], checkpoint(what_if)[0], True
    while row != NOWHERE and movable[row]:
        full = _skip_full(
            what_if, what_if.state.pods[row], targets, room, node, checkpoint(what_if)[0] > kept
        )
        if not first_fit(what_if, row, targets[full:]):
            break
        row = what_if.first_pod[node]
    if row != NOWHERE:
        revert(what_if, kept)
        what_if.closed[node] = False
        for block in range(len(room)):
            if room[block, _DRAIN] == node:
                room[block, _CPU] = room[block, _MEMORY] = math.inf


@allocating_kernel
def find_unneeded(
    state: State, what_if: WhatIf, movable: Flags, judged: Flags, since: Floats, now: float
) -> None:
    """Update since when each judged node has been unneeded. That is infinite for any other.

    A node is unneeded if it is empty, or under half requested with pods that fit on other nodes that stay.
    """
    fork(what_if, state)
    # Nodes that were unneeded last time go first, so that equal nodes do not take turns and all stay.
    keys, count = np.full(len(state.nodes), math.inf), 0
    for row in range(len(state.nodes)):
        what_if.closed[row] = not is_paid(state.nodes[row])
        if judged[row]:
            keys[row], count = (1 if since[row] < math.inf else 0) - _utilisation(state.nodes[row]), count + 1
        else:
            since[row] = math.inf
    order = np.argsort(keys, kind="mergesort")[:count].astype(np.int32)
    room = np.full((count // _BLOCK + 1, 3), math.inf)
    for row in order[::-1]:
        node = state.nodes[row]
        received = what_if.state.nodes[row].pods > node.pods
        if not (what_if.closed[row] or node.fixed or received) and _utilisation(node) < UNDERUSED:
            _try_drain(what_if, movable, row, order, room)
        since[row] = min(since[row], now) if what_if.closed[row] else math.inf
    revert(what_if, 0)
