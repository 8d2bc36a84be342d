"""The arithmetic of the preference plugins, compiled: as NumPy calls it would cost more than the network."""

import math

import numpy as np

from podberth_model.compiled import Floats, Ints, Longs, allocating_kernel, kernel


@allocating_kernel
def add_crowding(
    crowding: Floats, rows: Ints, siblings: Ints, domains: Ints, by_host: bool, skew: int
) -> None:
    """Add one spread constraint's part. `siblings` has each one's row, and `domains` is by row."""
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
        size += not seen[domain]
        seen[domain] = True
    weight = math.log(size + 2)
    for place, row in enumerate(rows):
        if domains[row] > 0:
            crowding[place] += counts[row if by_host else domains[row]] * weight + (skew - 1)


@allocating_kernel
def spread_scores(crowding: Floats) -> Longs:
    scores, least, most = np.empty(len(crowding), np.int64), 2**62, 0
    for place in range(len(scores)):
        scores[place] = int(crowding[place] + 0.5)
        least, most = min(least, scores[place]), max(most, scores[place])
    for place in range(len(scores)):
        scores[place] = 100 * (most + least - scores[place]) // most if most else 100
    return scores


@kernel
def _highest(values: Longs) -> int:
    highest = values[0]
    for value in values:
        highest = max(highest, value)
    return int(highest)


@allocating_kernel
def near_best(rows: Ints, totals: Longs, margin: int) -> Ints:
    kept, count, enough = np.empty(len(rows), np.int32), 0, _highest(totals) - margin
    for place, row in enumerate(rows):
        kept[count] = row
        count += totals[place] >= enough
    return kept[:count]
