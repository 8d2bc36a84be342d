"""What a node is paid for a pod in Q-learning.

Judged by its own costs alone, a node that takes the awkward pods looks bad, though it spares the others.
So it is paid what the pod would have cost in the next best place, as in a second-price auction. A node's
value is then what it adds to the whole cluster, and that is what V(after) - V(before) has to measure.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import NOWHERE, first_slot
from podberth_model.cluster.state import State
from podberth_model.compiled import Floats, Ints, Singles, kernel


class Pricing(NamedTuple):
    refusal_costs: Floats  # for each pod: its price where only one node can take it
    surplus: float = 1.0  # the share of its lead over the next best place that the winner keeps
    capped: bool = False  # at the refusal cost; where nodes earn nothing else, prices would drift


@kernel
def _cost_elsewhere(
    state: State, row: int, candidates: Ints, gains: Singles, best: int, refusal: float
) -> float:
    nodes, chosen, fits = state.nodes, candidates[best], False
    for index in range(len(nodes)):
        if index != chosen:
            # Identical nodes are shortlisted once, and the others are just as good.
            if nodes[index].signature == nodes[chosen].signature:
                return -np.float64(gains[best])
            fits = fits or first_slot(nodes[index], state.pods[row]) != NOWHERE
    if not fits:
        return refusal
    rival = NOWHERE
    for place in range(len(gains)):
        if candidates[place] != chosen and (rival == NOWHERE or gains[place] > gains[rival]):
            rival = place
    return -np.float64(gains[best if rival == NOWHERE else rival])


@kernel
def price(state: State, row: int, candidates: Ints, gains: Singles, best: int, pricing: Pricing) -> float:
    """Return what the node that takes the pod is paid."""
    elsewhere = _cost_elsewhere(state, row, candidates, gains, best, pricing.refusal_costs[row])
    paid: float = pricing.surplus * elsewhere - (1 - pricing.surplus) * gains[best]
    return min(paid, pricing.refusal_costs[row]) if pricing.capped else paid
