"""Compiles the dispatcher's kernels, by choosing between two members of one node each."""

import numpy as np

from podberth_model.dispatch.chooser import choose
from podberth_model.dispatch.fit import spread
from podberth_model.network.weights import Weights
from podberth_model.placement.cluster import Cluster, Pod, Resources


def warm_up(weights: Weights) -> None:
    cluster, use = Cluster(), np.ones((1, 2))
    cluster.set_node("node", allocatable=Resources(cpu=4000, memory=2**34), pod_slots=9)
    cluster.add_pod("pod", Pod(Resources(cpu=100)), "node")
    rows = cluster.rows(["node"])
    cluster.record_samples(rows, use, cluster.find_pods(["pod"]).rows(), use, seconds=1)
    cluster.outlook(Pod(Resources()), rows)
    cluster.remove_pod("pod")
    cluster.remove_node("node")
    used, capacity, job = np.zeros((2, 2)), np.ones((2, 2)), np.full(2, 0.5)
    choose(
        weights, used=used, capacity=capacity, job=job, fitting=np.ones(2, np.bool_), patience=1, waiting=0
    )
    spread(capacity.copy(), capacity, job, np.empty(1, np.int64))
