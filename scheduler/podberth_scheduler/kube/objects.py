"""The fields of Kubernetes objects that Podberth reads.

The decoder skips everything else, so a pod's commands, environment and other annotations never enter the
extender or the recorder as values. Names match the API's, in snake case.
"""

from datetime import datetime
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import field

from podberth_scheduler.kube.quantities import Quantity

Json = dict[str, Any]
Labels = dict[str, str]
ResourceList = dict[str, Quantity]
Time = Annotated[datetime, msgspec.Meta(tz=True)]

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
DURATION, QUEUE_RECORD = "podberth.io/duration", "podberth.io/queue-record"
DISPATCH_RECORD, MEMBER_SELECTOR = "podberth.io/dispatch", "podberth.io/member-selector"
EXPECTS, COST_MARK = "podberth.io/expects", "podberth.io/deletion-cost"
REPACKING, ADOPTED_MARK = "podberth.io/repacking", "podberth.io/adopted"
ARCHITECTURE, TEMPLATE_HASH = "kubernetes.io/arch", "pod-template-hash"
PLACEHOLDER = "podberth.io/placeholder"  # A pod's label, which names the repacker that made it.
PRESENT = "podberth.io/present"  # A node's label, which keeps placeholders off it.
PASSED_ON = "podberth.io/hub-suspend"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_AUTOSCALER = "cluster-autoscaler.kubernetes.io"

# What decoding untrusted bytes can raise. The last is for nesting past the interpreter's recursion limit.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Struct(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """A record with no cycles. The garbage collector, which stops every thread, need not walk it."""


class Owner(Struct, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    api_version: str = ""


class Annotations(Struct, frozen=True):
    opt_out: str | None = field(default=None, name="podberth.io/opt-out")
    duration: str | None = field(default=None, name=DURATION)
    hourly_price: str | None = field(default=None, name="podberth.io/hourly-price")
    queue_record: str | None = field(default=None, name=QUEUE_RECORD)
    dispatch_record: str | None = field(default=None, name=DISPATCH_RECORD)
    passed_on: str | None = field(default=None, name=PASSED_ON)
    member_selector: str | None = field(default=None, name=MEMBER_SELECTOR)
    expects: str | None = field(default=None, name=EXPECTS)
    repacking: str | None = field(default=None, name=REPACKING)
    adopted: str | None = field(default=None, name=ADOPTED_MARK)
    deletion_cost: str | None = field(default=None, name=DELETION_COST)
    cost_mark: str | None = field(default=None, name=COST_MARK)
    do_not_disrupt: str | None = field(default=None, name="karpenter.sh/do-not-disrupt")
    safe_to_evict: str | None = field(default=None, name=f"{_AUTOSCALER}/safe-to-evict")
    safe_volumes: str | None = field(default=None, name=f"{_AUTOSCALER}/safe-to-evict-local-volumes")
    scale_down_disabled: str | None = field(default=None, name=f"{_AUTOSCALER}/scale-down-disabled")
    daemon: str | None = field(default=None, name=f"{_AUTOSCALER}/daemonset-pod")
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    vpa_updates: str | None = field(default=None, name="vpaUpdates")
    kwok_group: str | None = field(default=None, name="cluster-autoscaler.kwok.nodegroup/name")
    machine_set: str | None = field(default=None, name="cluster.x-k8s.io/owner-name")


_UNANNOTATED = Annotations()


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
    generation: int = 0


class Object(Struct, frozen=True):
    """Any object. This is all that is read of a Namespace."""

    metadata: Metadata = Metadata()

    @property
    def annotations(self) -> Annotations:
        return self.metadata.annotations or _UNANNOTATED

    @property
    def controller(self) -> Owner | None:
        for owner in self.metadata.owner_references or ():
            if owner.controller:
                return owner
        return None

    @property
    def created(self) -> float:
        return self.metadata.creation_timestamp.timestamp() if self.metadata.creation_timestamp else 0.0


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


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Struct, frozen=True):
    required: NodeTerms | None = field(default=None, name=REQUIRED)
    preferred: tuple[WeightedNodeTerm, ...] | None = field(default=None, name=PREFERRED)


