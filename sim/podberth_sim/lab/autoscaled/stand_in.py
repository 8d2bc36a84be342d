"""A small stand-in for Cluster Autoscaler. It starts nodes by least waste, and removes only empty ones."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import yaml

from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.autoscaled.cloud import NODES, Cloud, is_daemon
from podberth_sim.lab.demo.kubelets import amounts
from podberth_sim.lab.demo.manifests import node_of
from podberth_sim.workloads.clusters import Pool

GROUP = "cluster-autoscaler.kwok.nodegroup/name"  # An annotation by which Podberth knows a node's group.
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_RETRY_SECONDS = 12.0  # after a pod's node has come. That is longer than kube-scheduler's longest back-off.
_USABLE = 0.85  # of a node. The rest is for its DaemonSets.


class Autoscaler(Protocol):
    """The constructor starts the first nodes."""

    def start(self) -> None:
        """Begin to add and remove nodes."""

    def step(self) -> None: ...


def group_node(pool: Pool, row: int, name: str) -> kube.Object:
    item = node_of(pool, name)
    item["metadata"]["annotations"] = {GROUP: f"group-{row}"}
    return item


def _selects(pod: kube.Object, labels: dict[str, str]) -> bool:
    spec = pod["spec"]
    terms = spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms", [{}])
    wanted = [each for each in terms[0].get("matchExpressions", ()) if each["operator"] == "In"]
    return spec.get("nodeSelector", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in wanted
    )


@dataclass
class _Booting:
    row: int
    ready_at: float
    cpu: float  # free
    memory: float


class StandIn:
    def __init__(
        self, plane: kube.ControlPlane, cloud: Cloud, *, boot: float = 1.0, unneeded: float = 4.0
    ) -> None:
        self._api, self._cloud, self._boot, self._unneeded = plane.api, cloud, boot, unneeded
        self._numbers, self._booting, self._empty_since = count(), list[_Booting](), dict[str, float]()
        self._tried: defaultdict[str, dict[int, float]] = defaultdict(dict)  # By pod: until when, by pool.
        # Faults, for tests.
        self.running, self.removes = False, True
        self.delivers: dict[int, int | None] = {}  # the pool whose node comes in place of each one's, if any
        groups = [
            {"name": f"group-{row}", "health": {"minSize": 0, "maxSize": pool.most, "cloudProviderTarget": 0}}
            for row, pool in enumerate(cloud.pools)
        ]
        meta = {"name": "cluster-autoscaler-status", "namespace": "kube-system"}
        data = {"status": yaml.safe_dump({"nodeGroups": groups})}
        self._api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data})
        for row, pool in enumerate(cloud.pools):
            for _ in range(pool.count):
                self.add(row)

    def start(self) -> None:
        self.running = True

    def add(self, row: int) -> str:
        pool = self._cloud.pools[row]
        self._api.create(group_node(pool, row, name := f"{pool.instance_type}-{next(self._numbers)}"))
        return name

    def step(self) -> None:
        if not self.running:
            return
        now, pods = time.monotonic(), [pod for pod in self._cloud.pods if not is_daemon(pod)]
        for pod in pods:
            reasons = [each.get("reason") for each in pod["status"].get("conditions", ())]
            if "Unschedulable" in reasons and now > max(
                self._tried[pod["metadata"]["uid"]].values(), default=0
            ):
                self._make_room(pod, now)
        for each in self._booting:
            if now >= each.ready_at and (row := self.delivers.get(each.row, each.row)) is not None:
                self.add(row)
        self._booting = [each for each in self._booting if now < each.ready_at]
        empty = self._cloud.nodes.keys() - {pod["spec"].get("nodeName") for pod in pods}
        self._empty_since = {name: self._empty_since.get(name, now) for name in empty}
        for name, since in self._empty_since.items():
            if self.removes and now - since >= self._unneeded:
                self._api.request("DELETE", f"{NODES}/{name}")

    def _make_room(self, pod: kube.Object, now: float) -> None:
        """Rules about other pods are not read. If a pod still waits, another pool is tried."""
        pools, tried = self._cloud.pools, self._tried[pod["metadata"]["uid"]]
        cpu, memory, gpus = amounts(
            *(each["resources"].get("requests", {}) for each in pod["spec"]["containers"])
        )
        sizes = Counter(
            [*map(self._cloud.row_of, self._cloud.nodes.values()), *(each.row for each in self._booting)]
        )
        usable = [
            row
            for row, pool in enumerate(pools)
            if _selects(pod, node_of(pool, "")["metadata"]["labels"])
            and 1000 * cpu <= _USABLE * pool.cpu
            and memory <= _USABLE * pool.memory
            and gpus <= pool.gpus
        ]
        alone = _REQUIRED in pod["spec"].get("affinity", {}).get("podAntiAffinity", {}) or gpus or tried
        fitting = (
            each for each in self._booting if each.row in usable and cpu <= each.cpu and memory <= each.memory
        )
        if alone or (node := next(fitting, None)) is None:
            if not (usable := [row for row in usable if sizes[row] < pools[row].most]):
                return
            row = min(
                usable,
                key=lambda row: (
                    row in tried,
                    -(1000 * cpu / pools[row].cpu + memory / pools[row].memory),
                    sizes[row],
                ),
            )
            node = _Booting(
                row, now + self._boot, _USABLE * pools[row].cpu / 1000, _USABLE * pools[row].memory
            )
            self._booting.append(node)
        node.cpu, node.memory, tried[node.row] = (
            node.cpu - cpu,
            node.memory - memory,
            node.ready_at + _RETRY_SECONDS,
        )
