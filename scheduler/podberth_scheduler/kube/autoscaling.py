"""The fields that Podberth reads of HorizontalPodAutoscalers."""

from podberth_scheduler.kube.objects import Object, Struct

AUTOSCALING = "/apis/autoscaling/v2"


class Target(Struct, frozen=True):
    kind: str = ""
    name: str = ""


class Metric(Struct, frozen=True):
    resource: Target | None = None
    container_resource: Target | None = None


class HpaSpec(Struct, frozen=True):
    scale_target_ref: Target = Target()
    metrics: tuple[Metric, ...] | None = None


class Hpa(Object, frozen=True):
    spec: HpaSpec = HpaSpec()

    @property
    def resources(self) -> tuple[str, ...]:
        """With no metrics, and in version 1 of the API, it scales on CPU."""
        named = (each.resource or each.container_resource for each in self.spec.metrics or ())
        found = {each.name for each in named if each} if self.spec.metrics else {"cpu"}
        return tuple(name for name in ("cpu", "memory") if name in found)

    @property
    def workload(self) -> str:
        """Its target, as the pods name their owner."""
        target = self.spec.scale_target_ref
        kind = "ReplicaSet" if target.kind in ("Deployment", "Rollout") else target.kind
        return f"{self.metadata.namespace}/{kind}/{target.name}"
