"""Where a scheduler put the pods, and the figures that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from podberth_model.cluster.node import HOT_CPU, HOT_MEMORY
from podberth_sim.lab.controlplane import MetricsStandIn
from podberth_sim.lab.demo.workload import Node, Pod, Workload


class Scheduler(StrEnum):
    STOCK = "kube-scheduler"
    MOST_ALLOCATED = "MostAllocated"
    PODBERTH = "Podberth"


@dataclass
class Load:
    """The pods on one node, added up."""

    node: Node
    pods: int = 0  # other than DaemonSet pods
    cpu: float = 0
    gpus: int = 0
    used_cpu: float = 0
    used_memory: float = 0

    @property
    def hot(self) -> bool:
        return self.used_cpu > HOT_CPU * self.node.cpu or self.used_memory > HOT_MEMORY * self.node.memory

    @property
    def idle_gpus(self) -> int:
        return self.node.gpus - self.gpus


class Outcome:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.loads = {node.name: Load(node) for node in workload.nodes}
        self.pending: list[Pod] = []

    def record(self, pod: Pod, node: str | None) -> None:
        if node is None:
            self.pending.append(pod)
            return
        load = self.loads[node]
        if not (pod.owner and pod.owner[0] == "DaemonSet"):
            load.pods += 1
        load.cpu += pod.cpu
        load.gpus += pod.gpus
        load.used_cpu += pod.used_cpu
        load.used_memory += pod.used_memory

    def report_nodes(self, metrics: MetricsStandIn) -> None:
        for name, load in self.loads.items():
            metrics.set_node(name, cpu=min(load.used_cpu, load.node.cpu), memory=load.used_memory)

    @property
    def hourly_cost(self) -> float:
        """Of the nodes in use, but for those that GPU pods hold, whatever a scheduler does."""
        return sum(load.node.price for load in self.loads.values() if load.pods and not load.gpus)

    @property
    def nodes_in_use(self) -> int:
        return sum(load.pods > 0 for load in self.loads.values())

    @property
    def hot_nodes(self) -> int:
        return sum(load.hot for load in self.loads.values())

    @property
    def gpus_refused(self) -> bool:
        return any(pod.gpus for pod in self.pending)

    @property
    def stranded_gpus(self) -> int:
        """An idle GPU is stranded only while a GPU pod is refused."""
        return sum(load.idle_gpus for load in self.loads.values()) if self.gpus_refused else 0

    @property
    def stranded_pct(self) -> float:
        return 100 * self.stranded_gpus / max(self.workload.gpus, 1)


Outcomes = Mapping[Scheduler, Outcome]
