"""Small clusters for the repacker's planning, fed by hand."""

import time

import numpy as np

from podberth_model.cluster.price_list import PriceList
from podberth_model.placement.placer import Placer
from podberth_model.plan.moves import Limits
from podberth_scheduler.kube import objects
from podberth_scheduler.repack.blockers import Scope
from podberth_scheduler.repack.heat import Heat
from podberth_scheduler.repack.planning import Planning
from podberth_scheduler.repack.report import report_of
from podberth_scheduler.repack.view import RepackView
from podberth_sim.controlplane import owned_by
from podberth_sim.lab.controlplane.objects import timestamp
from tests.scheduler import rig

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def annotated(item, notes):
    item["metadata"].setdefault("annotations", {}).update(notes)
    return item


def node(name, price, **fields):
    return annotated(rig.node(name, **fields), {"podberth.io/hourly-price": str(price)})


def replica(name, on, *, kind="ReplicaSet", notes=None, age=3600, **fields):
    """Its workload is its name up to the last dash."""
    app = name.rpartition("-")[0]
    usual = {"cpu": 1, "labels": {"app": app}, "owner": owned_by(kind, app)}
    item = rig.pod(name, on=on, **usual | {"status": READY if on else UNSCHEDULABLE} | fields)
    item["metadata"]["creationTimestamp"] = timestamp(time.time() - age)
    return annotated(item, notes or {})


def budget(name, allowed, labels, namespace="default"):
    return {
        "kind": "Budget",
        "metadata": {"name": name, "namespace": namespace, "uid": name},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


class Cluster:
    def __init__(self, *items):
        self.view, self._placer = RepackView(PriceList()), Placer(rig.shipped_model())
        self._stores = {resource.kind: store for resource, store in self.view.stores.items()}
        self.put(*items)

    def put(self, *items):
        for item in items:
            self._stores[getattr(objects, item["kind"])].put(rig.decoded(item))

    def measure(self, cores_by_pod):
        """A node uses what its pods use."""
        view, by_node = self.view, dict.fromkeys(self.view.nodes, 0)
        for name, cores in cores_by_pod.items():
            by_node[view.bound[f"uid-{name}"].facts.node] += cores
        nodes, pods = (
            np.array([(1000 * cores, 2**28) for cores in each.values()]) for each in (by_node, cores_by_pod)
        )
        rows = view.cluster.find_pods([f"uid-{name}" for name in cores_by_pod]).rows()
        view.cluster.record_samples(view.cluster.rows(by_node), nodes, rows, pods, seconds=3600)
        view.sampled = np.full(len(view.cluster.state.nodes), time.time())

    def planning(self, **scope):
        return Planning(self.view.snapshot(pending_for=0), Scope(schedulers={"podberth"}, **scope))

    def planned(self, **scope):
        planning = self.planning(**scope)
        return planning, planning.plan(self._placer, stayed_hot=Heat().stayed_hot(planning.snapshot, 0))

    def report(self, **scope):
        return report_of(*self.planned(**scope))

    def moves(self, **scope):
        return {move.pod.metadata.name: move.target for move in self.planned(**scope)[1]}

    def chosen(self, limits=Limits(patience=0), **scope):  # noqa: B008
        planning, _ = self.planned(**scope)
        planning.wait({}, 0.0, 0.0)
        return planning.choose(limits)
