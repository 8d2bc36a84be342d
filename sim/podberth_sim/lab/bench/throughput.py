"""Pods a second through the real kube-scheduler, stock beside Podberth, taking turns on one control plane."""

import statistics
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import msgspec

from podberth_sim.lab.bench import fleet
from podberth_sim.lab.bench.servers import do_nothing_server
from podberth_sim.lab.controlplane import ControlPlane, ControlPlaneError, stock_config, wait_for
from podberth_sim.lab.controlplane.objects import Object, owned_by, pod, replica_set
from podberth_sim.progress import counting

QPS = 5000
KINDS = {"plain": "Job", "spread": "ReplicaSet"}
FROZEN_PODS = 20
_OWNERS = 50
_PODS = "/api/v1/namespaces/default/pods"
_CYCLE = "scheduler_scheduling_algorithm_duration_seconds"


@dataclass(frozen=True)
class Run:
    pods_a_second: float
    cycle_seconds: float  # kube-scheduler's own mean time to choose a node, with the extender's calls.
    by_network: int


@dataclass(frozen=True)
class Comparison:
    nodes: int
    kind: str
    pods: int
    percentage_of_nodes: int
    stock: list[Run]
    podberth: list[Run]
    do_nothing: list[Run]


@dataclass(frozen=True)
class Throughput:
    comparisons: list[Comparison]
    frozen_pods_a_second: float  # With the extender hung, in the largest cluster.


def median(runs: list[Run], figure: str) -> float:
    return float(statistics.median(getattr(run, figure) for run in runs))


class _Bench:
    def __init__(self, plane: ControlPlane, do_nothing_url: str) -> None:
        self._plane, self._nodes = plane, 0
        self._metrics = plane.start_metrics()
        self._extender = plane.start_extender("--usage-max-age=86400", wait=False)
        self._configs = {
            "stock": stock_config("podberth"),
            "podberth": plane.podberth_config(self._extender.url),
            "do_nothing": plane.podberth_config(f"{do_nothing_url}/first"),
        }
        self._owners = {"Job": [owned_by("Job", f"app-{number}") for number in range(_OWNERS)]}
        self._owners["ReplicaSet"] = [self._replica_set(number) for number in range(_OWNERS)]

    def grow(self, nodes: int) -> None:
        added = range(self._nodes, nodes)
        for number in added:
            self._metrics.set_node(
                fleet.node_name(number), cpu=0.2 + number % 97 / 10, memory=f"{1 + number % 13}Gi"
            )
        self._create(map(fleet.machine, added))
        if added:  # A new start polls usage at once.
            self._extender.process.restart()
        self._nodes = nodes
        self._wait(nodes=nodes, nodes_without_usage=0)

    def run(self, side: str, kind: str, percentage: int, *, pods: int, frozen: bool = False) -> Run:
        """The queue is full before the scheduler starts, so creating pods is no part of the time."""
        self._create(self._pod(kind, number) for number in range(pods))
        version = self._plane.api.get(f"{_PODS}?limit=1")["metadata"]["resourceVersion"]
        before = self._by_network()
        if frozen or side != "podberth":  # Or its watch would take CPU from the baseline.
            self._extender.process.freeze()
        with ThreadPoolExecutor(1) as pool:
            rate: Future[float] = pool.submit(self._binding_rate, version, pods)
            config = {**self._configs[side], "percentageOfNodesToScore": percentage}
            scheduler, metric = self._plane.start_measured_scheduler(config, qps=QPS)
            pods_a_second = rate.result()
        cycle = metric(f"{_CYCLE}_sum") / metric(f"{_CYCLE}_count")
        scheduler.kill()
        self._extender.process.thaw()
        self._wait(pods=pods)
        self._plane.api.request("DELETE", _PODS, {"gracePeriodSeconds": 0})
        self._wait(pods=0, ledger_entries=0)
        return Run(pods_a_second, cycle, self._by_network() - before)

    def _binding_rate(self, version: str, pods: int) -> float:
        times: list[float] = []
        while True:  # The API server ends a watch that falls behind.
            for line in self._plane.api.watch(
                f"{_PODS}?fieldSelector=spec.nodeName!=&resourceVersion={version}"
            ):
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    raise ControlPlaneError(f"the watch ended after {len(times)} of {pods} bindings")
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] == "ADDED":
                    times.append(time.monotonic())
                if len(times) == pods:
                    return (pods - 1) / (times[-1] - times[0])

    def _pod(self, kind: str, number: int) -> Object:
        owner = number % _OWNERS
        cpu, memory = fleet.requests(owner)
        fields: Object = {"labels": fleet.labels_of(owner), "owner": self._owners[kind][owner]}
        return pod(f"pod-{number}", cpu=f"{cpu}m", memory=f"{memory}Mi", **fields)

    def _replica_set(self, number: int) -> Object:
        stored = self._plane.api.create(replica_set(f"app-{number}", fleet.labels_of(number)))["metadata"]
        return owned_by("ReplicaSet", stored["name"], uid=stored["uid"])

    def _create(self, items: Iterable[Object]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._plane.api.create, items))

    def _by_network(self) -> int:
        return int(self._extender.metric("podberth_decisions_total", outcome="network"))

    def _wait(self, **gauges: int) -> None:
        metric = self._extender.metric
        wait_for(lambda: all(metric(f"podberth_{n}") == value for n, value in gauges.items()), str(gauges))


def measure(*, sizes: list[int], pods: int, rounds: int, percentages: list[int]) -> Throughput:
    results = []
    with ControlPlane() as plane, do_nothing_server() as nothing:
        bench = _Bench(plane, nothing.url)
        cases = list(product(sorted(set(sizes)), percentages, KINDS))
        for nodes, percentage, kind in counting(cases, "Scheduling", len(cases)):
            bench.grow(nodes)
            runs: dict[str, list[Run]] = {"stock": [], "podberth": [], "do_nothing": []}
            for number in range(rounds):
                for side in [*runs, *runs][number % 3 :][:3]:  # Each goes first in turn.
                    runs[side].append(bench.run(side, KINDS[kind], percentage, pods=pods))
            results.append(Comparison(nodes, kind, pods, percentage, **runs))
        frozen = bench.run("podberth", "Job", percentages[0], pods=FROZEN_PODS, frozen=True)
    return Throughput(results, frozen.pods_a_second)
