"""The simulator's bill for a live trial beside an autoscaler."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from podberth_model.compiled import Floats
from podberth_sim.lab.autoscaled.trial import PHASES, Result
from podberth_sim.placement.priced import priced_episode
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.bill import CHECK_SECONDS, Bill
from podberth_sim.placement.world import Total
from podberth_sim.workloads.clusters import Cluster
from podberth_sim.workloads.lists import TICK_SECONDS
from podberth_sim.workloads.timelines import Timeline, steady_use

RUNS = 10


def predict(
    cluster: Cluster, live: Result, policy: str, phase_seconds: float, *, min_on_demand: int
) -> tuple[float, Floats]:
    """Return the mean hourly cost, and that at the end of each phase. It starts as the live run did.

    `phase_seconds` are those of a cluster whose autoscaler has its real timers.
    """
    timeline, scaled = Timeline(cluster.services), Bill(PlacementOptions()).policy(policy)
    for number, service in enumerate(cluster.services):
        for phase, factor in enumerate(PHASES):
            time = phase * phase_seconds + 2 + number / 100
            if factor is None:
                timeline.roll(number, time)
            else:
                timeline.scale(number, time, math.ceil(factor * service.replicas))
    firsts, taken, rows = np.cumsum([0, *(pool.count for pool in cluster.pools)]), Counter[int](), {}
    places = [
        place for number in range(len(cluster.services)) for place in live.first_places[f"app-{number}"]
    ]
    for pool, name in dict.fromkeys(places):
        rows[name], taken[pool] = firsts[pool] + taken[pool], taken[pool] + 1
    end = len(PHASES) * phase_seconds
    episode = priced_episode(
        cluster,
        timeline,
        series=steady_use(cluster.services),
        polls=np.arange(1, end, TICK_SECONDS),
        checks=np.arange(CHECK_SECONDS, end + 1, CHECK_SECONDS),
        scored_from=0,
        grows=True,
        first_nodes=np.array([rows[name] for _, name in places]),
    )
    episode.pods["min_on_demand"] = min_on_demand
    episode = replace(episode, scaler=scaled.scaler, patience=scaled.patience, beside=scaled.beside)
    paid = np.mean(
        [scaled.placement.serve(episode, seed).timeline[:, Total.PRICE] for seed in range(RUNS)], axis=0
    )
    by_check = np.diff(paid, prepend=0) / CHECK_SECONDS
    return float(paid[-1] / end), by_check.reshape(len(PHASES), -1)[:, -1]
