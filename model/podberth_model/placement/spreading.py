"""kube-scheduler's default spreading of an owner's pods, so that a favourite is chosen where it can win."""

import math

import numpy as np

from podberth_model.compiled import Floats, Ints, allocating_kernel
from podberth_model.placement.node import NOWHERE
from podberth_model.placement.state import State, count_siblings

NO_ZONE = 0
# The skews of the two constraints that kube-scheduler applies when a pod names none.
HOST_SKEW = 3
ZONE_SKEW = 5
# The extender's lead of 140 points, less the stock resource scores, covers this many at weight 10.
AFFORDABLE = 2


@allocating_kernel
def spread_scores(state: State, owner: int, offered: Ints) -> Floats:
    """Return the PodTopologySpread plugin's score, from 0 to 100, for each offered node."""
    zones = 1
    for index in offered:
        zones = max(zones, state.nodes[index].zone + 1)
    in_zone, present = np.zeros(zones), np.zeros(zones)
    for index in offered:
        present[state.nodes[index].zone] = 1
    row = state.owners[owner].first_pod
    while row != NOWHERE:
        zone = state.nodes[state.pods[row].node].zone
        if zone < zones:
            in_zone[zone] += 1
        row = state.pods[row].next_sibling

    host_weight, zone_weight = math.log(len(offered) + 2), math.log(present.sum() + 2)
    crowding = np.empty(len(offered))
    count_siblings(state, owner, 1)
    for place, index in enumerate(offered):
        zone = state.nodes[index].zone
        by_zone = 0.0 if zone == NO_ZONE else in_zone[zone] * zone_weight + ZONE_SKEW - 1
        crowding[place] = round(state.siblings[index] * host_weight + HOST_SKEW - 1 + by_zone)
    count_siblings(state, owner, -1)
    most, least = crowding.max(), crowding.min()
    for place in range(len(offered)):
        crowding[place] = 100 * (most + least - crowding[place]) // most
    return crowding


@allocating_kernel
def least_crowded(state: State, owner: int, offered: Ints) -> Ints:
    """Return the offered nodes that spreading likes best."""
    if len(offered) == 0:
        return offered
    scores = spread_scores(state, owner, offered)
    kept, count, enough = np.empty_like(offered), 0, scores.max() - AFFORDABLE
    for place, index in enumerate(offered):
        if scores[place] >= enough:
            kept[count] = index
            count += 1
    return kept[:count]
