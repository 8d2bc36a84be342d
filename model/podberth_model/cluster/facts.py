"""What is known of a cluster. The live view, a snapshot, a recording and the generators all produce this.

No label or selector is among the facts. They are worked out into *pools*, which are sets of nodes, and
*groups*, which are sets of pods. Recordings store these structures, so a field keeps its name and meaning.
"""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Annotated, NamedTuple

import msgspec

MIB = 2**20
MOST = 2**46  # Sums of such amounts stay exact in a double.
FOR_EVER = 1e11  # a Unix time
HOST, NODE = "host", "node"  # Topology keys: the hostname label, and the node itself.
REPLICATING = ("ReplicaSet", "ReplicationController", "StatefulSet")
REPLACING = (*REPLICATING, "Job")  # Kubernetes' own controllers
MIN_ON_DEMAND = 1  # the floor's default
CRITICAL = 2_000_000_000  # the priority of system-cluster-critical

Amount = Annotated[int, msgspec.Meta(ge=0, le=MOST)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=FOR_EVER)]
Number = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class Tenure(IntEnum):
    """How a pod may come to leave its node, as far as the pod itself shows."""

    MOVABLE = 0
    PASSING = 1  # It ends by itself.
    STUCK = 2  # An autoscaler will not drain it.


def tenure_of(controller: str, *, safe_to_evict: bool | None, protected: bool, local: bool) -> Tenure:
    if controller == "Job":
        return Tenure.PASSING
    if protected or safe_to_evict is False:
        return Tenure.STUCK
    return Tenure.MOVABLE if safe_to_evict or (controller in REPLACING and not local) else Tenure.STUCK


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Fact(Value, frozen=True, tag=str.lower):
    time: Seconds  # since when it is known


class Room(Value, frozen=True):
    cpu: Amount = 0  # millicores
    memory: Amount = 0  # bytes
    gpus: Amount = 0
    extended: dict[str, Amount] = {}  # other devices
    other: dict[str, Amount] = {}  # what the network does not see: storage, huge pages, each vendor's GPUs


class Demand(StrEnum):
    APART = "apart"  # no pod of the group in the same domain
    TOGETHER = "together"  # some pod of the group in the same domain
    EVEN = "even"  # at most `skew` more of the group than in the emptiest domain
    SPREAD = "spread"  # domains with fewer of the group score higher
    SHUN = "shun"  # as SPREAD, but by preferred anti-affinity
    NEAR = "near"  # preferred affinity
    LIKE = "like"  # the pool's nodes score `weight` more
    TOLERATE = "tolerate"  # the nodes outside the pool have a PreferNoSchedule taint that it minds


class Rule(Value, frozen=True):
    demand: Demand
    group: str = ""
    key: str = HOST
    skew: Amount = 1
    pool: str | None = None  # For spreading: the nodes that count, if not the pod's own pool.
    min_domains: Amount = 1
    weight: Amount = 0
    default: bool = False  # Nobody stated it. kube-scheduler spreads replicas so by itself.


class Autoscaler(StrEnum):
    UNKNOWN = ""
    CLUSTER_AUTOSCALER = "cluster-autoscaler"
    KARPENTER = "karpenter"


class Node(Fact, frozen=True):
    name: str
    room: Room
    pod_slots: Amount
    card_model: str = ""
    domains: dict[str, str] = {}  # By topology key. HOST is there only if it is not the name; "" is none.
    pools: tuple[str, ...] = ()
    instance_type: str = ""
    capacity_type: str = ""  # as in `price_list`
    region: str = ""
    zone: str = ""
    architecture: str = ""
    node_pool: str = ""  # as the cloud or Karpenter names it
    price: Number | None = None  # for an hour, from its annotation or the recorder's price file
    virtual: bool = False
    slices: Number = 1.0  # the GPUs that it advertises for each physical one
    accelerators: Number = 0.0  # physical ones that are not among its GPUs
    autoscaler: Autoscaler = Autoscaler.UNKNOWN
    node_group: str = ""  # Cluster Autoscaler's, with the fewest nodes that it leaves there, and the most
    group_minimum: Amount = 0
    group_maximum: Amount | None = None
    kept: str = ""  # why nothing removes it
    protected: bool = False  # its own annotation says so, and then no pod is moved off it either
    leaving: str = ""  # why no pod should move from it or to it
    draining: bool = False  # An autoscaler is evicting its pods, and counts on room for them.
    marked: bool = False  # the repacker's last plan empties it


