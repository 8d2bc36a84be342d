"""An ordinary cluster: priced node pools, and the Deployments, StatefulSets and Jobs that run on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum

from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.cluster.facts import FOR_EVER, HOST, Demand, Room
from podberth_model.cluster.price_list import ON_DEMAND, SPOT
from podberth_model.cluster.spreading import HOST_SKEW, ZONE_SKEW
from podberth_sim.workloads.lists import POD_SLOTS

ZONE = "zone"  # the topology key


class Controller(StrEnum):
    DEPLOYMENT = "Deployment"
    STATEFUL_SET = "StatefulSet"
    JOB = "Job"


class Rule(Enum):
    NONE = 0
    PREFERRED = 1
    REQUIRED = 2

    @classmethod
    def of(cls, preferred: bool, *, required: bool) -> "Rule":
        if required:
            return cls.REQUIRED
        return cls.PREFERRED if preferred else cls.NONE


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
    fixed: bool = False  # no autoscaler manages it

    def node(self, name: str, pools: tuple[str, ...]) -> facts.Node:
        return facts.Node(
            0,
            name,
            Room(round(self.cpu), round(self.memory), self.gpus),
            self.pod_slots,
            domains={ZONE: str(self.zone)},
            pools=pools,
            instance_type=self.instance_type,
            capacity_type=SPOT if self.spot else ON_DEMAND,
            zone=str(self.zone),
            price=self.price,
            kept="no autoscaler manages it" if self.fixed else "",
        )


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
    movable: bool = True  # or else it is marked for both autoscalers
    zonal_volumes: bool = False  # Each of a StatefulSet's pods has one, and they take the zones in turn.
    like: facts.Pod | None = None  # a pod that says what an eviction would do, if not the usual

    @property
    def template(self) -> facts.Pod:
        deployed = self.controller is Controller.DEPLOYMENT
        kind = "ReplicaSet" if deployed else str(self.controller)
        return self.like or facts.Pod(0, 0, "", Room(), controller=kind, deployed=deployed)

    def pools_of(self, number: int, pools: Sequence[Pool]) -> tuple[int, ...]:
        """Return those that its pod of this number may use. Pods are numbered as they are created."""
        if not self.zonal_volumes:
            return self.pools
        zones = sorted({pools[row].zone for row in self.pools})
        zone = zones[number % self.replicas % len(zones)]
        return tuple(row for row in self.pools if pools[row].zone == zone)

    def pod(self, name: str, revision: str, pools: tuple[int, ...] | None = None) -> facts.Pod:
        """Return one of its pods. It is in the group of its revision, and then in that of the service."""
        pod = self.template
        return replace(
            pod if self.movable else replace(pod, protected_until=FOR_EVER, safe_to_evict=False),
            requests=Room(round(self.cpu), round(self.memory), self.gpus),
            owner=name,
            revision=revision,
            pool=str(pools or self.pools),
            groups=(revision, name),
            rules=() if self.controller is Controller.JOB else self._rules(name, revision),
        )

    def _rules(self, name: str, revision: str) -> tuple[facts.Rule, ...]:
        if self.over_zones is Rule.NONE:
            rules = [
                facts.Rule(Demand.SPREAD, revision, key, skew, default=True)
                for key, skew in ((HOST, HOST_SKEW), (ZONE, ZONE_SKEW))
            ]
        else:
            rules = [
                facts.Rule(Demand.EVEN if self.over_zones is Rule.REQUIRED else Demand.SPREAD, name, ZONE)
            ]
        if self.apart is not Rule.NONE:
            rules.append(facts.Rule(Demand.APART if self.apart is Rule.REQUIRED else Demand.SHUN, name))
        return tuple(rules)


@dataclass(frozen=True, kw_only=True)
class Cluster:
    pools: tuple[Pool, ...]
    services: tuple[Service, ...]
    # What the DaemonSets request on each node.
    daemon_pods: int = 0
    daemon_cpu: float = 0.0
    daemon_memory: float = 0.0
