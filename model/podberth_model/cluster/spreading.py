"""kube-scheduler's PodTopologySpread score, so that a favourite is chosen where it can win."""

import math

import numpy as np

from podberth_model.compiled import Floats, Ints, Longs, allocating_kernel

# The skews of the two constraints that kube-scheduler applies when a pod names none.
HOST_SKEW = 3
ZONE_SKEW = 5
# The extender's lead of 140 points, less the stock resource scores, covers this many at weight 10.
AFFORDABLE = 2
# The default spreading would keep a node in use for each replica. Podberth holds it for this many nodes.
ENOUGH_HOSTS = 8


@allocating_kernel
def add_crowding(
    crowding: Floats, rows: Ints, siblings: Ints, domains: Ints, by_host: bool, skew: int, allowance: int
) -> None:
    """Add one spread constraint's part. `siblings` has each one's row, and `domains` is by row.

    The first `allowance` siblings on a host do not count. kube-scheduler's own score has none.
    """
    highest = 0
    for row in rows:
        highest = max(highest, row if by_host else domains[row])
    counts, seen, size = np.zeros(highest + 1, np.int32), np.zeros(highest + 1, np.bool_), 0
    for row in siblings:
        domain = row if by_host else domains[row]
        if domain <= highest:
            counts[domain] += 1
    for row in rows:
        domain = row if by_host else domains[row]
        if not seen[domain]:
            size, seen[domain] = size + 1, True
    weight = math.log(size + 2)
    for place, row in enumerate(rows):
        if domains[row] > 0:
            count = max(counts[row] - allowance, 0) if by_host else counts[domains[row]]
            crowding[place] += count * weight + (skew - 1)


@allocating_kernel
def spread_scores(crowding: Floats) -> Longs:
    scores, least, most = np.empty(len(crowding), np.int64), 2**62, 0
    for place in range(len(scores)):
        scores[place] = int(crowding[place] + 0.5)
        least, most = min(least, scores[place]), max(most, scores[place])
    for place in range(len(scores)):
        scores[place] = 100 * (most + least - scores[place]) // most if most else 100
    return scores
