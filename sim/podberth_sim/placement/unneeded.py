"""Which nodes Cluster Autoscaler finds unneeded, by its defaults."""

import math

import numpy as np

from podberth_model.compiled import Flags, Floats, allocating_kernel
from podberth_model.placement.constraints import Constraints
from podberth_model.placement.state import State
from podberth_sim.placement.trial import Trial, begin, try_drain, undo, utilisation

UNDERUSED = 0.5
UNNEEDED_SECONDS = 600.0


@allocating_kernel
def find_unneeded(
    state: State, constraints: Constraints, trial: Trial, judged: Flags, since: Floats, now: float
) -> None:
    """Update since when each judged node has been unneeded. That is infinite for any other.

    A node is unneeded if it is empty, or under half requested with pods that fit on other nodes in use.
    """
    begin(state, trial)
    # Nodes that were unneeded last time go first, so that equal nodes do not take turns and all stay.
    order, keys, count = np.empty(len(state.nodes), np.int32), np.empty(len(state.nodes)), 0
    for row in range(len(state.nodes)):
        trial.closed[row] = state.nodes[row].work_pods == 0
        if judged[row]:
            key = utilisation(state.nodes[row]) - (since[row] < math.inf)
            place = count
            while place > 0 and keys[place - 1] < key:
                order[place], keys[place] = order[place - 1], keys[place - 1]
                place -= 1
            order[place], keys[place], count = row, key, count + 1
        else:
            since[row] = math.inf
    for row in order[:count][::-1]:
        if not trial.closed[row] and utilisation(state.nodes[row]) < UNDERUSED and not trial.received[row]:
            try_drain(state, constraints, trial, row, order[:count])
        since[row] = min(since[row], now) if trial.closed[row] else math.inf
    undo(state, constraints, trial, 0)
