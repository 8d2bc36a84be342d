"""The collections that Podberth lists and watches."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from podberth_scheduler.kube.jobs import BATCH, Job
from podberth_scheduler.kube.objects import Node, Object, Pod, PriorityClass, Service

T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Resource(Generic[T]):
    name: str
    kind: type[T]
    root: str = "/api/v1"
    fields: str = ""
    labels: str = ""

    @property
    def path(self) -> str:
        return f"{self.root}/{self.name}"

    @property
    def query(self) -> dict[str, str]:
        selectors = {"fieldSelector": self.fields, "labelSelector": self.labels}
        return {key: selector for key, selector in selectors.items() if selector}


NODES = Resource("nodes", Node)
PODS = Resource("pods", Pod, fields="status.phase!=Succeeded,status.phase!=Failed")
SERVICES = Resource("services", Service)
NAMESPACES = Resource("namespaces", Object)
JOBS = Resource("jobs", Job, BATCH)
PRIORITY_CLASSES = Resource("priorityclasses", PriorityClass, "/apis/scheduling.k8s.io/v1")
