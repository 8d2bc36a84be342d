"""Whether a job's pods fit on a cluster's nodes. A row is a node: CPU, memory, then any others."""

import numpy as np

from podberth_model.compiled import Floats, Longs, kernel

_SLACK = 1e-9  # Adding and removing fractions leaves rounding errors.


@kernel
def _room(free: Floats, node: int, request: Floats) -> float:
    room = np.inf
    for resource in range(len(request)):
        if request[resource] > 0:
            room = min(room, free[node, resource] / request[resource])
    return max(float(np.floor(room + _SLACK)), 0.0)


@kernel
def fits(free: Floats, request: Floats, pods: int) -> bool:
    """A job's pods are alike, so counting each node's room for them is exact."""
    room = 0.0
    for node in range(len(free)):
        room += _room(free, node, request)
        if room >= pods:
            return True
    return False


@kernel
def spread(free: Floats, capacity: Floats, request: Floats, nodes: Longs) -> None:
    """Take room as the stock scheduler would, emptiest node first. Write each pod's node, or -1."""
    nodes[:] = -1
    for pod in range(len(nodes)):
        most = -1.0
        for node in range(len(free)):
            left = free[node, 0] / max(capacity[node, 0], _SLACK) + free[node, 1] / max(
                capacity[node, 1], _SLACK
            )
            if left > most and _room(free, node, request) >= 1:
                nodes[pod], most = node, left
        if nodes[pod] < 0:
            return
        for resource in range(len(request)):
            free[nodes[pod], resource] -= request[resource]
