"""A cluster with real controllers for the repacker's tests, and a user's view of it."""

import json
from contextlib import contextmanager

from podberth_model.cluster.price_list import PRICE_ANNOTATION, PriceList
from podberth_scheduler.kube.planned import RELEASED
from podberth_sim.controlplane import node, pod, wait_for
from podberth_sim.lab.demo.kubelets import Kubelets
from podberth_sim.lab.demo.manifests import USE
from podberth_sim.lab.demo.repacking import plans_made
from podberth_sim.lab.demo.roll_out import nodes_of
from tests.e2e.live import Live

APPS = "/apis/apps/v1/namespaces/default"
DEPLOYMENTS = f"{APPS}/deployments"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
TIMEOUT = 300
COST = "controller.kubernetes.io/pod-deletion-cost"


def priced(name, price, **fields):
    item = node(name, **fields)
    item["metadata"]["annotations"] = {PRICE_ANNOTATION: str(price)}
    return item


class Repacking(Live):
    def __init__(self, plane, metrics, *flags, controllers=("deployment", "replicaset", "disruption")):
        super().__init__(plane, *flags)
        self._metrics, self.kubelets = metrics, None
        self.controllers = plane.start_controllers(controllers, qps=1000)

    def nodes(self, *items):
        self.given(*items)
        prices = {
            meta["name"]: PriceList().of_node({}, meta["annotations"][PRICE_ANNOTATION])
            for meta in (item["metadata"] for item in self.api.get("/api/v1/nodes")["items"])
        }
        self.kubelets = Kubelets(self.api, nodes_of(self.api, prices), self._metrics)

    def deploy(self, name, on, *, use=0.1, mib=64, budget=False, kind="Deployment", spec=None, **fields):
        """A workload whose pods start on these nodes, as if an earlier scheduler had put them there."""
        self.scheduler.kill()
        labels = {"app": name}
        metadata = {"labels": labels, "annotations": {USE: json.dumps([use, mib])}}
        template = {"metadata": metadata, "spec": pod(name, **{"cpu": 1} | fields)["spec"]}
        selector = {"selector": {"matchLabels": labels}}
        spec = selector | {"replicas": len(on), "template": template} | (spec or {})
        self.api.request("POST", f"{APPS}/{kind.lower()}s", {"metadata": {"name": name}, "spec": spec})
        if budget:
            terms = {"maxUnavailable": 1} if budget is True else budget
            self.api.request("POST", BUDGETS, {"metadata": {"name": name}, "spec": selector | terms})
        wait_for(lambda: len(self.pods(name)) == len(on), "the pods")
        for item, target in zip(self.pods(name), on, strict=True):
            binding = {"metadata": {"name": item["metadata"]["name"]}, "target": {"name": target}}
            self.api.request("POST", f"{self.api.path(item)}/binding", binding)

    def start(self):
        self.scheduler.start()
        self.kubelets.settle()
        self.wait_current()

    @contextmanager
    def repacker(self, *flags, extender=None, **options):
        started = self.plane.start_repacker(extender or self.extender, *flags, **options)
        try:
            yield started
            assert "Traceback" not in started.process.log()
        finally:
            started.process.kill()

    def rounds(self, repacker, count):
        enough = plans_made(repacker) + count
        self.until(lambda: plans_made(repacker) >= enough, f"{count} more rounds")

    def until(self, condition, what):
        """Does the kubelets' part meanwhile."""
        return wait_for(lambda: self.kubelets.step() * 0 or condition(), what, timeout=TIMEOUT)

    def pods(self, app):
        return [item for item in self.api.pods() if item["metadata"].get("labels", {}).get("app") == app]

    def places(self, app):
        return sorted(item["spec"].get("nodeName", "") for item in self.pods(app))

    def uids(self):
        return {item["metadata"]["uid"] for item in self.api.pods()}

    def marks(self):
        """The names of the nodes and pods that have any."""
        return {
            item["metadata"]["name"]
            for item in (*self.api.get("/api/v1/nodes")["items"], *self.api.pods())
            for key in (
                *item["metadata"].get("annotations", ()),
                *item["metadata"].get("labels", ()),
                *(each["key"] for each in item["spec"].get("taints", ())),
            )
            if key.startswith("podberth.io/") and key != PRICE_ANNOTATION
        }

    def released(self):
        return [item for item in self.api.pods() if RELEASED in item["metadata"].get("labels", ())]

    def said(self, reason):
        events = self.api.get("/api/v1/namespaces/default/events")["items"]
        return [item["message"] for item in events if item["reason"] == reason]

    def events(self):
        return {item["reason"] for item in self.api.get("/api/v1/namespaces/default/events")["items"]}

    def clear(self):
        for collection in (DEPLOYMENTS, BUDGETS, f"{APPS}/replicasets", f"{APPS}/statefulsets"):
            self.api.request("DELETE", collection)
        self.api.request("DELETE", "/api/v1/namespaces/default/events")
        self._metrics.clear()
        self._metrics.failing = False
        self.extender.process.start()
        self.scheduler.start()
        wait_for(lambda: self.api.clear() or not self.api.pods(), "the pods to go")
        self.wait_current()