class Pod(Fact, frozen=True):
    number: Amount  # what usage, and a recording's other lines, call it
    uid: str
    requests: Room
    name: str = ""
    owner: str = ""  # its workload
    controller: str = ""  # the kind
    revision: str = ""  # tells a Deployment's ReplicaSets apart
    deployed: bool = False  # its ReplicaSet is a Deployment's
    cpu_limit: Amount = 0
    priority: int = 0
    created: Seconds = 0
    # Where it is.
    node: str = ""
    nominated: str = ""  # the node on which kube-scheduler is making room for it
    unschedulable: bool = False
    ready: bool = True
    terminating: bool = False
    daemon: bool = False  # It goes with its node, and so keeps none in use.
    # Where it may run.
    scheduler: str = ""
    pinned: bool = False  # no scheduler chose its node
    excluded: str = ""  # why Podberth's extender does not place it
    pool: str = ""  # empty for any node
    selects_architecture: bool = False
    groups: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    unmodelled: tuple[str, ...] = ()  # the kinds of constraint that the above leaves out
    volume_zones: tuple[str, ...] | None = None  # None unless it has volumes, and its pool allows for them
    # What its eviction would do.
    system: bool = False  # in kube-system
    beside_podberth: bool = False  # in Podberth's own namespace
    scratch_volumes: tuple[str, ...] = ()  # emptyDirs on disk
    host_volumes: tuple[str, ...] = ()  # hostPaths and local persistent volumes
    sole_claims: tuple[str, ...] = ()  # those that only one node can mount at a time
    served_by_revision: bool = False  # A Service selects it by its pod-template-hash.
    safe_to_evict: bool | None = None  # Cluster Autoscaler's annotation
    protected_until: Seconds = 0  # by Karpenter's
    replacement: Room | None = None  # what its controller would ask for, if that is more
    outdated: bool = False  # Its controller would make a pod of another revision, or for other nodes.


class Workload(Fact, frozen=True):
    """A Deployment, StatefulSet or ReplicaSet. With no `replicas`, it is gone."""

    name: str  # as its pods' `owner`
    replicas: Amount | None = None
    surge: Amount = 0  # the pods that its roll-out may add, and those that it may lack
    unavailable: Amount = 0
    min_ready: Seconds = 0
    paused: bool = False
    rolling: bool = False  # Some pods are of an old revision, even if no new one could be made.
    recreates: bool = False  # Its old pods must have stopped before new ones start.


class Budget(Fact, frozen=True):
    """A PodDisruptionBudget. With no group, it is gone."""

    name: str
    group: str = ""
    allowed: Amount = 0  # disruptions
    strict: bool = False  # It would allow none even if all its pods were Ready.
    with_spare: bool = False  # It would allow one if there were one more Ready pod.
    never: bool = False  # maxUnavailable is 0, or minAvailable is 100%.


class Usage(Fact, frozen=True):
    """One poll, in millicores and MiB. A node or pod with no fresh sample is left out."""

    nodes: list[str]
    node_cpu: list[Amount]
    node_memory: list[Amount]
    pods: list[Amount]
    pod_cpu: list[Amount]
    pod_memory: list[Amount]

    def __post_init__(self) -> None:
        nodes, pods = len(self.nodes), len(self.pods)
        columns = (self.node_cpu, self.node_memory, self.pod_cpu, self.pod_memory)
        if [len(column) for column in columns] != [nodes, nodes, pods, pods]:
            raise ValueError("the columns differ in length")


class Facts(NamedTuple):
    """A cluster at one moment."""

    time: float
    nodes: Sequence[Node]
    pods: Sequence[Pod]
    workloads: Sequence[Workload] = ()
    budgets: Sequence[Budget] = ()
    usage: Usage | None = None  # It is empty if the cluster has usage, but that cannot be read now.
    templates: Sequence[Node] = ()  # of further kinds of node that an autoscaler could start


def assumptions(facts: Facts) -> list[str]:
    """Say what is taken for granted, where the facts are silent."""
    known = {workload.name for workload in facts.workloads}
    replicated = {pod.owner for pod in facts.pods if pod.controller in ("ReplicaSet", "StatefulSet")}
    notes = []
    if any(not (node.autoscaler or node.kept or node.virtual) for node in facts.nodes):
        notes.append("No autoscaler was seen, so empty workers are assumed to go (see --fixed-nodes).")
    if unknown := len(replicated - known):
        notes.append(
            f"The objects of {unknown:,} workloads were not seen. Each is assumed to have its full count, "
            "not to be paused, to roll out by the default strategy, and to replace a pod by one just like it."
        )
    if not facts.budgets:
        notes.append("No disruption budget was seen. If there are some, repacking may do less.")
    return notes
