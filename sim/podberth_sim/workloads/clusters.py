"""An ordinary cluster: priced node pools, and the Deployments, StatefulSets and Jobs that run on them."""

from dataclasses import dataclass
from enum import Enum, StrEnum

from podberth_sim.workloads.lists import POD_SLOTS


class Controller(StrEnum):
    DEPLOYMENT = "Deployment"
    STATEFUL_SET = "StatefulSet"
    JOB = "Job"


class Rule(Enum):
    NONE = 0
    PREFERRED = 1
    REQUIRED = 2


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Like nodes in one zone."""

    instance_type: str
    cpu: float
    memory: float
    gpus: int = 0
    pod_slots: int = POD_SLOTS
    price: float  # of a node, for an hour
    spot: bool = False
    zone: int = 0
    count: int  # at the start
    most: int


@dataclass(frozen=True, kw_only=True)
class Service:
    """A workload whose pods are alike."""

    controller: Controller = Controller.DEPLOYMENT
    replicas: int  # at the start
    cpu: float  # requested; 0 for no request
    memory: float
    gpus: int = 0
    used_cpu: float = 0.0  # on average
    used_memory: float = 0.0
    pools: tuple[int, ...]  # those that its selectors and tolerations allow
    over_zones: Rule = Rule.NONE  # with none, kube-scheduler spreads it by its defaults
    apart: Rule = Rule.NONE  # anti-affinity to its own pods, by host
    budget: int = 0  # maxUnavailable; 0 for no budget
    movable: bool = True


@dataclass(frozen=True, kw_only=True)
class Cluster:
    pools: tuple[Pool, ...]
    services: tuple[Service, ...]
    # What the DaemonSets request on each node.
    daemon_pods: int = 0
    daemon_cpu: float = 0.0
    daemon_memory: float = 0.0
