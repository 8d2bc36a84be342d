"""The learned policy in the simulator. It runs the server's own shortlist and feature code."""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Ints, Longs, Singles, allocating_kernel, kernel
from podberth_model.network.forward import forward
from podberth_model.placement import demand
from podberth_model.placement.node import NOWHERE, first_slot
from podberth_model.placement.shortlist import Workspace, score, shortlist, winner
from podberth_model.placement.spreading import least_crowded, spread_scores
from podberth_sim.placement import kube
from podberth_sim.placement.ablations import beside_the_pod, pool_features
from podberth_sim.placement.engine import World, commit, next_arrival, uniform

# How the choice reaches kube-scheduler. DIRECT offers every node; the others, its rotating sample.
DIRECT, THROUGH_FILTER, THROUGH_PRIORITIZE = range(3)
# What the network sees. All but the first are ablations.
LOOK_AHEAD, POOLED, AS_IT_IS = range(3)
# Ranks of the rivals kept for training. The far ones stop a search from overturning clear-cut choices.
RIVALS = (1, 2, 3, 5, 9, 15)


class Learned(NamedTuple):
    vector: Singles
    sizes: Longs
    shortlist_size: int
    path: int
    work: Workspace
    offered: Ints
    sees: int
    close_calls: Singles  # written for training, if it has rows: pod; winner or rival; before or after; input


@allocating_kernel
def list_candidates(world: World, row: int, policy: Learned) -> tuple[int, Ints]:
    """Shortlist places for the arriving pod in `policy.work`. Return how many, and the offered nodes."""
    state, spread = world.state, world.clock[0].spread
    pod = state.pods[row]
    demand.note(state.demand[0], state.nodes, pod)
    offered = world.every_node
    if spread or policy.path != DIRECT:
        offered = kube.feasible_nodes(world, pod, policy.offered)
    liked = least_crowded(state, pod.owner, offered) if spread else offered
    return shortlist(state, row, liked, policy.shortlist_size, policy.work), offered


@allocating_kernel
def value_gains(policy: Learned, inputs: Singles) -> Singles:
    values, count = forward(policy.vector, policy.sizes, inputs), len(inputs) // 2
    for place in range(count):
        values[place] = values[2 * place + 1] - values[2 * place]
    return values[:count]


@allocating_kernel
def _bind_by_scores(
    world: World, row: int, work: Workspace, gains: Singles, offered: Ints
) -> tuple[int, int]:
    """Add the extender's integer scores to kube-scheduler's own, and break ties at random."""
    state, clock, pod = world.state, world.clock[0], world.state.pods[row]
    scores = np.empty(len(gains), np.int32)
    score(gains, len(gains), scores)
    spread = spread_scores(state, pod.owner, offered) if clock.spread else np.zeros(len(offered))
    best, best_slot, highest, ties = NOWHERE, NOWHERE, -math.inf, 0
    for place, index in enumerate(offered):
        node = state.nodes[index]
        own, slot = 0, first_slot(node, pod)
        for candidate in range(len(gains)):
            if work.nodes[candidate] == index and scores[candidate] > own:
                own, slot = scores[candidate], work.slots[candidate]
        total = kube.EXTENDER_WEIGHT * own + kube.PODBERTH_SPREAD_WEIGHT * spread[place]
        total += kube.least_allocated(node, pod) + kube.balanced_allocation(node, pod)
        ties = 1 if total > highest else ties + (total == highest)
        if total >= highest and uniform(clock) * ties < 1:
            best, best_slot, highest = index, slot, total
    return best, best_slot


@kernel
def keep_close_call(kept: Singles, inputs: Singles, gains: Singles, runner_up: int) -> None:
    """Copy the inputs of the winner and of the rival of this rank, or else the last."""
    for place in range(len(gains)):
        rank = 0
        for other in range(len(gains)):
            rank += gains[other] > gains[place] or (gains[other] == gains[place] and other < place)
        if rank == 0 or rank == min(runner_up, len(gains) - 1):
            for side in range(2):
                for at in range(inputs.shape[1]):
                    kept[min(rank, 1), side, at] = inputs[2 * place + side, at]


@allocating_kernel
def run_learned(world: World, policy: Learned) -> None:
    """Play the episode."""
    state, work = world.state, policy.work
    by_scores = policy.path == THROUGH_PRIORITIZE or (policy.path == THROUGH_FILTER and world.clock[0].spread)
    described = np.zeros((len(state.nodes) + 1, work.features.shape[1]), np.float32)
    stamps = np.zeros(len(state.nodes), np.int64)
    while next_arrival(world):
        row = world.clock[0].pod
        count, offered = list_candidates(world, row, policy)
        node, slot = (work.nodes[0], work.slots[0]) if count else (NOWHERE, NOWHERE)
        if count > 1 or (count and by_scores):
            if policy.sees == POOLED:
                pool_features(state, work, count, described, stamps)
            inputs = (
                beside_the_pod(state, row, work, count)
                if policy.sees == AS_IT_IS
                else work.features[: 2 * count]
            )
            gains = value_gains(policy, inputs)
            if policy.sees == POOLED:
                gains *= len(state.nodes)
            if row < len(policy.close_calls):
                keep_close_call(policy.close_calls[row], inputs, gains, RIVALS[row % len(RIVALS)])
            place = winner(gains, count)
            node, slot = work.nodes[place], work.slots[place]
            if by_scores:
                node, slot = _bind_by_scores(world, row, work, gains, offered)
        commit(world, node, slot)
