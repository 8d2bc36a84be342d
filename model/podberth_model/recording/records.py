"""The lines of a recording, version 3: the cluster's facts as they change, and what joins them."""

from msgspec.structs import replace

from podberth_model.cluster.facts import (
    FOR_EVER,
    HOST,
    REPLACING,
    Amount,
    Budget,
    Demand,
    Fact,
    Node,
    Pod,
    Rule,
    Seconds,
    Usage,
    Value,
    Workload,
)
from podberth_model.cluster.spreading import HOST_SKEW, ZONE_SKEW

FORMAT = "podberth-recording"
VERSION = 3
UNMANAGED = "no autoscaler manages it"  # why a node is kept, when an autoscaler was seen on others


class Version(Value, frozen=True):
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


class Gone(Fact, frozen=True):
    name: str  # a node's


class Pool(Fact, frozen=True):
    """A new pool, with the nodes that are in it now. Later nodes name it themselves."""

    id: str
    nodes: tuple[str, ...]


class Group(Fact, frozen=True):
    """A new group, with the pods that are in it now. Later pods name it themselves."""

    id: str
    pods: tuple[Amount, ...]


class Scaled(Fact, frozen=True):
    """A HorizontalPodAutoscaler. With no workload, it is gone."""

    name: str
    workload: str = ""
    resources: tuple[str, ...] = ()  # those of "cpu" and "memory" that it scales on


class Bound(Fact, frozen=True):
    number: Amount
    node: str


class Ended(Fact, frozen=True):
    number: Amount


class Synced(Fact, frozen=True):
    """Ends the list that opens each segment. What was not in it is gone."""


class Pulse(Fact, frozen=True):
    """Nothing else has happened up to this time."""


_Unchanged = Gone | Pool | Group | Budget | Bound | Ended | Usage | Synced | Pulse
AnyRecord = Node | Pod | Workload | Scaled | _Unchanged


class _OldNode(Node, frozen=True, tag="node"):
    def upgraded(self) -> Node:
        kept = "it is marked as not to be removed" if self.protected else ""
        return replace(self, kept=kept, zone=next(iter(self.domains.values()), ""))


def _has_default_skew(rule: Rule) -> bool:
    return rule.demand is Demand.SPREAD and rule.skew == (HOST_SKEW if rule.key == HOST else ZONE_SKEW)


class _OldPod(Pod, frozen=True, tag="pod"):
    blocker: str = ""  # the first thing that stopped either autoscaler from evicting it

    def upgraded(self) -> Pod:
        # Version 1 has the kind only in the owner's name, and not at all if that is hashed.
        controller = self.controller or self.owner.partition("/")[2].partition("/")[0]
        safe = None
        if self.blocker == "not-safe-to-evict":
            safe = False
        elif self.blocker == "custom-controller":
            controller = "custom controller"
        elif self.owner and controller not in REPLACING and not self.blocker:
            safe = True
        shuns = any(rule.demand is Demand.SHUN for rule in self.rules)
        return replace(
            self,
            controller=controller,
            safe_to_evict=safe,
            protected_until=FOR_EVER if self.blocker == "do-not-disrupt" else 0,
            host_volumes=("that the recording does not name",) if self.blocker == "local-storage" else (),
            rules=tuple(replace(rule, default=_has_default_skew(rule)) for rule in self.rules),
            system=self.blocker == "kube-system",
            unmodelled=tuple(kind for kind in self.unmodelled if kind != "preferred affinity" or not shuns),
        )


OldRecord = _OldNode | _OldPod | _Unchanged  # of versions 1 and 2


def upgraded(record: AnyRecord) -> AnyRecord:
    return record.upgraded() if isinstance(record, _OldNode | _OldPod) else record
