"""The look-ahead over clusters. The options are the clusters and, last, the queue, which defers the job.

Every option is described before and after it takes the job, in shares between 0 and 1, so that one network
serves any number and size of clusters. Arrays about clusters have a row each, with CPU and memory.
"""

from typing import NamedTuple

from podberth_model.compiled import Flags, Floats, Singles, inlined, kernel
from podberth_model.network.schema import Feature, Schema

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


@inlined
def _softened(gap: float) -> float:
    """Shrink the gaps that the next job will swamp."""
    return gap * gap / (gap + _SOFT)


class Option(NamedTuple):
    """A cluster, or the queue. The other's fields are 0."""

    cpu: float  # the cluster's share
    memory: float
    load: float
    gaps: tuple[float, float, float]  # to the other clusters' loads: the mean, squared and softened
    others_load: float
    size: float
    backlog: float
    held_cpu: float  # the deferred job, as a share of the mean cluster
    held_memory: float
    held: float
    patience: float
    fleet_load: float


_VERSION_1: tuple[Feature[Option], ...] = (
    Feature("load", "the mean of the CPU and memory shares", lambda o: o.load),
    Feature("load_squared", "high load", lambda o: o.load**2),
    Feature("lopsided", "the gap between the CPU and memory shares", lambda o: abs(o.cpu - o.memory)),
    Feature("lopsided_squared", "a wide such gap", lambda o: (o.cpu - o.memory) ** 2),
    Feature("lopsided_softly", "that gap, softened", lambda o: _softened(abs(o.cpu - o.memory))),
    Feature("apart", "the mean gap to another cluster's load", lambda o: o.gaps[0]),
    Feature("apart_squared", "wide such gaps", lambda o: o.gaps[1]),
    Feature("apart_softly", "those gaps, softened", lambda o: o.gaps[2]),
    Feature("nearly_full", "CPU or memory is running out", lambda o: max(o.cpu, o.memory) ** 6),
    Feature("size", "its size, where the mean cluster has a half", lambda o: o.size),
    Feature("others_load", "the other clusters' load", lambda o: o.others_load),
    Feature("load_by_size", "load on a large cluster", lambda o: o.load * o.size),
    Feature("load_by_others", "load while the others are busy", lambda o: o.load * o.others_load),
    Feature("load_by_backlog", "load while jobs wait", lambda o: o.load * o.backlog),
    Feature("lopsided_by_size", "a large cluster is lopsided", lambda o: abs(o.cpu - o.memory) * o.size),
    Feature(
        "lopsided_by_backlog", "it is lopsided while jobs wait", lambda o: abs(o.cpu - o.memory) * o.backlog
    ),
    # The queue's. Each is in proportion to the job, as a cluster's gain is.
    Feature("held", "the size of the deferred job", lambda o: o.held),
    Feature("held_squared", "a large job is deferred", lambda o: o.held**2),
    Feature("held_lopsided", "a lopsided job is deferred", lambda o: abs(o.held_cpu - o.held_memory)),
    Feature("held_by_patience", "the job may wait long", lambda o: o.held * o.patience),
    Feature("held_by_backlog", "it is deferred while others wait", lambda o: o.held * o.backlog),
    Feature("held_by_load", "it is deferred while the clusters are busy", lambda o: o.held * o.fleet_load),
)
SCHEMA = Schema("federation", _VERSION_1)
COUNT = len(SCHEMA.names)
_write, _COLUMNS = SCHEMA.write, SCHEMA.columns(SCHEMA.names)


@inlined
def _cluster(loads: Floats, cluster: int, cpu: float, memory: float, size: float, backlog: float) -> Option:
    own, each = (cpu + memory) / 2, 1 / max(len(loads) - 1, 1)
    apart = squared = softly = others = 0.0
    for other in range(len(loads)):
        if other != cluster:
            gap = abs(own - loads[other])
            apart += each * gap
            squared += each * gap * gap
            softly += each * _softened(gap)
            others += each * loads[other]
    return Option(cpu, memory, own, (apart, squared, softly), others, size, backlog, 0.0, 0.0, 0.0, 0.0, 0.0)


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
            cpu_share = share(used, capacity, cluster, 0, job[0] if after else 0.0)
            memory_share = share(used, capacity, cluster, 1, job[1] if after else 0.0)
            option = _cluster(loads, cluster, cpu_share, memory_share, size / (1 + size), backlog)
            _write(option, _COLUMNS, out[cluster, after])
    cpu, memory, no_gaps = min(job[0] / cpu, 1.0), min(job[1] / memory, 1.0), (0.0, 0.0, 0.0)
    queue = Option(
        0.0, 0.0, 0.0, no_gaps, 0.0, 0.0, backlog, cpu, memory, (cpu + memory) / 2, patience, fleet
    )
    _write(queue, _COLUMNS, out[count, 1])
    return patience > 0 and fleet >= BUSY


@kernel
def best_option(gains: Floats, allowed: Flags) -> int:
    """Return the allowed option that gains most, or -1. The first wins a tie, and when gains are NaN."""
    best = -1
    for option in range(len(gains)):
        if allowed[option] and (best < 0 or gains[option] > gains[best]):
            best = option
    return best
