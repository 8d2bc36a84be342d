"""The least that a cluster could cost: the cheapest fractions of its pools that hold each moment's totals."""

import numpy as np
from scipy.optimize import linprog

from podberth_model.placement.node import CARD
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
    unit, prices = np.maximum(room.max(axis=1), 1), np.asarray(episode.node_prices)[rows]
    costs = []
    for time in np.linspace(episode.scored_from, episode.end, _MOMENTS):
        wanted = np.minimum(requests @ ((times["arrival"] <= time) & (time < times["end"])), room @ most)
        bounds = np.stack([0 * most, most], axis=1)
        costs.append(linprog(prices, -room / unit[:, None], -wanted / unit * (1 - 1e-9), bounds=bounds).fun)
    return float(np.mean(costs))
