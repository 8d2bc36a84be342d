"""The scale-down rule, which follows Cluster Autoscaler's defaults.

A node is unneeded if it is empty, or if it is under half requested and its pods fit on other nodes in
use. It is paid for until it has been unneeded for ten minutes. The moves are made on a copy, so the rule
can score the placements that really happened just as it scores any policy's.
"""

import math

import numpy as np

from podberth_model.compiled import Ints, allocating_kernel, kernel
from podberth_model.placement.node import CARD, NOWHERE, Node, add_requests, first_slot
from podberth_model.placement.state import State
from podberth_sim.replay.rules import Rules, permit
from podberth_sim.replay.stage import KEPT, SIZE, Stage

UNDERUSED = 0.5
UNNEEDED_SECONDS = 600.0


@kernel
def _requested(node: Node) -> float:
    if node.gpus > 0:
        return 1.0 - node.gpu_free / (node.gpus * CARD)
    return max(node.cpu_requested / max(node.cpu, 1.0), node.memory_requested / max(node.memory, 1.0))


@kernel
def _list_pods(state: State, stage: Stage) -> None:
    for row in range(len(state.nodes)):
        play = stage.nodes[row]
        play.first_pod, play.drained, play.received = NOWHERE, False, False
        stage.trial[row] = state.nodes[row]
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod = state.pods[row]
            if not pod.daemon:
                play = stage.nodes[pod.node]
                stage.pods[row].next_on_node, play.first_pod = play.first_pod, row
            row = pod.next_sibling


@kernel
def _drain(state: State, stage: Stage, rules: Rules, node: int, fullest_first: Ints) -> bool:
    """Move all the node's pods in the copy, or none."""
    row, stuck = stage.nodes[node].first_pod, False
    while row != NOWHERE and not stuck:
        pod, story, stuck = state.pods[row], stage.stories[row], True
        if story.movable:
            rules.where[row] = NOWHERE
            permit(rules, story)
            for other in fullest_first:
                usable = other != node and rules.free[other] and not stage.nodes[other].drained
                if usable and stage.trial[other].work_pods > 0 and first_slot(stage.trial[other], pod) == 0:
                    add_requests(stage.trial[other], pod, 0, 1)
                    rules.where[row], stuck = other, False
                    break
        row = stage.pods[row].next_on_node
    row = stage.nodes[node].first_pod
    while row != NOWHERE:
        moved_to = rules.where[row]
        if not stuck:
            stage.nodes[moved_to].received = True
        elif moved_to != node:
            if moved_to != NOWHERE:
                add_requests(stage.trial[moved_to], state.pods[row], 0, -1)
            rules.where[row] = node
        row = stage.pods[row].next_on_node
    return not stuck


@allocating_kernel
def check_scale_down(state: State, stage: Stage, rules: Rules, now: float) -> None:
    """Set how many nodes are paid for until the next check."""
    _list_pods(state, stage)
    # Nodes that were unneeded last time go first, so that equal nodes do not take turns and all stay.
    order, keys, count = np.empty(len(state.nodes), np.int32), np.empty(len(state.nodes)), 0
    for row in range(len(state.nodes)):
        if state.nodes[row].pod_slots > 0:
            key, place = _requested(state.nodes[row]) - (stage.nodes[row].unneeded_since < math.inf), count
            while place > 0 and keys[place - 1] < key:
                order[place], keys[place] = order[place - 1], keys[place - 1]
                place -= 1
            order[place], keys[place], count = row, key, count + 1
        else:
            stage.nodes[row].unneeded_since = math.inf
    books = stage.books[0]
    books.rate[KEPT] = books.rate[KEPT + SIZE] = 0.0
    for place in range(count - 1, -1, -1):
        row = order[place]
        node, play = state.nodes[row], stage.nodes[row]
        if node.work_pods == 0 or (_requested(node) < UNDERUSED and not play.received):
            play.drained = _drain(state, stage, rules, row, order[:count])
        play.unneeded_since = min(play.unneeded_since, now) if play.drained else math.inf
        if now - play.unneeded_since < UNNEEDED_SECONDS - 1e-3:
            books.rate[KEPT] += 1
            books.rate[KEPT + SIZE] += play.size
    for node_row in order[:count]:
        row = stage.nodes[node_row].first_pod
        while row != NOWHERE:
            rules.where[row], row = node_row, stage.pods[row].next_on_node
