"""The learned policy with one of its ideas taken out, to measure what that idea is worth.

The first two change what the network's input means, so their models are of another kind, which the
server refuses.
"""

from enum import StrEnum

import numpy as np

from podberth_model.compiled import Longs, Singles, allocating_kernel, kernel
from podberth_model.network.folder import PLACEMENT, Schema
from podberth_model.placement import features
from podberth_model.placement.node import CARD, Node, PodRow, is_fraction
from podberth_model.placement.shortlist import Workspace
from podberth_model.placement.state import State

_POD_FEATURES = 8


class Ablation(StrEnum):
    NO_DECOMPOSITION = "no-decomposition"  # one value for the mean of all nodes' features
    NO_LOOK_AHEAD = "no-look-ahead"  # a score from the node as it is, and the pod beside it
    NO_USAGE = "no-usage"  # no samples from nodes or pods


def schema_of(ablation: Ablation | None) -> Schema:
    if ablation is None:
        return PLACEMENT
    inputs = PLACEMENT.inputs + (_POD_FEATURES if ablation is Ablation.NO_LOOK_AHEAD else 0)
    return Schema(f"{PLACEMENT.kind}/{ablation}", PLACEMENT.version, inputs)


@kernel
def _describe_pod(pod: PodRow, node: Node, slot: int, out: Singles) -> None:
    out[0], out[1] = features.share(pod.cpu, node.cpu), features.share(pod.memory, node.memory)
    out[2], out[3] = pod.gpu * features.gpu_scale(node), min(pod.gpu / CARD, 1.0)
    out[4] = node.shared[slot] / CARD if is_fraction(pod) else slot
    out[5], out[6] = features.share(pod.cpu_now, node.cpu), features.share(pod.memory_now, node.memory)
    out[7] = features.share(pod.cpu_variance**0.5, node.cpu)


@allocating_kernel
def beside_the_pod(state: State, row: int, work: Workspace, count: int) -> Singles:
    """Return inputs with no look-ahead: zeros, then each candidate as it is with the pod's own features."""
    inputs = np.zeros((2 * count, features.COUNT + _POD_FEATURES), np.float32)
    for place in range(count):
        for at in range(features.COUNT):
            inputs[2 * place + 1, at] = work.features[2 * place, at]
        node, out = state.nodes[work.nodes[place]], inputs[2 * place + 1, features.COUNT :]
        _describe_pod(state.pods[row], node, work.slots[place], out)
    return inputs


@kernel
def pool_features(state: State, work: Workspace, count: int, described: Singles, stamps: Longs) -> None:
    """Replace each candidate's features by the mean of all nodes. The last described row is their sum."""
    nodes, total = len(state.nodes), described[-1]
    for index in range(nodes):
        stamp = state.nodes[index].signature + state.demand[0].summarised_at
        if stamps[index] != stamp:
            stamps[index] = stamp
            features.describe(state.nodes[index], state.demand[0], described[index])
    total[:] = 0.0
    for index in range(nodes):
        for at in range(features.COUNT):
            total[at] += described[index, at]
    for place in range(count):
        before, after = work.features[2 * place], work.features[2 * place + 1]
        for at in range(features.COUNT):
            before[at], after[at] = total[at] / nodes, (total[at] + after[at] - before[at]) / nodes
