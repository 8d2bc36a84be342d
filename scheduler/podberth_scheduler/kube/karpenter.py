"""The fields of Karpenter's NodePools that say which nodes it may start."""

from podberth_scheduler.kube.objects import Expression, Metadata, Object, ResourceList, Struct, Taint


class ClaimSpec(Struct, frozen=True):
    requirements: tuple[Expression, ...] | None = None
    taints: tuple[Taint, ...] | None = None


class ClaimTemplate(Struct, frozen=True):
    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()


class NodePoolSpec(Struct, frozen=True):
    template: ClaimTemplate = ClaimTemplate()
    limits: ResourceList | None = None
    replicas: int | None = None  # A static pool starts no node for a pod.


class NodePoolStatus(Struct, frozen=True):
    resources: ResourceList | None = None


class NodePool(Object, frozen=True):
    spec: NodePoolSpec = NodePoolSpec()
    status: NodePoolStatus = NodePoolStatus()
