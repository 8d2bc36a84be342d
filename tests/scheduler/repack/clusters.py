"""Small clusters for the repacker's planning, fed by hand."""

import time

from podberth_model.cluster.moment import Moment
from podberth_model.cluster.offers import Starting, startable
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_model.placement.placer import Placer
from podberth_model.plan.moves import Limits
from podberth_model.plan.planning import Planning
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.state.describer import Reading
from podberth_sim.controlplane import owned_by
from podberth_sim.lab.controlplane.objects import timestamp
from tests.scheduler import rig
from tests.scheduler.recorder.tape import measure, put

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
HASH = {"pod-template-hash": "abc"}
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


def deployed(name, on, **fields):
    app = name.rpartition("-")[0]
    return replica(
        name, on, **{"labels": {"app": app, **HASH}, "owner": owned_by("ReplicaSet", f"{app}-abc")} | fields
    )


def budget(name, allowed, labels, namespace="default"):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace, "uid": name},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


class Cluster:
    def __init__(self, *items):
        self.view, self._placer = RepackView(), Placer(rig.shipped_model())
        self.put(*items)

    def put(self, *items):
        for item in items:
            put(self.view, item)

    def measure(self, cores_by_pod):
        """A node uses what its pods use."""
        by_node = {name: 0 for _, name in self.view.nodes.items}
        for name, cores in cores_by_pod.items():
            by_node[self.view.pods[f"uid-{name}"].node] += cores
        measure(self.view, by_node, cores_by_pod)

    def planning(
        self, *, namespaces=(), fixed_nodes=(), kinds=(), starting=None, commitment=None, terms=None, **scope
    ):
        facts = self.view.facts(Reading(namespaces=namespaces, fixed_nodes=fixed_nodes), kinds=kinds)
        moment = Moment(facts, PriceList(), offers=startable(facts, PriceList(), starting or Starting()))
        planning = Planning(moment, Scope(**{"schedulers": {"podberth"}} | scope))
        if terms:
            planning.expect(**{"patience": 0, "most_started": 20, "started_share": 1, "peak": 0} | terms)
        if commitment:
            planning.carry(commitment)
        return planning

    def planned(self, **scope):
        planning = self.planning(**scope)
        return planning, planning.plan(self._placer)

    def report(self, **scope):
        return self.planned(**scope)[1].as_json()

    def moves(self, **scope):
        return {name_of(move): move.target for move in self.planned(**scope)[1].moves}

    def chosen(self, limits=Limits(patience=0), **scope):  # noqa: B008
        planning, _ = self.planned(**scope)
        planning.wait({}, 0.0, 0.0)
        return planning.choose(limits)


def name_of(move):
    return move.pod.name.partition("/")[2]
