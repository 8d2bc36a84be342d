"""The look-ahead over clusters. The options are the clusters and, last, the queue, which defers the job.

Every option is described before and after it takes the job, in shares between 0 and 1, so that one network
serves any number and size of clusters. Arrays about clusters have a row each, with CPU and memory.
"""

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Singles, kernel
from podberth_model.network.folder import Schema

Flags = NDArray[np.bool_]

FEATURES = (
    "load",  # the mean of the CPU and memory shares
    "load_squared",
    "lopsided",  # the gap between those shares
    "lopsided_squared",
    "lopsided_softly",  # blind to gaps that the next job will swamp
    "apart",  # the mean gap between its load and another cluster's
    "apart_squared",
    "apart_softly",
    "nearly_full",
    "size",  # against the mean cluster, which has a half
    "others_load",
    "load_by_size",
    "load_by_others",
    "load_by_backlog",
    "lopsided_by_size",
    "lopsided_by_backlog",
    # The queue's. Each is in proportion to the job, as a cluster's gain is.
    "held",
    "held_squared",
    "held_lopsided",
    "held_by_patience",
    "held_by_backlog",
    "held_by_load",
)
COUNT = len(FEATURES)
_HELD = FEATURES.index("held")
SCHEMA = Schema("federation", 1, COUNT)
SHIPPED_MODEL = "federation"
BUSY = 0.3  # In a fleet emptier than this, waiting for a better moment is not worth anyone's time.
_SOFT = 0.06
_LONG_BACKLOG = 5.0  # jobs for each cluster


@kernel
def share(used: Floats, capacity: Floats, cluster: int, resource: int, more: float) -> float:
    whole: float = capacity[cluster, resource]
    return min(max(float(used[cluster, resource] + more) / whole, 0.0), 1.0) if whole > 0 else 1.0


@kernel
def load(used: Floats, capacity: Floats, cluster: int) -> float:
    return (share(used, capacity, cluster, 0, 0.0) + share(used, capacity, cluster, 1, 0.0)) / 2


@kernel
def _softened(gap: float) -> float:
    return gap * gap / (gap + _SOFT)


@kernel
def _describe(
    loads: Floats, cluster: int, cpu: float, memory: float, size: float, backlog: float, out: Singles
) -> None:
    own, lopsided, fullest = (cpu + memory) / 2, abs(cpu - memory), max(cpu, memory)
    apart = squared = softly = others = 0.0
    each = 1 / max(len(loads) - 1, 1)
    for other in range(len(loads)):
        if other != cluster:
            gap = abs(own - loads[other])
            apart += each * gap
            squared += each * gap * gap
            softly += each * _softened(gap)
            others += each * loads[other]
    values = (
        own,
        own * own,
        lopsided,
        lopsided * lopsided,
        _softened(lopsided),
        apart,
        squared,
        softly,
        fullest**6,
        size,
        others,
        own * size,
        own * others,
        own * backlog,
        lopsided * size,
        lopsided * backlog,
    )
    for place in range(len(values)):
        out[place] = values[place]


@kernel
def look_ahead(
    used: Floats, capacity: Floats, job: Floats, patience: float, waiting: int, loads: Floats, out: Singles
) -> bool:
    """Write `loads`, and `out` as option; before or after; feature. Return whether the job may be deferred.

    `patience` is the share of the job's longest deferral that is left. `waiting` counts the other jobs.
    """
    count = len(used)
    cpu = memory = 1e-30
    fleet = 0.0
    for cluster in range(count):
        loads[cluster] = load(used, capacity, cluster)
        fleet += loads[cluster] / count
        cpu += capacity[cluster, 0] / count
        memory += capacity[cluster, 1] / count
    backlog = waiting / (waiting + _LONG_BACKLOG * count)
    out[:] = 0.0
    for cluster in range(count):
        size = (capacity[cluster, 0] / cpu + capacity[cluster, 1] / memory) / 2
        for after in range(2):
            _describe(
                loads,
                cluster,
                share(used, capacity, cluster, 0, after * job[0]),
                share(used, capacity, cluster, 1, after * job[1]),
                size / (1 + size),
                backlog,
                out[cluster, after],
            )
    cpu, memory = min(job[0] / cpu, 1.0), min(job[1] / memory, 1.0)
    held = (cpu + memory) / 2
    values = (held, held * held, abs(cpu - memory), held * patience, held * backlog, held * fleet)
    for place in range(len(values)):
        out[count, 1, _HELD + place] = values[place]
    return patience > 0 and fleet >= BUSY


@kernel
def best_option(gains: Floats, allowed: Flags) -> int:
    """Return the allowed option that gains most, or -1. The first wins a tie, and when gains are NaN."""
    best = -1
    for option in range(len(gains)):
        if allowed[option] and (best < 0 or gains[option] > gains[best]):
            best = option
    return best
