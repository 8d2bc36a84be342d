"""The lines of a recording, version 2. Version 1 lacks some fields and the budgets, and reads the same way.

No label or selector is stored. The recorder works them out into *pools*, the nodes that a pod may use,
and *groups*, the pods that a rule counts.
"""

from enum import StrEnum
from typing import Annotated

import msgspec

from podberth_model.recording.blockers import Blocker

FORMAT = "podberth-recording"
VERSION = 2
MIB = 2**20
MOST = 2**46  # Sums of such amounts stay exact in a double.
HOST = "host"  # The topology key whose domains are single nodes.
VOLUMES = "persistent volumes"  # As a pod's `unmodelled` names them.
# Podberth can stand in for these. They tell nothing of a cluster, so they are never hashed.
GENERAL_SCHEDULERS = (
    "",
    "default-scheduler",
    "podberth",
    "most-allocated",
    "gke.io/optimize-utilization-scheduler",
)

Amount = Annotated[int, msgspec.Meta(ge=0, le=MOST)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
Number = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class _Struct(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Version(_Struct, frozen=True):
    """The part of a header that every version keeps."""

    format: str
    version: int


class Header(Version, frozen=True):
    """A segment's first line."""

    time: Seconds
    pulse: Seconds  # the longest silence while the recorder follows the cluster
    usage_interval: Seconds = 0
    cluster: str = ""
    anonymized: bool = False
    snapshot: bool = False
    max_bytes: int = 0  # the folder's size limit, or 0 if it was not stated
    imported: bool = False  # from Prometheus
    notes: tuple[str, ...] = ()  # what its source lacked


class Room(_Struct, frozen=True):
    cpu: Amount = 0  # millicores
    memory: Amount = 0  # bytes
    gpus: Amount = 0
    extended: dict[str, Amount] = {}


class Demand(StrEnum):
    APART = "apart"  # no pod of the group in the same domain
    EVEN = "even"  # at most `skew` more of the group than in the emptiest domain
    SPREAD = "spread"  # domains with fewer of the group score higher
    SHUN = "shun"  # as SPREAD, but by preferred anti-affinity


class Rule(_Struct, frozen=True):
    demand: Demand
    group: str
    key: str
    skew: Amount = 1


class Record(_Struct, frozen=True, tag=str.lower):
    time: Seconds


class Node(Record, frozen=True):
    """A node has appeared or changed."""

    name: str
    room: Room
    pod_slots: Amount
    card_model: str = ""
    domains: dict[str, str] = {}  # by topology key
    pools: tuple[str, ...] = ()
    instance_type: str = ""
    capacity_type: str = ""  # as in `price_list`
    region: str = ""
    node_pool: str = ""  # its node group, as the cloud or the autoscaler names it
    price: Number | None = None  # for an hour, from its annotation or the recorder's price file
    virtual: bool = False
    slices: Number = 1.0  # the GPUs that it advertises for each physical one
    protected: bool = False  # no autoscaler removes it


class Gone(Record, frozen=True):
    name: str


class Pool(Record, frozen=True):
    """A new pool, with the nodes that are in it now. Later nodes name it themselves."""

    id: str
    nodes: tuple[str, ...]


class Group(Record, frozen=True):
    """A new group, with the pods that are in it now. Later pods name it themselves."""

    id: str
    pods: tuple[Amount, ...]


class Pod(Record, frozen=True):
    """A pod is ready to be placed, or has been resized, or its blocker has changed."""

    number: Amount  # what the segment's other records call it
    uid: str
    requests: Room
    name: str = ""
    owner: str = ""
    cpu_limit: Amount = 0
    daemon: bool = False
    pinned: bool = False  # no scheduler chose its node
    pool: str = ""  # empty for any node
    groups: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    unmodelled: tuple[str, ...] = ()  # the kinds of constraint that the above leaves out
    controller: str = ""  # its kind, if it is one of Kubernetes' own that replace pods
    revision: str = ""  # tells a Deployment's ReplicaSets apart
    scheduler: str = ""
    blocker: Blocker = Blocker.NONE
    volume_zones: tuple[str, ...] | None = None  # None unless it has volumes, and its pool allows for them


class Budget(Record, frozen=True):
    """A PodDisruptionBudget has appeared or changed. With no group, it is gone."""

    name: str
    group: str = ""
    allowed: Amount = 0  # disruptions


class Bound(Record, frozen=True):
    number: Amount
    node: str


class Ended(Record, frozen=True):
    number: Amount


class Usage(Record, frozen=True):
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


class Synced(Record, frozen=True):
    """Ends the list that opens each segment. A node, pod or budget that was not in it is gone."""


class Pulse(Record, frozen=True):
    """Nothing else has happened up to this time."""


AnyRecord = Node | Gone | Pool | Group | Pod | Budget | Bound | Ended | Usage | Synced | Pulse
