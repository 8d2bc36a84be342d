"""The fields of Kubernetes objects that Podberth reads.

The decoder skips everything else, so a pod's commands, environment and other annotations never enter the
process as values. Names match the API's, in snake case.
"""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import field

from podberth_scheduler.kube.quantities import Quantity

Labels = dict[str, str]
ResourceList = dict[str, Quantity]
Time = Annotated[datetime, msgspec.Meta(tz=True)]

# What decoding untrusted bytes can raise. The last is for nesting past the interpreter's recursion limit.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Struct(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """A record with no cycles. The garbage collector, which stops every thread, need not walk it."""


class Owner(Struct, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Annotations(Struct, frozen=True):
    opt_out: str | None = field(default=None, name="podberth.io/opt-out")


class Metadata(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: Labels | None = None
    annotations: Annotations | None = None
    owner_references: tuple[Owner, ...] | None = None
    creation_timestamp: Time | None = None
    deletion_timestamp: str | None = None


class Object(Struct, frozen=True):
    """Any object. This is all that is read of a Namespace."""

    metadata: Metadata = Metadata()


class Expression(Struct, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class LabelSelector(Struct, frozen=True):
    match_labels: Labels | None = None
    match_expressions: tuple[Expression, ...] | None = None


class NodeTerm(Struct, frozen=True):
    match_expressions: tuple[Expression, ...] | None = None
    match_fields: tuple[Expression, ...] | None = None


class NodeTerms(Struct, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] | None = None


class WeightedNodeTerm(Struct, frozen=True):
    weight: int = 0
    preference: NodeTerm = NodeTerm()


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Struct, frozen=True):
    required: NodeTerms | None = field(default=None, name=_REQUIRED)
    preferred: tuple[WeightedNodeTerm, ...] | None = field(default=None, name=_PREFERRED)


class PodTerm(Struct, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None


class WeightedPodTerm(Struct, frozen=True):
    weight: int = 0
    pod_affinity_term: PodTerm = PodTerm()


class PodAffinity(Struct, frozen=True):
    required: tuple[PodTerm, ...] | None = field(default=None, name=_REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] | None = field(default=None, name=_PREFERRED)


class Affinity(Struct, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Struct, frozen=True):
    topology_key: str = ""
    max_skew: int = 1
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class Taint(Struct, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Taint, frozen=True):
    operator: str = ""


class Requirements(Struct, frozen=True):
    requests: ResourceList | None = None


class Container(Struct, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    restart_policy: str | None = None


class ContainerStatus(Struct, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: ResourceList | None = None


class Condition(Struct, frozen=True):
    type: str = ""
    reason: str = ""


class PodSpec(Struct, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    resources: Requirements | None = None
    overhead: ResourceList | None = None
    resource_claims: tuple[Struct, ...] | None = None
    node_selector: Labels | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] | None = None


class PodStatus(Struct, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def opted_out(self) -> bool:
        notes = self.metadata.annotations
        return notes is not None and (notes.opt_out or "").strip().lower() in ("true", "yes", "on", "1")

    def has_condition(self, kind: str, *, reason: str) -> bool:
        return any(c.type == kind and c.reason == reason for c in self.status.conditions or ())


class NodeSpec(Struct, frozen=True):
    taints: tuple[Taint, ...] | None = None


class NodeStatus(Struct, frozen=True):
    allocatable: ResourceList | None = None


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class ServiceSpec(Struct, frozen=True):
    selector: Labels | None = None


class Service(Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


class Usage(Struct, frozen=True):
    cpu: Quantity
    memory: Quantity


class NodeMetrics(Struct, frozen=True):
    metadata: Metadata
    timestamp: Time
    usage: Usage


class ContainerMetrics(Struct, frozen=True):
    usage: Usage


class PodMetrics(Struct, frozen=True):
    metadata: Metadata
    timestamp: Time
    containers: tuple[ContainerMetrics, ...]
