import numpy as np

from podberth_model.cluster.constraints import (
    HOST_KEY,
    OWN_POOL,
    SPREAD,
    Profiles,
    enter,
    new_constraints,
    spread_scores,
)
from podberth_model.cluster.spreading import AFFORDABLE, HOST_SKEW, ZONE_SKEW


def test_default_spreading_prefers_the_emptier_zone_and_then_the_emptier_node():
    rules = [
        (SPREAD, 0, key, skew, OWN_POOL, 1, 0, True) for key, skew in ((HOST_KEY, HOST_SKEW), (1, ZONE_SKEW))
    ]
    domains, pods, nodes = (
        np.array([[1, 2, 3, 4], [1, 1, 2, 2]]),
        np.zeros(3, int),
        np.arange(4, dtype=np.int32),
    )
    profiles = Profiles.of([rules], [[0]])
    constraints = new_constraints(profiles, np.ones((1, 4), bool), domains, np.zeros((4, 0)), pods, pods)
    liked = []
    for row, node in enumerate((0, 2)):
        enter(constraints, row, node)
        scores = spread_scores(constraints, 2, nodes, 0)
        liked.append(nodes[scores >= scores.max() - AFFORDABLE].tolist())
    assert liked == [[2, 3], [1, 3]]
