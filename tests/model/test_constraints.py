import numpy as np

from podberth_model.cluster.constraints import (
    HOST_KEY,
    SPREAD,
    Lists,
    Profiles,
    enter,
    new_constraints,
    spread_scores,
)
from podberth_model.cluster.spreading import AFFORDABLE, HOST_SKEW, ZONE_SKEW, near_best


def test_default_spreading_prefers_the_emptier_zone_and_then_the_emptier_node():
    rules = [SPREAD, 0, HOST_KEY, HOST_SKEW, SPREAD, 0, 1, ZONE_SKEW]
    zones, pods, nodes = np.array([[1, 1, 2, 2]]), np.zeros(3, int), np.arange(4, dtype=np.int32)
    profiles = Profiles(Lists.of([rules]), Lists.of([[0]]))
    constraints = new_constraints(profiles, np.ones((1, 4), bool), zones, pods, pods)
    liked = []
    for row, node in enumerate((0, 2)):
        enter(constraints, row, node)
        liked.append(near_best(nodes, spread_scores(constraints, 2, nodes, 0), AFFORDABLE).tolist())
    assert liked == [[2, 3], [1, 3]]
