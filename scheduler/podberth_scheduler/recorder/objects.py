"""What the recorder reads beyond the extender's fields. Of a volume or a gate, only that it exists."""

from podberth_scheduler.kube import objects
from podberth_scheduler.kube.objects import ResourceList, Struct


class Requirements(objects.Requirements, frozen=True):
    limits: ResourceList | None = None


class Port(Struct, frozen=True):
    host_port: int = 0


class Container(objects.Container, frozen=True):
    resources: Requirements | None = None
    ports: tuple[Port, ...] | None = None


class Volume(Struct, frozen=True):
    persistent_volume_claim: Struct | None = None
    ephemeral: Struct | None = None


class SpreadConstraint(objects.SpreadConstraint, frozen=True):
    min_domains: int | None = None


class PodSpec(objects.PodSpec, frozen=True):
    containers: tuple[Container, ...] | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] | None = None
    volumes: tuple[Volume, ...] | None = None
    scheduling_gates: tuple[Struct, ...] | None = None


class Pod(objects.Pod, frozen=True):
    spec: PodSpec = PodSpec()


class NodeSpec(objects.NodeSpec, frozen=True):
    unschedulable: bool | None = None


class Node(objects.Node, frozen=True):
    spec: NodeSpec = NodeSpec()
