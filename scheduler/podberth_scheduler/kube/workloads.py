"""The fields that Podberth reads of Deployments, ReplicaSets and StatefulSets."""

from podberth_scheduler.kube.objects import Condition, Object, Pod, Struct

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


class WorkloadCondition(Condition, frozen=True):
    message: str = ""


class WorkloadStatus(Struct, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    available_replicas: int = 0
    updated_replicas: int = 0
    update_revision: str = ""  # a StatefulSet's
    conditions: tuple[WorkloadCondition, ...] | None = None


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()

    @property
    def is_available(self) -> bool:
        return self.status.available_replicas >= self.spec.replicas

    @property
    def is_settled(self) -> bool:
        """Whether its controller has seen its last change, and it has just its count, all Available."""
        seen = self.status.observed_generation >= self.metadata.generation
        return seen and self.is_available and self.status.replicas == self.spec.replicas

    @property
    def refusal(self) -> str:
        """Why its last pod could not be created, if it could not."""
        failures = (each for each in self.status.conditions or () if each.type == "ReplicaFailure")
        return next((each.message or each.reason for each in failures if each.status == "True"), "")