class PodTerm(Struct, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None


class WeightedPodTerm(Struct, frozen=True):
    weight: int = 0
    pod_affinity_term: PodTerm = PodTerm()


class PodAffinity(Struct, frozen=True):
    required: tuple[PodTerm, ...] | None = field(default=None, name=REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] | None = field(default=None, name=PREFERRED)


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
    min_domains: int | None = None


class Taint(Struct, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Taint, frozen=True):
    operator: str = ""


class Requirements(Struct, frozen=True):
    requests: ResourceList | None = None
    limits: ResourceList | None = None


class Port(Struct, frozen=True):
    host_port: int = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")


class Container(Struct, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    restart_policy: str | None = None
    ports: tuple[Port, ...] | None = None
    restart_policy_rules: tuple[Struct, ...] | None = None


class ContainerStatus(Struct, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: ResourceList | None = None


class Condition(Struct, frozen=True):
    type: str = ""
    reason: str = ""
    status: str = ""


class EmptyDir(Struct, frozen=True):
    medium: str = ""


class ClaimSource(Struct, frozen=True):
    claim_name: str = ""


class Disk(Struct, frozen=True):
    """The built-in kinds of volume that are attached to a node."""

    aws_elastic_block_store: Struct | None = None
    azure_disk: Struct | None = None
    azure_file: Struct | None = None
    cinder: Struct | None = None
    gce_persistent_disk: Struct | None = None
    iscsi: Struct | None = None
    portworx_volume: Struct | None = None
    rbd: Struct | None = None
    vsphere_volume: Struct | None = None

    @property
    def is_attached(self) -> bool:
        return any(getattr(self, kind) for kind in Disk.__struct_fields__)


class Volume(Disk, frozen=True):
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Struct | None = None
    name: str = ""
    host_path: Struct | None = None
    empty_dir: EmptyDir | None = None

    @property
    def is_local(self) -> bool:
        return self.host_path is not None or (
            self.empty_dir is not None and self.empty_dir.medium != "Memory"
        )

    @property
    def matters(self) -> bool:
        """Whether it bears on where the pod may run, or on what its eviction loses."""
        return bool(self.persistent_volume_claim or self.ephemeral) or self.is_local or self.is_attached


class Gate(Struct, frozen=True):
    name: str = ""


class PodClaim(Struct, frozen=True):
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Struct, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    resources: Requirements | None = None
    overhead: ResourceList | None = None
    resource_claims: tuple[PodClaim, ...] | None = None
    node_selector: Labels | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] | None = None
    volumes: tuple[Volume, ...] | None = None
    scheduling_gates: tuple[Gate, ...] | None = None
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    scheduler_name: str = ""
    host_network: bool | None = None
    host_users: bool | None = None
    scheduling_group: Struct | None = None
    workload_ref: Struct | None = None


class RequestMapping(Struct, frozen=True):
    resource_name: str = ""


class ExtendedClaimStatus(Struct, frozen=True):
    """Which of a pod's extended resources DRA serves, by a claim that kube-scheduler made."""

    request_mappings: tuple[RequestMapping, ...] | None = None


class PodStatus(Struct, frozen=True):
    phase: str = ""
    reason: str = ""
    start_time: Time | None = None
    nominated_node_name: str = ""
    resources: Requirements | None = None
    allocated_resources: ResourceList | None = None
    extended_resource_claim_status: ExtendedClaimStatus | None = None
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.metadata.namespace}/pods/{self.metadata.name}"

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions or ())

    @property
    def is_placeholder(self) -> bool:
        return PLACEHOLDER in (self.metadata.labels or ())

    @property
    def opted_out(self) -> bool:
        return (self.annotations.opt_out or "").strip().lower() in ("true", "yes", "on", "1")

    def has_condition(self, kind: str, *, reason: str) -> bool:
        return any(c.type == kind and c.reason == reason for c in self.status.conditions or ())


class NodeSpec(Struct, frozen=True):
    taints: tuple[Taint, ...] | None = None
    unschedulable: bool | None = None


class NodeStatus(Struct, frozen=True):
    allocatable: ResourceList | None = None


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class ServiceSpec(Struct, frozen=True):
    selector: Labels | None = None


class Service(Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


class BudgetSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(Struct, frozen=True):
    disruptions_allowed: int = 0
    expected_pods: int | None = None
    desired_healthy: int = 0
    current_healthy: int = 0


class Budget(Object, frozen=True):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class VolumeAffinity(Struct, frozen=True):
    required: NodeTerms | None = None


class CsiSource(Struct, frozen=True):
    driver: str = ""


class PersistentVolumeSpec(Disk, frozen=True):
    csi: CsiSource | None = None
    local: Struct | None = None
    host_path: Struct | None = None
    access_modes: tuple[str, ...] | None = None
    claim_ref: Metadata | None = None
    node_affinity: VolumeAffinity | None = None


class PersistentVolume(Object, frozen=True):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: PodStatus = PodStatus()  # for its phase


class AttachLimit(Struct, frozen=True):
    count: int | None = None


class CsiDriver(Struct, frozen=True):
    name: str = ""
    allocatable: AttachLimit | None = None


class CsiNodeSpec(Struct, frozen=True):
    drivers: tuple[CsiDriver, ...] | None = None


class CsiNode(Object, frozen=True):
    """The storage drivers of the node with the same name."""

    spec: CsiNodeSpec = CsiNodeSpec()


class ConfigMap(Object, frozen=True):
    data: dict[str, str] | None = None


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Sample(NamedTuple):
    """What a node or a pod used."""

    namespace: str
    name: str
    taken: float
    cpu: float  # millicores
    memory: float  # bytes
