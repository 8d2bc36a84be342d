"""The last stage of training: brings a network's values back to money.

A search sees only which choice wins, so the scale of the values drifts. The rule's values are in money.
"""

import numpy as np

from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose
from podberth_sim.training.directions import MARGIN, draw_close_calls
from podberth_sim.training.task import Task, rescaled

EPISODES, CALLS = 96, 200  # and those kept from each
_USUAL = 95  # The margins above this percentile are of overloaded nodes, and would outweigh all others.


def calibrated(task: Task, weights: Weights, *, seed: int) -> Weights:
    """Return it with one factor on its output, so that its margins are as large as the rule's on average.

    Each family drifts by itself, so only the first counts, which should be the one with prices.
    """
    calls = draw_close_calls(task, weights, EPISODES, CALLS, (Purpose.CALIBRATION, seed), 0)
    rows = calls.reshape(-1, weights.inputs)
    sizes = []
    for each in (rows @ task.rule(), weights.network()(rows)):
        margins = np.abs(each.reshape(-1, len(MARGIN)) @ MARGIN)
        sizes.append(np.minimum(margins, np.percentile(margins, _USUAL)).mean() if len(margins) else 0.0)
    return rescaled(weights, sizes[0] / sizes[1] if all(sizes) else 1.0)
