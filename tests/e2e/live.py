"""Podberth behind a real kube-scheduler, with the waits that keep tests free of races."""

import itertools

import urllib3

from podberth_sim.controlplane import ApiError, owned_by, pod, wait_for

_probes = itertools.count()


def ask(extender, verb, item, names):
    """Calls a webhook as kube-scheduler would."""
    body = {"Pod": item, "Nodes": None, "NodeNames": list(names)}
    return urllib3.request("POST", f"{extender.url}/{verb}", json=body, timeout=60).json()


def workload(kind, name, pod_spec):
    labels = {"app": name}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod_spec},
    }
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


class Live:
    def __init__(self, plane, *flags, mode="active", **options):
        self.plane, self.api = plane, plane.api
        self.extender = plane.start_extender("--usage-interval=1", f"--mode={mode}", *flags, **options)
        self.config = plane.podberth_config(self.extender.url, f"--mode={mode}")
        # A loaded machine must not turn a test of a choice into a test of the timeout.
        self.config["extenders"][0]["httpTimeout"] = "60s"
        self.scheduler = plane.start_scheduler(self.config, qps=1000)

    def metric(self, name, **labels):
        return self.extender.metric(f"podberth_{name}", **labels)

    def admits(self, item):
        try:
            return self.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", item)
        except ApiError:
            return False

    def given(self, *items):
        """Creates the objects, and waits until kube-scheduler and Podberth have seen them."""
        for item in items:
            self.api.create(item)
        self.wait_scheduler_current()
        self.wait_current()

    def wait_scheduler_current(self, scheduler="podberth"):
        """Each watch is in order, so a scheduler that binds to the newest node has seen all before it."""
        nodes = self.api.get("/api/v1/nodes")["items"]
        newest = max(nodes, key=lambda item: int(item["metadata"]["resourceVersion"]))["metadata"]["name"]
        name = f"probe-{next(_probes)}"
        only_there = {
            "nodeSelector": {"kubernetes.io/hostname": newest},
            "tolerations": [{"operator": "Exists"}],
        }
        # A DaemonSet's pods are no part of the demand. It must exist, or the garbage collector takes its pod.
        nowhere = pod("template", nodeSelector={"probe": "none"})["spec"]
        daemons = self.api.create(workload("DaemonSet", name, nowhere))
        owner = owned_by("DaemonSet", name, uid=daemons["metadata"]["uid"])
        self.place(pod(name, cpu=None, memory=None, owner=owner, scheduler=scheduler, **only_there))
        self.api.delete_pod(name)
        self.api.delete(daemons)

    def wait_current(self):
        nodes = len(self.api.get("/api/v1/nodes")["items"])
        pods = sum(
            "nodeName" in item["spec"] and item["status"]["phase"] not in ("Succeeded", "Failed")
            for item in self.api.pods()
        )
        expected = {"nodes": nodes, "pods": pods, "ledger_entries": 0}
        wait_for(lambda: all(self.metric(name) == value for name, value in expected.items()), str(expected))

    def place(self, item):
        return self.burst([item])[0]

    def burst(self, items):
        """Creates the pods without waiting between them, and returns their nodes."""
        for item in items:
            self.api.create(item)
        return [
            self.api.wait_bound(i["metadata"]["name"], namespace=i["metadata"]["namespace"]) for i in items
        ]

    def replica_set(self, name):
        """Creates a ReplicaSet, which no controller acts on, and returns the fields of one of its pods."""
        uid = self.api.create(workload("ReplicaSet", name, pod("template")["spec"]))["metadata"]["uid"]
        return {"labels": {"app": name}, "owner": owned_by("ReplicaSet", name, uid=uid)}

    def clear(self):
        self.api.clear()
        self.wait_current()
