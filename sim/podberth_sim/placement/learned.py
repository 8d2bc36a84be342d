"""The learned policy in the simulator. It runs the server's own shortlist and feature code."""

import math
from typing import NamedTuple

import numpy as np

from podberth_model import demand
from podberth_model.compiled import Ints, Longs, Singles, allocating_kernel
from podberth_model.node import NOWHERE, first_slot
from podberth_model.shortlist import Workspace, score, shortlist, winner
from podberth_model.spreading import least_crowded, spread_scores
from podberth_sim.forward import forward
from podberth_sim.placement import kube
from podberth_sim.placement.engine import World, commit, next_arrival, uniform

# How the choice reaches kube-scheduler. DIRECT offers every node; the others, its rotating sample.
DIRECT, THROUGH_FILTER, THROUGH_PRIORITIZE = range(3)


class Learned(NamedTuple):
    vector: Singles
    sizes: Longs
    shortlist_size: int
    path: int
    work: Workspace
    offered: Ints


@allocating_kernel
def list_candidates(world: World, row: int, policy: Learned) -> tuple[int, Ints]:
    """Shortlist places for the arriving pod in `policy.work`. Return how many, and the offered nodes."""
    state, spread = world.state, world.clock[0].spread
    pod = state.pods[row]
    demand.note(state.demand[0], state.nodes, pod)
    offered = world.every_node
    if spread or policy.path != DIRECT:
        offered = kube.feasible_nodes(world, pod, policy.path != DIRECT, policy.offered)
    liked = least_crowded(state, pod.owner, offered) if spread else offered
    return shortlist(state, row, liked, policy.shortlist_size, policy.work), offered


@allocating_kernel
def value_gains(policy: Learned, count: int) -> Singles:
    values = forward(policy.vector, policy.sizes, policy.work.features[: 2 * count])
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


@allocating_kernel
def run_learned(world: World, policy: Learned) -> None:
    """Play the episode."""
    work = policy.work
    by_scores = policy.path == THROUGH_PRIORITIZE or (policy.path == THROUGH_FILTER and world.clock[0].spread)
    while next_arrival(world):
        row = world.clock[0].pod
        count, offered = list_candidates(world, row, policy)
        node = slot = NOWHERE
        if count and by_scores:
            node, slot = _bind_by_scores(world, row, work, value_gains(policy, count), offered)
        elif count:
            place = winner(value_gains(policy, count), count) if count > 1 else 0
            node, slot = work.nodes[place], work.slots[place]
        commit(world, node, slot)
