"""Compiles the planner's kernels, by planning for a small cluster that needs every kind of move."""

import msgspec
import numpy as np

from podberth_model.cluster.price_list import PriceList
from podberth_model.placement.placer import Placer
from podberth_model.plan.moves import Limits
from podberth_scheduler.kube.objects import Json, Node, Pod
from podberth_scheduler.repack.blockers import Scope
from podberth_scheduler.repack.planning import Move, Planning
from podberth_scheduler.repack.view import RepackView

_GPUS = {"split-1": 2, "split-2": 2, "hot": 0, "cool": 0, "light": 0, "empty": 0}  # By node.


def _pod(name: str, node: str, gpus: int) -> Pod:
    requests = {"cpu": "1", "nvidia.com/gpu": str(gpus)}
    condition = (
        {"type": "Ready", "status": "True"} if node else {"type": "PodScheduled", "reason": "Unschedulable"}
    )
    fields: Json = {
        "metadata": {
            "uid": name,
            "ownerReferences": [{"kind": "ReplicaSet", "name": name, "uid": name, "controller": True}],
        },
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": requests}}]},
        "status": {"conditions": [condition]},
    }
    return msgspec.convert(fields, Pod)


def warm_up(placer: Placer) -> list[Move]:
    view = RepackView(PriceList())
    for name, gpus in _GPUS.items():
        room = {"cpu": "4", "memory": "16Gi", "pods": "9", "nvidia.com/gpu": str(gpus)}
        view.put_node(
            msgspec.convert({"metadata": {"name": name, "uid": name}, "status": {"allocatable": room}}, Node)
        )
    for number, node in enumerate(("hot", "hot", "cool", "light", "split-1", "split-2", "")):
        view.put_pod(_pod(str(number), node, _GPUS.get(node, 4) // 2))
    cluster, use = view.cluster, np.array([[3600.0, 0], [1800, 0], [1800, 0]])
    cluster.record_samples(
        cluster.rows(["hot"]), use[:1], cluster.find_pods(["0", "1"]).rows(), use[1:], seconds=1
    )
    planning = Planning(view.snapshot(pending_for=0), Scope(schedulers={""}, single_replicas=True))
    moves = planning.plan(placer, stayed_hot=["hot"])
    planning.wait({}, 0.0, 0.0)
    planning.choose(Limits())
    return moves
