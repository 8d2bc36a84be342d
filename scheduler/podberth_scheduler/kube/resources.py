"""The collections that Podberth lists and watches."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from podberth_scheduler.kube import dra
from podberth_scheduler.kube.autoscaling import AUTOSCALING, Hpa
from podberth_scheduler.kube.jobs import BATCH, Job
from podberth_scheduler.kube.karpenter import NodePool
from podberth_scheduler.kube.objects import (
    Budget,
    ConfigMap,
    CsiNode,
    Node,
    Object,
    PersistentVolume,
    Pod,
    PriorityClass,
    Service,
)
from podberth_scheduler.kube.workloads import APPS, Workload

T = TypeVar("T", bound=Object)
_FAILED = "status.phase=Failed"


@dataclass(frozen=True)
class Resource(Generic[T]):
    name: str
    kind: type[T]
    root: str = "/api/v1"
    fields: str = ""
    labels: str = ""
    may_be_absent: bool = False  # If the cluster does not serve it, or forbids it, there are none.

    @property
    def title(self) -> str:
        """Its name in logs and metrics."""
        return f"failed-{self.name}" if self.fields == _FAILED else self.name

    @property
    def singular(self) -> str:
        """Its kind, in lower case."""
        return self.name.removesuffix("es" if self.name.endswith("sses") else "s")

    @property
    def path(self) -> str:
        return f"{self.root}/{self.name}"

    @property
    def query(self) -> dict[str, str]:
        selectors = {"fieldSelector": self.fields, "labelSelector": self.labels}
        return {key: selector for key, selector in selectors.items() if selector}


NODES = Resource("nodes", Node)
PODS = Resource("pods", Pod, fields="status.phase!=Succeeded,status.phase!=Failed")
FAILED_PODS = Resource("pods", Pod, fields=_FAILED)
SERVICES = Resource("services", Service)
NAMESPACES = Resource("namespaces", Object)
JOBS = Resource("jobs", Job, BATCH)
PRIORITY_CLASSES = Resource("priorityclasses", PriorityClass, "/apis/scheduling.k8s.io/v1")
BUDGETS = Resource("poddisruptionbudgets", Budget, "/apis/policy/v1")
VOLUMES = Resource("persistentvolumes", PersistentVolume, may_be_absent=True)
CSI_NODES = Resource("csinodes", CsiNode, "/apis/storage.k8s.io/v1", may_be_absent=True)
WORKLOADS = {
    kind: Resource(f"{kind.lower()}s", Workload, APPS, may_be_absent=True)
    for kind in ("Deployment", "ReplicaSet", "StatefulSet")
}
HPAS = Resource("horizontalpodautoscalers", Hpa, AUTOSCALING, may_be_absent=True)
STATUS_NAME = "cluster-autoscaler-status"
AUTOSCALER_STATUS = Resource(
    "configmaps", ConfigMap, fields=f"metadata.name={STATUS_NAME}", may_be_absent=True
)
NODE_POOLS = Resource("nodepools", NodePool, "/apis/karpenter.sh/v1", may_be_absent=True)
_DRA = "/apis/resource.k8s.io/v1"
DEVICE_CLASSES = Resource("deviceclasses", dra.DeviceClass, _DRA, may_be_absent=True)
RESOURCE_SLICES = Resource("resourceslices", dra.ResourceSlice, _DRA, may_be_absent=True)
CLAIMS = Resource("resourceclaims", dra.ResourceClaim, _DRA, may_be_absent=True)
CLAIM_TEMPLATES = Resource("resourceclaimtemplates", dra.ResourceClaimTemplate, _DRA, may_be_absent=True)
