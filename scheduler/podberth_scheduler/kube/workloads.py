"""The fields that Podberth reads of Deployments, ReplicaSets and StatefulSets."""

from podberth_scheduler.kube.objects import Object, Pod, Struct

APPS = "/apis/apps/v1"


class RollingUpdate(Struct, frozen=True):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class Strategy(Struct, frozen=True):
    type: str = ""
    rolling_update: RollingUpdate | None = None


class WorkloadSpec(Struct, frozen=True):
    replicas: int = 1
    min_ready_seconds: int = 0
    paused: bool = False
    strategy: Strategy = Strategy()
    template: Pod = Pod()


class WorkloadStatus(Struct, frozen=True):
    update_revision: str = ""  # a StatefulSet's


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()
