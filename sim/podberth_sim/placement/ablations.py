"""The learned policy with one of its ideas taken out, to measure what that idea is worth.

The first two change what the network's input means, so their models are of another kind, which the
server refuses.
"""

from enum import StrEnum

import numpy as np

from podberth_model import features
from podberth_model.compiled import Singles, allocating_kernel, kernel
from podberth_model.folder import PLACEMENT, Schema
from podberth_model.node import CARD, NOWHERE, Node, PodRow, is_fraction
from podberth_model.shortlist import winner
from podberth_sim.forward import forward
from podberth_sim.placement.engine import World, commit, next_arrival
from podberth_sim.placement.learned import Learned, list_candidates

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
def run_ablated(world: World, policy: Learned, pooled: bool) -> None:
    """Play the episode without decomposition (`pooled`), or else without look-ahead."""
    state, work = world.state, policy.work
    described = np.zeros((len(state.nodes), features.COUNT), np.float32)
    total, stamps = np.zeros(features.COUNT), np.zeros(len(state.nodes), np.int64)
    while next_arrival(world):
        row = world.clock[0].pod
        count, _ = list_candidates(world, row, policy)
        if not count:
            commit(world, NOWHERE, NOWHERE)
            continue
        for index in range(len(state.nodes) if pooled else 0):
            stamp = state.nodes[index].signature + state.demand[0].summarised_at
            if stamps[index] != stamp:
                stamps[index] = stamp
                total -= described[index]
                features.describe(state.nodes[index], state.demand[0], described[index])
                total += described[index]
        inputs = np.empty((count, policy.sizes[0]), np.float32)
        for place in range(count):
            before, after = work.features[2 * place], work.features[2 * place + 1]
            for at in range(features.COUNT):
                inputs[place, at] = (
                    (total[at] + after[at] - before[at]) / len(state.nodes) if pooled else before[at]
                )
            if not pooled:
                node = state.nodes[work.nodes[place]]
                _describe_pod(state.pods[row], node, work.slots[place], inputs[place, features.COUNT :])
        values = forward(policy.vector, policy.sizes, inputs)
        values *= len(state.nodes) if pooled else 1
        place = winner(values, count)
        commit(world, work.nodes[place], work.slots[place])
