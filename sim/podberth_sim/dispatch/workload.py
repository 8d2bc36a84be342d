"""Generated fleets and jobs. One unit is a middling node's CPU or memory."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs

STEPS = 200
LONGEST = 10  # steps that a job runs
_LARGEST_JOB = 0.1  # of the mean cluster
_LARGEST_POD = 0.25  # of the smallest node
_BASE_NODES, _BASE_RATE = 8, 5.0
_UNEQUAL_LOAD = 0.9


class Episode(NamedTuple):
    steps: int  # in which jobs arrive
    nodes: Floats  # node; CPU or memory
    first_node: Longs  # of each cluster, and then the number of nodes
    arrival: Longs  # of each job, in order
    duration: Longs
    demand: Floats  # job; CPU or memory, over all its pods
    pods: Longs


def draw_episode(rng: np.random.Generator, clusters: int | None, steps: int = STEPS) -> Episode:
    """Draw this many unequal clusters at 90% load. None is the base case: two equal ones."""
    if clusters is None:
        counts, shapes, rate = np.full(2, _BASE_NODES), np.ones((2, 2)), _BASE_RATE
    else:
        counts = rng.integers(4, 17, clusters)
        shapes = 2.0 ** np.outer(rng.uniform(-0.5, 0.5, clusters), [1, -1])
        rate = _UNEQUAL_LOAD * clusters / (_LARGEST_JOB / 2 * (1 + LONGEST) / 2)
    nodes = np.repeat(shapes, counts, axis=0)
    arrival = np.repeat(np.arange(steps), rng.poisson(rate, steps))
    demand = rng.uniform(0, _LARGEST_JOB, (len(arrival), 2)) * nodes.sum(axis=0) / len(counts)
    pods = np.ceil((demand / (_LARGEST_POD * nodes.min(axis=0))).max(axis=1)).astype(np.int64)
    duration = rng.integers(1, LONGEST + 1, len(arrival))
    return Episode(
        steps, nodes, np.append(0, np.cumsum(counts)), arrival, duration, demand, np.maximum(pods, 1)
    )
