import functools
from collections import namedtuple
from pathlib import Path

import numpy as np

from podberth_model.network.folder import load_model
from podberth_model.placement.cluster import Cluster, Outlook, Pod, Resources
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer

GIB = 2**30
RELEASED_PACK = Path(__file__).parents[1] / "released" / "models" / "pack"
NodeView = namedtuple("NodeView", "allocatable requested pods in_use use measured")


def pod(cores=1, gib=1, gpus=0, *, extended=None, **fields):
    return Pod(Resources(cores * 1000, gib * GIB, gpus, extended or {}), **fields)


def add_node(cluster, name, cores=16, gib=64, gpus=0, *, extended=None, **fields):
    allocatable = Resources(cores * 1000, gib * GIB, gpus, extended or {})
    cluster.set_node(name, allocatable=allocatable, **{"pod_slots": 110} | fields)


def cluster_of(*names, **size):
    cluster = Cluster()
    for name in names:
        add_node(cluster, name, **size)
    return cluster


def load_placement(source="pack"):
    return load_model(source, PLACEMENT)


@functools.cache
def shipped(name="pack"):
    return Placer(load_placement(name))


def ranked(cluster, asking, names, placer=None):
    cluster.note_demand(asking)
    ranking = (placer or shipped()).rank(cluster, asking, cluster.rows(names))
    return [cluster.name(row) for row in ranking.rows]


Use = namedtuple("Use", "cpu memory")


def record_usage(cluster, *, nodes, pods, seconds=15.0):
    node_uses, pod_uses = (np.reshape(list(uses.values()), (-1, 2)) for uses in (nodes, pods))
    pod_rows = cluster.find_pods(list(pods)).rows()
    cluster.record_samples(cluster.rows(nodes), node_uses, pod_rows, pod_uses, seconds=seconds)


def node_view(cluster, name):
    assert cluster.row(name) >= 0, name
    node = Outlook(*cluster.outlook(Pod(Resources()), cluster.rows([name]))[0].tolist())
    return NodeView(
        allocatable=Resources(node.cpu, node.memory, node.gpus),
        requested=Resources(node.cpu_requested, node.memory_requested, node.gpus_requested),
        pods=node.pods,
        in_use=bool(cluster.state.nodes["work_pods"][cluster.row(name)]),
        use=Use(node.cpu_used, node.memory_used),
        measured=bool(node.measured),
    )
