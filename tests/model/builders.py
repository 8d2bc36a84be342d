import functools

from podberth_model.network.folder import load_model
from podberth_model.placement.cluster import Cluster, Pod, Resources
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer

GIB = 2**30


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
