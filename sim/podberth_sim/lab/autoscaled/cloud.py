"""Does the cloud's part too: boots the nodes that an autoscaler makes, and keeps the bill."""

import time
from collections.abc import Sequence
from contextlib import suppress

from podberth_model.cluster.price_list import INSTANCE_TYPE
from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.controlplane.objects import timestamp
from podberth_sim.lab.demo.kubelets import Kubelets
from podberth_sim.lab.demo.manifests import node_of
from podberth_sim.lab.demo.workload import Node
from podberth_sim.workloads.clusters import Pool

NODES = "/api/v1/nodes"
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
PLACEHOLDER = "podberth.io/placeholder"


def is_placeholder(pod: kube.Object) -> bool:
    return PLACEHOLDER in pod["metadata"].get("labels", ())


def is_daemon(pod: kube.Object) -> bool:
    return any(each["kind"] in ("DaemonSet", "Node") for each in pod["metadata"].get("ownerReferences", ()))


class Cloud(Kubelets):
    def __init__(self, api: kube.Api, pools: Sequence[Pool], metrics: kube.MetricsStandIn | None) -> None:
        super().__init__(api, [], metrics)
        self.pools, self._last = pools, time.monotonic()
        self._rows = {(p.instance_type, f"zone-{p.zone}"): row for row, p in enumerate(pools)}
        self.nodes: dict[str, kube.Object] = {}
        self.pods: list[kube.Object] = []
        self.hourly_cost = 0.0
        self.reset()

    def reset(self) -> None:
        """Begin the accounts again."""
        self.seconds = self.paid = self.waited = 0.0  # The last is in pod-seconds, without placeholders.
        self.started = self.unused = 0  # nodes. An unused one went again without having had a workload's pod.
        self._never_used: set[str] = set()

    def row_of(self, node: kube.Object) -> int:
        labels = node["metadata"]["labels"]
        return self._rows[labels[INSTANCE_TYPE], labels[ZONE]]

    def _tend_nodes(self, pods: list[kube.Object]) -> None:
        before, now = self.nodes, time.monotonic()
        self.nodes = {item["metadata"]["name"]: item for item in self._api.get(NODES)["items"]}
        work = [pod for pod in pods if not (is_daemon(pod) or is_placeholder(pod))]
        seconds, self._last, self.pods = now - self._last, now, pods
        self.seconds, self.paid = self.seconds + seconds, self.paid + seconds * self.hourly_cost
        self.waited += seconds * sum("nodeName" not in pod["spec"] for pod in work)
        self.started += len(self.nodes.keys() - before.keys())
        self.unused += len(self._never_used - self.nodes.keys())
        self._never_used = (self._never_used | (self.nodes.keys() - before.keys())) & self.nodes.keys()
        self._never_used -= {pod["spec"].get("nodeName") for pod in work}
        pools = {name: self.pools[self.row_of(item)] for name, item in self.nodes.items()}
        self._nodes = [Node(name, p.cpu / 1000, p.memory, p.gpus, price=p.price) for name, p in pools.items()]
        self.hourly_cost = sum(pool.price for pool in pools.values())
        for name in self.nodes.keys() - before.keys():
            self._boot(name, pools[name])
        for pod in pods:
            if pod["spec"].get("nodeName") not in (None, *self.nodes):
                with suppress(kube.ApiError):
                    self._api.delete(pod)

    def _boot(self, name: str, pool: Pool) -> None:
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(time.time())}
        status = node_of(pool, name)["status"] | {"conditions": [ready], "phase": "Running"}
        with suppress(kube.ApiError):  # It may have been removed already.
            self._api.request("PATCH", f"{NODES}/{name}", {"metadata": {"labels": {HOSTNAME: name}}})
            self._api.request("PATCH", f"{NODES}/{name}/status", {"status": status})
