"""The least that a cluster could cost: the cheapest fractions of its pools that hold each moment's totals."""

import numpy as np

from podberth_model.cluster.node import CARD
from podberth_model.compiled import Floats
from podberth_sim.placement.episode import Episode

_MOMENTS = 73


def lowest_cost(episode: Episode) -> float:
    """Return the mean hourly bound over the time that counts. It ignores constraints and usage."""
    assert episode.node_pools is not None
    _, rows, most = np.unique(episode.node_pools, return_index=True, return_counts=True)
    sizes, nodes, pods, times = episode.changes[rows], episode.nodes[rows], episode.pods, episode.lifecycles
    room = np.stack(
        [
            sizes["cpu"] - nodes["daemon_cpu"],
            sizes["memory"] - nodes["daemon_memory"],
            sizes["gpus"] * CARD,
            sizes["pod_slots"] - nodes["pods"],
        ]
    )
    requests = np.stack([pods["cpu"], pods["memory"], pods["gpu"], np.ones(len(pods))])
    prices, costs = np.asarray(episode.node_prices)[rows], []
    for time in np.linspace(episode.scored_from, episode.end, _MOMENTS):
        wanted = requests @ ((times["arrival"] <= time) & (time < times["end"]))
        costs.append(cheapest(prices, room, wanted, np.stack([0 * most, most], axis=1)))
    return float(np.mean(costs))


def cheapest(prices: Floats, room: Floats, wanted: Floats, counts: Floats) -> float:
    """`room` is by resource and kind of node. `counts` has the fewest and the most nodes of each kind."""
    from scipy.optimize import linprog  # Slow to import, and a replay does not need it.

    unit, wanted = np.maximum(room.max(axis=1), 1), np.minimum(wanted, room @ counts[:, 1])
    return float(linprog(prices, -room / unit[:, None], -wanted / unit * (1 - 1e-9), bounds=counts).fun)
