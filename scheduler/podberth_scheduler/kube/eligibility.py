"""Which nodes a pod may use, whatever room they have free."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from podberth_scheduler.kube.objects import Labels, Node, NodeTerm, Pod, Taint, Toleration
from podberth_scheduler.kube.requests import Amounts, amounts, devices, pod_requests
from podberth_scheduler.kube.selectors import node_matches, required_node_terms, tolerated

HARD, SOFT = ("NoSchedule", "NoExecute"), ("PreferNoSchedule",)  # The effects of taints.
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeInfo(NamedTuple):
    uid: str
    name: str
    labels: Labels
    taints: tuple[Taint, ...]  # A cordon counts as one.
    allocatable: Amounts
    hourly_price: str | None = None  # Its annotation.
    expects: str | None = None  # The repacker's annotations.
    marked: bool = False

    @classmethod
    def of(cls, node: Node) -> Self:
        meta, taints = (
            node.metadata,
            (node.spec.taints or ()) + ((CORDON,) if node.spec.unschedulable else ()),
        )
        room = amounts(node.status.allocatable)
        notes = node.annotations
        marks = notes.expects, notes.repacking is not None
        return cls(meta.uid, meta.name, meta.labels or {}, taints, room, notes.hourly_price, *marks)


class Eligibility(NamedTuple):
    terms: tuple[NodeTerm, ...]
    tolerations: tuple[Toleration, ...]
    devices: tuple[str, ...]

    @classmethod
    def of(cls, pod: Pod, requests: Amounts | None = None) -> Self:
        asked = devices(pod_requests(pod) if requests is None else requests)
        return cls(required_node_terms(pod.spec), pod.spec.tolerations or (), asked)

    def admits(self, node: NodeInfo) -> bool:
        matching = (node_matches(term, name=node.name, labels=node.labels) for term in self.terms)
        return (
            all(map(node.allocatable.get, self.devices))
            and not untolerated(node.taints, self.tolerations, HARD)
            and (not self.terms or any(matching))
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: Iterable[str]) -> int:
    return sum(taint.effect in effects and not tolerated(taint, tolerations) for taint in taints)
